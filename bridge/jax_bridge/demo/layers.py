"""The vocabulary that networks are written in, so that one definition runs on any framework."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar

Tensor = TypeVar("Tensor")
Activation = Literal["relu", "relu6", "silu"]

Weights = Mapping[str, Any]
"""Arrays under PyTorch's names, in JAX's layouts: HWIO filters and (in, out) dense matrices."""

EPSILON = 1e-5


@dataclass(frozen=True)
class Conv:
    """A square convolution, padded to keep the image's size at stride 1."""

    name: str
    channels: int
    size: int
    stride: int = 1
    groups: int = 1
    bias: bool = False

    @property
    def padding(self) -> int:
        return self.size // 2


@dataclass(frozen=True)
class BatchNorm:
    name: str


@dataclass(frozen=True)
class GroupNorm:
    name: str
    groups: int


Norm = BatchNorm | GroupNorm


@dataclass(frozen=True)
class Tail(Generic[Tensor]):
    """What follows a convolution: `activation(norm(y) + residual)`, without the absent steps."""

    norm: Norm | None
    activation: Activation | None
    residual: Tensor | None


class Layers(Protocol[Tensor]):
    """What a network may do to a tensor. A backend holds the weights and chooses the layout."""

    def unit(
        self,
        x: Tensor,
        conv: Conv,
        norm: Norm | None = None,
        activation: Activation | None = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        """Computes `activation(norm(conv(x)) + residual)`, leaving out the absent steps."""
        return self.run_unit(x, conv, Tail(norm, activation, residual))

    @abstractmethod
    def run_unit(self, x: Tensor, conv: Conv, tail: Tail[Tensor]) -> Tensor: ...

    @abstractmethod
    def conv_transpose(self, x: Tensor, name: str, channels: int, stride: int) -> Tensor:
        """Enlarges the image by `stride`, with a window of that size and a bias."""

    @abstractmethod
    def max_pool(self, x: Tensor, size: int, stride: int, padding: int) -> Tensor: ...

    @abstractmethod
    def global_average_pool(self, x: Tensor) -> Tensor:
        """Averages over the image, giving (batch, channels)."""

    @abstractmethod
    def concat(self, x: Tensor, y: Tensor) -> Tensor:
        """Joins along the channels."""

    @abstractmethod
    def dense(self, x: Tensor, name: str, features: int) -> Tensor: ...


class StepwiseLayers(Layers[Tensor]):
    """A backend that runs a unit one step at a time and leaves any fusion to its framework."""

    def run_unit(self, x: Tensor, conv: Conv, tail: Tail[Tensor]) -> Tensor:
        return self.run_tail(self.conv(x, conv), tail)

    def run_tail(self, x: Tensor, tail: Tail[Tensor]) -> Tensor:
        if isinstance(tail.norm, BatchNorm):
            x = self.batch_norm(x, tail.norm)
        elif isinstance(tail.norm, GroupNorm):
            x = self.group_norm(x, tail.norm)
        if tail.residual is not None:
            x = self.add(x, tail.residual)
        return self.activate(x, tail.activation) if tail.activation else x

    @abstractmethod
    def conv(self, x: Tensor, conv: Conv) -> Tensor: ...

    @abstractmethod
    def batch_norm(self, x: Tensor, norm: BatchNorm) -> Tensor: ...

    @abstractmethod
    def group_norm(self, x: Tensor, norm: GroupNorm) -> Tensor: ...

    @abstractmethod
    def add(self, x: Tensor, y: Tensor) -> Tensor: ...

    @abstractmethod
    def activate(self, x: Tensor, activation: Activation) -> Tensor: ...


@dataclass(frozen=True)
class Network:
    """An architecture, as `forward(layers, images)`, and the side of its square RGB input."""

    name: str
    forward: Callable[[Layers[Any], Any], Any]
    image_size: int


def affine(weights: Weights, name: str) -> tuple[Any, Any]:
    """A layer's weight, and its bias or None."""
    return weights[f"{name}.weight"], weights.get(f"{name}.bias")


def statistics(weights: Weights, norm: BatchNorm) -> tuple[Any, Any]:
    """A batch norm's running mean and variance."""
    return weights[f"{norm.name}.running_mean"], weights[f"{norm.name}.running_var"]


def trainable(weights: Weights) -> dict[str, Any]:
    """The weights without the running statistics: all that training mode reads."""
    return {name: array for name, array in weights.items() if name.endswith((".weight", ".bias"))}
