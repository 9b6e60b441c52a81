"""Networks in PyTorch."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from jax_bridge.demo.layers import (
    EPSILON,
    Activation,
    BatchNorm,
    Conv,
    GroupNorm,
    StepwiseLayers,
    Weights,
    affine,
    statistics,
)


@dataclass
class TorchLayers(StepwiseLayers[Tensor]):
    weights: Weights
    training: bool = False

    def conv(self, x: Tensor, conv: Conv) -> Tensor:
        kernel, bias = affine(self.weights, conv.name)
        return functional.conv2d(x, kernel, bias, conv.stride, conv.padding, groups=conv.groups)

    def conv_transpose(self, x: Tensor, name: str, channels: int, stride: int) -> Tensor:
        return functional.conv_transpose2d(x, *affine(self.weights, name), stride=stride)

    def batch_norm(self, x: Tensor, norm: BatchNorm) -> Tensor:
        scale, bias = affine(self.weights, norm.name)
        mean, variance = (None, None) if self.training else statistics(self.weights, norm)
        return functional.batch_norm(x, mean, variance, scale, bias, self.training, eps=EPSILON)

    def group_norm(self, x: Tensor, norm: GroupNorm) -> Tensor:
        return functional.group_norm(x, norm.groups, *affine(self.weights, norm.name), eps=EPSILON)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return x.add_(y)

    def activate(self, x: Tensor, activation: Activation) -> Tensor:
        # In place, the gradients of relu6 and silu would need a copy of their input.
        inplace = activation == "relu" or not self.training
        return getattr(functional, activation)(x, inplace=inplace)

    def max_pool(self, x: Tensor, size: int, stride: int, padding: int) -> Tensor:
        return functional.max_pool2d(x, size, stride, padding)

    def global_average_pool(self, x: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(x, 1).flatten(1)

    def concat(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.cat([x, y], dim=1)

    def dense(self, x: Tensor, name: str, features: int) -> Tensor:
        return functional.linear(x, *affine(self.weights, name))
