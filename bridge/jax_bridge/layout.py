"""Tensor layouts, and tensors that are not there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, overload

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

__all__ = ["CHANNELS_FIRST", "CHANNELS_LAST", "ArrayLike", "Uninitialized", "to_layout"]

CHANNELS_FIRST, CHANNELS_LAST = "NCHW", "NHWC"

_SPATIAL = {"W": 3, "L": 3, "HW": None, "DHW": 5}  # as in Paddle, HW stands for any rank
_FORMATS = {
    spelling: (last, rank)
    for axes, rank in _SPATIAL.items()
    for spelling, last in ((f"NC{axes}", False), (f"N{axes}C", True))
} | {"NC": (False, 2)}


@jax.tree_util.register_static
@dataclass(frozen=True, init=False)
class Uninitialized:
    """A tensor with a shape and no storage. As a pytree it has no leaves, so it passes `jit`."""

    shape: tuple[int, ...]
    dtype: Any

    def __init__(self, shape: Sequence[int], dtype: DTypeLike = jnp.float32) -> None:
        object.__setattr__(self, "shape", tuple(shape))
        object.__setattr__(self, "dtype", jnp.dtype(dtype))

    @property
    def ndim(self) -> int:
        return len(self.shape)


ShapedTensor: TypeAlias = ArrayLike | Uninitialized
OptionalTensor: TypeAlias = ShapedTensor | None


def is_channels_last(layout: str, rank: int) -> bool:
    """Whether a layout, in any of its spellings, puts channels last. It must suit the rank."""
    if not isinstance(layout, str) or layout.upper() not in _FORMATS:
        raise ValueError(f"the layout must be one of {', '.join(_FORMATS)}, got {layout!r}")
    last, expected = _FORMATS[layout.upper()]
    if expected not in (None, rank) and rank > 2:
        raise ValueError(f"the layout {layout} is for rank {expected}, got rank {rank}")
    return last


@overload
def to_layout(x: None, src: str, dst: str) -> None: ...
@overload
def to_layout(x: Uninitialized, src: str, dst: str) -> Uninitialized: ...
@overload
def to_layout(x: ArrayLike, src: str, dst: str) -> jax.Array: ...
def to_layout(x: Any, src: str, dst: str) -> Any:
    """Converts `x` from the layout `src` to the layout `dst`.

    Layouts are NCHW and NHWC, for any rank; NCW, NWC, NCL and NLC; NCDHW and NDHWC. Rank 2 and
    below have no layout. `None` stays `None`, and `Uninitialized` has its shape permuted.

    >>> to_layout(Uninitialized((8, 3, 32, 32)), "NCHW", "NHWC").shape
    (8, 32, 32, 3)
    """
    if x is not None and not isinstance(x, Uninitialized):
        x = jnp.asarray(x)
    rank = 0 if x is None else x.ndim
    if is_channels_last(src, rank) == is_channels_last(dst, rank) or rank < 3:
        return x
    to_last = is_channels_last(dst, rank)
    axes = (0, *range(2, rank), 1) if to_last else (0, rank - 1, *range(1, rank - 1))
    if isinstance(x, Uninitialized):
        return Uninitialized([x.shape[axis] for axis in axes], x.dtype)
    return jax.lax.transpose(x, axes)
