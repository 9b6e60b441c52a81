"""Networks in ordinary JAX, written as if jax-bridge did not exist."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_bridge.demo.layers import (
    EPSILON,
    Activation,
    BatchNorm,
    Conv,
    GroupNorm,
    Network,
    StepwiseLayers,
    Weights,
    affine,
    statistics,
)

Model = Callable[[Weights, Array], Array]

_LAYOUT = ("NHWC", "HWIO", "NHWC")


@dataclass
class PlainLayers(StepwiseLayers[Array]):
    weights: Weights
    training: bool = False

    def conv(self, x: Array, conv: Conv) -> Array:
        kernel, bias = affine(self.weights, conv.name)
        y = lax.conv_general_dilated(
            x,
            kernel,
            window_strides=(conv.stride, conv.stride),
            padding=[(conv.padding, conv.padding)] * 2,
            dimension_numbers=_LAYOUT,
            feature_group_count=conv.groups,
        )
        return y + bias if conv.bias else y

    def conv_transpose(self, x: Array, name: str, channels: int, stride: int) -> Array:
        kernel, bias = affine(self.weights, name)
        y = lax.conv_transpose(x, kernel, (stride, stride), "VALID", dimension_numbers=_LAYOUT)
        return y + bias

    def moments(self, x: Array, norm: BatchNorm) -> tuple[Array, Array]:
        """The mean and variance that `norm` normalises `x` by."""
        if self.training:
            return jnp.mean(x, axis=(0, 1, 2)), jnp.var(x, axis=(0, 1, 2))
        return statistics(self.weights, norm)

    def batch_norm(self, x: Array, norm: BatchNorm) -> Array:
        scale, bias = affine(self.weights, norm.name)
        mean, variance = self.moments(x, norm)
        return (x - mean) * lax.rsqrt(variance + EPSILON) * scale + bias

    def group_norm(self, x: Array, norm: GroupNorm) -> Array:
        scale, bias = affine(self.weights, norm.name)
        grouped = x.reshape(*x.shape[:-1], norm.groups, x.shape[-1] // norm.groups)
        mean = jnp.mean(grouped, axis=(1, 2, 4), keepdims=True)
        variance = jnp.var(grouped, axis=(1, 2, 4), keepdims=True)
        return ((grouped - mean) * lax.rsqrt(variance + EPSILON)).reshape(x.shape) * scale + bias

    def add(self, x: Array, y: Array) -> Array:
        return x + y

    def activate(self, x: Array, activation: Activation) -> Array:
        return getattr(jax.nn, activation)(x)

    def max_pool(self, x: Array, size: int, stride: int, padding: int) -> Array:
        edges = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
        window, strides = (1, size, size, 1), (1, stride, stride, 1)
        return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, edges)

    def global_average_pool(self, x: Array) -> Array:
        return jnp.mean(x, axis=(1, 2))

    def concat(self, x: Array, y: Array) -> Array:
        return jnp.concatenate([x, y], axis=-1)

    def dense(self, x: Array, name: str, features: int) -> Array:
        matrix, bias = affine(self.weights, name)
        return x @ matrix + bias


def model(network: Network, *, training: bool = False) -> Model:
    """`network` as `fn(weights, images)` on NHWC images. Training uses the batch's statistics."""

    def fn(weights: Weights, images: Array) -> Array:
        return network.forward(PlainLayers(weights, training), images)

    return fn
