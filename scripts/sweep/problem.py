"""One op on one set of shapes, and one way of calling it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Shape = tuple[int, ...]

WAYS = ("eager", "jit", "accelerate", "freeze", "vmap", "scan")
#: These serve inference. An eager `jax.grad` would time JAX's tracing, whatever the op.
FORWARD_WAYS = ("eager", "freeze")


@dataclass(frozen=True)
class Problem:
    """Shapes are channels first. Each rival takes the tensors in order."""

    op: str
    #: The tensors that change from call to call.
    data: Mapping[str, Shape]
    weights: Mapping[str, Shape]
    attributes: Mapping[str, Any]
    #: Ordinary JAX. Its first argument says whether channels are last, and filters HWIO.
    stock: Callable[..., Any]
    torch: Callable[..., Any]
    has_layout: bool = False
    #: Whether the first axis of the data counts samples that do not interact.
    has_samples: bool = True
    #: Multiply-adds of the forward pass, where they outnumber the values.
    products: int = 0
    #: Weights that get no gradient.
    fixed: tuple[str, ...] = field(default=())

    def __str__(self) -> str:
        shapes = [*self.data.values(), *self.weights.values()][:2]
        shown = (f"{k}={v}".replace(" ", "") for k, v in self.attributes.items())
        return " ".join([self.op, *("x".join(map(str, each)) for each in shapes), *shown])

    @property
    def values(self) -> int:
        return sum(map(math.prod, (*self.data.values(), *self.weights.values())))


@dataclass(frozen=True)
class Case:
    """A problem as a user would call it."""

    problem: Problem
    way: str = "jit"
    gradients: bool = False
    channels_last: bool = False
    dtype: str = "float32"

    def __str__(self) -> str:
        layout = ["last" if self.channels_last else "first"] * self.problem.has_layout
        mode = "gradients" if self.gradients else "forward"
        return f"{self.problem} [{' '.join([self.way, mode, *layout, self.dtype])}]"

    @property
    def is_convolution_training(self) -> bool:
        """Whether it counts toward the mean over channels-first convolutions with gradients."""
        return "conv" in self.problem.op and self.gradients and not self.channels_last
