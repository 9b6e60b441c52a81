"""Tensors as a kernel sees them while it plans: strided views of buffers, without data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np


class Decline(Exception):  # noqa: N818
    """A kernel cannot serve a call. The message says why, for `explain`."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """An operand or result of the call (`slot`), a literal (`data`), or else scratch."""

    nbytes: int
    slot: int | None = None
    data: np.ndarray | None = None
    #: Names the contents, where they are the same on every call.
    token: str | None = None
    #: Whether this is scratch that holds a copy of a frozen weight.
    frozen: bool = False


@dataclass(frozen=True)
class Tensor:
    """A view of a buffer, with NumPy's conventions. Strides and offset count elements."""

    buffer: Buffer
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def dense(cls, shape: Sequence[int], dtype: str, **buffer: Any) -> Tensor:
        """A row-major tensor that fills a new buffer."""
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        return cls(Buffer(nbytes, **buffer), dtype, tuple(shape), strides)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return int(np.dtype(self.dtype).itemsize)

    @property
    def is_dense(self) -> bool:
        """Whether the elements lie in row-major order with no gaps."""
        return bool(self._ghost().flags.c_contiguous)

    @property
    def is_planar(self) -> bool:
        """Whether an image (N, C, *spatial) has each channel's pixels together, and not last."""
        return self.is_dense and not self.channels_last().is_dense

    @property
    def is_constant(self) -> bool:
        """Whether this is a frozen weight. Steps that read only those run once."""
        return self.buffer.token is not None or self.buffer.frozen

    @property
    def order(self) -> list[int]:
        """The axes from outermost to innermost in memory."""
        return sorted(range(self.ndim), key=lambda axis: -abs(self.strides[axis]))

    def in_memory_order(self) -> Tensor:
        """The same elements with the axes sorted by stride, and at least one axis."""
        return self.transpose(self.order) if self.ndim else self[None]

    def transpose(self, axes: Sequence[int]) -> Tensor:
        return self._view(lambda ghost: ghost.transpose(axes))

    def swapaxes(self, first: int, second: int) -> Tensor:
        return self._view(lambda ghost: ghost.swapaxes(first, second))

    def channels_last(self) -> Tensor:
        """The same tensor with axis 1 moved to the end."""
        return self._view(lambda ghost: np.moveaxis(ghost, 1, -1))

    def channels_first(self) -> Tensor:
        """The same tensor with the last axis moved to position 1."""
        return self._view(lambda ghost: np.moveaxis(ghost, -1, 1))

    def broadcast_to(self, shape: Sequence[int]) -> Tensor:
        return self._view(lambda ghost: np.broadcast_to(ghost, shape))

    def reshape(self, shape: Sequence[int]) -> Tensor:
        """A view with another shape. Declines where that would take a copy."""
        try:
            return self._view(lambda ghost: ghost.reshape(shape, copy=False))
        except ValueError:
            raise Decline(f"cannot view {self.shape} as {tuple(shape)} in place") from None

    def __getitem__(self, index: Any) -> Tensor:
        """Basic NumPy indexing: integers, slices (reversed too), `None` and `...`."""
        parts = index if isinstance(index, tuple) else (index,)
        # Without an ellipsis, integers alone would make NumPy read the element.
        return self._view(lambda ghost: ghost[parts if ... in parts else (*parts, ...)])

    def _ghost(self) -> np.ndarray:
        """An array of bytes with this geometry. It is never read, so it needs no storage."""
        return np.lib.stride_tricks.as_strided(_ORIGIN, self.shape, self.strides, writeable=False)

    def _view(self, change: Any) -> Tensor:
        ghost = change(self._ghost())
        moved = ghost.ctypes.data - _ORIGIN.ctypes.data
        return replace(self, shape=ghost.shape, strides=ghost.strides, offset=self.offset + moved)


_ORIGIN = np.zeros(1, np.uint8)
