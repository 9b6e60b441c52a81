"""Runs a network on shapes alone, to list its parameters and count its arithmetic."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jax_bridge.demo.layers import Conv, Layers, Network, Tail

Role = Literal["filter", "transposed_filter", "matrix", "scale", "residual_scale", "bias"]


class Parameter(NamedTuple):
    role: Role
    shape: tuple[int, ...]


class Shape(NamedTuple):
    """One square image."""

    size: int
    channels: int


@dataclass
class Survey(Layers[Shape]):
    """A network's trainable parameters, and one image's FLOPs with every convolution direct."""

    parameters: dict[str, Parameter] = field(default_factory=dict)
    flops: int = 0

    def run_unit(self, x: Shape, conv: Conv, tail: Tail[Shape]) -> Shape:
        size = _windows(x.size, conv.size, conv.stride, conv.padding)
        shape = (conv.size, conv.size, x.channels // conv.groups, conv.channels)
        self._layer(conv.name, Parameter("filter", shape), uses=size**2, bias=conv.bias)
        if tail.norm:
            role: Role = "scale" if tail.residual is None else "residual_scale"
            self._layer(tail.norm.name, Parameter(role, (conv.channels,)), uses=0)
        return Shape(size, conv.channels)

    def conv_transpose(self, x: Shape, name: str, channels: int, stride: int) -> Shape:
        shape = (stride, stride, x.channels, channels)
        self._layer(name, Parameter("transposed_filter", shape), uses=x.size**2)
        return Shape(x.size * stride, channels)

    def max_pool(self, x: Shape, size: int, stride: int, padding: int) -> Shape:
        return Shape(_windows(x.size, size, stride, padding), x.channels)

    def global_average_pool(self, x: Shape) -> Shape:
        return Shape(1, x.channels)

    def concat(self, x: Shape, y: Shape) -> Shape:
        return Shape(x.size, x.channels + y.channels)

    def dense(self, x: Shape, name: str, features: int) -> Shape:
        self._layer(name, Parameter("matrix", (x.channels, features)), uses=1)
        return Shape(1, features)

    def _layer(self, name: str, weight: Parameter, uses: int, bias: bool = True) -> None:
        """Records a layer whose every weight takes part in `uses` multiply-adds."""
        self.parameters[f"{name}.weight"] = weight
        if bias:
            self.parameters[f"{name}.bias"] = Parameter("bias", weight.shape[-1:])
        self.flops += 2 * uses * math.prod(weight.shape)


def _windows(extent: int, size: int, stride: int, padding: int) -> int:
    return (extent + 2 * padding - size) // stride + 1


def survey(network: Network) -> Survey:
    result = Survey()
    network.forward(result, Shape(network.image_size, 3))
    return result
