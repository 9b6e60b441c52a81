"""ResNet inference written with `jax_bridge.ops`: one call per unit."""

from jax import Array, lax

from jax_bridge import ops
from jax_bridge.demo.layers import (
    EPSILON,
    BatchNorm,
    Conv,
    Network,
    Tail,
    Weights,
    affine,
    statistics,
)
from jax_bridge.demo.plain import Model, PlainLayers


class FusedLayers(PlainLayers):
    """Replaces the layers that a ResNet uses; any others stay plain JAX."""

    def run_unit(self, x: Array, conv: Conv, tail: Tail[Array]) -> Array:
        if conv.bias or not isinstance(tail.norm, BatchNorm):
            return super().run_unit(x, conv, tail)
        kernel, _ = affine(self.weights, conv.name)
        gain, offset = affine(self.weights, tail.norm.name)
        mean, variance = statistics(self.weights, tail.norm)
        # Scale and bias depend on the weights alone, so `freeze` computes them once.
        scale = gain * lax.rsqrt(variance + EPSILON)
        return ops.conv2d(
            x,
            kernel,
            bias=offset - mean * scale,
            residual=tail.residual,
            scale=scale,
            strides=(conv.stride, conv.stride),
            paddings=(conv.padding, conv.padding),
            groups=conv.groups,
            data_format="NHWC",
            filter_format="HWIO",
            fuse_activation=tail.activation or "",
        )

    def max_pool(self, x: Array, size: int, stride: int, padding: int) -> Array:
        return ops.pool2d(
            x,
            kernel_size=(size, size),
            strides=(stride, stride),
            paddings=(padding, padding),
            pooling_type="max",
            data_format="NHWC",
        )

    def global_average_pool(self, x: Array) -> Array:
        batch, height, width, channels = x.shape
        pooled = ops.pool2d(
            x,
            kernel_size=(height, width),
            strides=(1, 1),
            paddings=(0, 0),
            pooling_type="avg",
            global_pooling=True,
            data_format="NHWC",
        )
        return pooled.reshape(batch, channels)

    def dense(self, x: Array, name: str, features: int) -> Array:
        return ops.matmul(x, *affine(self.weights, name))


def model(network: Network) -> Model:
    """`network` in inference mode as `fn(weights, images)` on NHWC images."""

    def fn(weights: Weights, images: Array) -> Array:
        return network.forward(FusedLayers(weights), images)

    return fn
