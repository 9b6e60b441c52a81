"""What a kernel builds: a list of steps, each a oneDNN primitive or a Halide pipeline."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from . import native
from .arguments import by_keyword
from .tensor import Decline, Tensor

_Kernel = TypeVar("_Kernel", bound=Callable[..., None])


def kernel(function: _Kernel) -> _Kernel:
    """Marks a function as one that specs and stored programs may name.

    After the plan it takes keywords, or one record of them from `arguments`.
    """
    function.__dict__["by_keyword"] = by_keyword(function)
    return function


@dataclass(frozen=True)
class Argument:
    """One argument of a step."""

    tensor: Tensor
    written: bool
    layout: Any = None  # a oneDNN memory descriptor, a halide_buffer_t, or None for a scalar
    role: int = 0


@dataclass(frozen=True)
class Step:
    """One native function and its arguments."""

    name: str
    arguments: tuple[Argument, ...]
    #: Makes the primitive or finds the pipeline, as fields of `jb_step`. This can be slow, so
    #: a plan that is only asked whether it would serve a call never does it.
    create: Callable[[], dict[str, Any]]
    #: All that decides the step's effect, other than its name and its tensors.
    settings: object = None


@dataclass
class Plan:
    """The steps of one call, and the machine they are planned for."""

    threads: int
    steps: list[Step] = field(default_factory=list)
    #: Why another kernel, or XLA, is likely to be faster.
    doubt: str | None = None
    #: Whether the kernel runs on float32 copies of narrow tensors that are more than vectors.
    widened: bool = False
    #: The results of steps that have been added, for kernels that would add the same ones again.
    known: dict[Any, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.target = native.target()
        self.cache_bytes = native.cache_bytes()

    @property
    def rank(self) -> tuple[bool, bool]:
        """Lower is better: first a plan without doubt, and then one without conversions."""
        return self.doubt is not None, self.widened

    def require(self, condition: object, reason: str) -> None:
        """Declines the call unless `condition` holds."""
        if not condition:
            raise Decline(reason)

    def prefer(self, condition: object, reason: str) -> None:
        """Unless `condition` holds, takes the call only when `implementation=` insists."""
        if not condition:
            self.doubt = self.doubt or reason

    def require_float32(self, *tensors: Tensor | None) -> None:
        """Declines the call unless all the tensors that are present are float32."""
        for tensor in filter(None, tensors):
            self.require(tensor.dtype == "float32", f"no {tensor.dtype} version")

    def scratch(self, shape: Sequence[int], dtype: str = "float32", frozen: bool = False) -> Tensor:
        """Uninitialised row-major memory, aligned to 128 bytes, for the length of one call.

        `frozen` tells later steps that it will hold a copy of a frozen weight.
        """
        return Tensor.dense(shape, dtype, frozen=frozen)

    def image(self, samples: int, channels: int, *sizes: int) -> Tensor:
        """Scratch of shape (N, C, *spatial), with channels last in memory."""
        return self.scratch((samples, *sizes, channels)).channels_first()

    def scratch_like(self, tensor: Tensor, dtype: str | None = None) -> Tensor:
        """Scratch with the shape of `tensor`, and its axes in the same order in memory."""
        order = tensor.order
        made = self.scratch([tensor.shape[axis] for axis in order], dtype or tensor.dtype)
        return made.transpose([order.index(axis) for axis in range(tensor.ndim)])

    def literal(self, values: Any, dtype: str = "float32") -> Tensor:
        """A small read-only tensor that the plan carries."""
        data = np.array(values, dtype, order="C")
        token = hashlib.sha256(data.tobytes()).hexdigest()
        return Tensor.dense(data.shape, dtype, data=data, token=token)
