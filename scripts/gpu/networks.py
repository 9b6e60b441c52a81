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
    GroupNorm,
    Norm,
    StepwiseLayers,
    Tail,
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
        return layers.run_tail(x, Tail(self.norm, self.activation, residual))


FUSED_NORMS = (
    FusedNorm("group norm, SiLU", GroupNorm("norm", 8), "silu", False, (64, 64, 64, 128)),
    FusedNorm("batch norm, residual, ReLU", BatchNorm("norm"), "relu", True, (64, 56, 56, 256)),
)


class KernelLayers(PlainLayers):
    """Plain JAX, except that each norm which takes statistics is one of jax-bridge's kernels."""

    def run_tail(self, x: Array, tail: Tail[Array]) -> Array:
        norm = tail.norm
        if norm is None or (isinstance(norm, BatchNorm) and not self.training):
            return super().run_tail(x, tail)
        scale, bias = affine(self.weights, norm.name)
        op: Any = ops.batch_norm
        if isinstance(norm, GroupNorm):
            op = functools.partial(ops.group_norm, groups=norm.groups)
        return op(
            x,
            scale=scale,
            bias=bias,
            residual=tail.residual,
            epsilon=EPSILON,
            data_format="NHWC",
            fuse_activation=tail.activation or "",
            implementation="gpu",
        ).out
