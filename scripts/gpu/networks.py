"""The fused norms as networks of one layer, and a backend that selects the GPU kernels."""

import functools
from dataclasses import dataclass
from typing import Any

from jax import Array

from jax_bridge import ops
from jax_bridge.demo.layers import (
    EPSILON,
    Activation,
    BatchNorm,
    Conv,
    GroupNorm,
    Norm,
    StepwiseLayers,
    affine,
)
from jax_bridge.demo.plain import PlainLayers


@dataclass(frozen=True)
class FusedNorm:
    """A norm, an optional residual and an activation, on NHWC tensors of one shape."""

    name: str
    norm: Norm
    activation: Activation
    has_residual: bool
    shape: tuple[int, int, int, int]

    def forward(self, layers: StepwiseLayers[Any], x: Any, residual: Any = None) -> Any:
        if isinstance(layers, KernelLayers):
            return layers.fused_norm(x, self.norm, self.activation, residual)
        if isinstance(self.norm, GroupNorm):
            x = layers.group_norm(x, self.norm)
        else:
            x = layers.batch_norm(x, self.norm)
        return layers.activate(x if residual is None else layers.add(x, residual), self.activation)


FUSED_NORMS = (
    FusedNorm("group norm, SiLU", GroupNorm("norm", 8), "silu", False, (64, 64, 64, 128)),
    FusedNorm("batch norm, residual, ReLU", BatchNorm("norm"), "relu", True, (64, 56, 56, 256)),
)


class KernelLayers(PlainLayers):
    """Plain JAX, except that each norm which takes statistics is one of jax-bridge's kernels."""

    def unit(
        self,
        x: Array,
        conv: Conv,
        norm: Norm | None = None,
        activation: Activation | None = None,
        residual: Array | None = None,
    ) -> Array:
        if norm is None or (isinstance(norm, BatchNorm) and not self.training):
            return super().unit(x, conv, norm, activation, residual)
        return self.fused_norm(self.conv(x, conv), norm, activation, residual)

    def fused_norm(
        self, x: Array, norm: Norm, activation: Activation | None, residual: Array | None
    ) -> Array:
        scale, bias = affine(self.weights, norm.name)
        op: Any = ops.batch_norm
        if isinstance(norm, GroupNorm):
            op = functools.partial(ops.group_norm, groups=norm.groups)
        return op(
            x,
            scale=scale,
            bias=bias,
            residual=residual,
            epsilon=EPSILON,
            data_format="NHWC",
            fuse_activation="swish" if activation == "silu" else activation or "",
            implementation="gpu",
        ).out
