"""Ordinary JAX with channels last, spelled as Flax spells it."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .layers import EPSILON, Layers, padding


class JaxLayers(Layers):
    channel_axis = -1

    def adopt(self, weight: np.ndarray) -> np.ndarray:
        return weight.transpose(*range(2, weight.ndim), 1, 0) if weight.ndim > 1 else weight

    def conv(
        self, x: Array, out: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1
    ) -> Array:
        rank = x.ndim - 2
        filter = self.matrix(out, x.shape[-1] // groups, *[size] * rank)
        sides = [(padding(size, dilation),) * 2] * rank
        y = lax.conv_general_dilated(
            x, filter, [stride] * rank, sides, None, [dilation] * rank, _layouts(rank), groups
        )
        return y + self.vector(out)

    def conv_transpose(self, x: Array, out: int, size: int, stride: int) -> Array:
        rank, inputs = x.ndim - 2, x.shape[-1]
        filter = self.matrix(inputs, out, *[size] * rank, fan_in=inputs * (size / stride) ** rank)
        y = lax.conv_transpose(
            x, filter, [stride] * rank, "SAME", None, _layouts(rank), transpose_kernel=True
        )
        return y + self.vector(out)

    def dense(self, x: Array, out: int) -> Array:
        return x @ self.matrix(out, x.shape[-1]) + self.vector(out)

    def batch_norm(self, x: Array) -> Array:
        (scale, bias), (variance, mean) = self.affine(x.shape[-1]), self.affine(x.shape[-1])
        return (x - mean) * (lax.rsqrt(variance + EPSILON) * scale) + bias

    def group_norm(self, x: Array, groups: int) -> Array:
        scale, bias = self.affine(x.shape[-1])
        grouped = x.reshape(*x.shape[:-1], groups, -1)
        return _standardised(grouped, (*range(1, x.ndim - 1), -1)).reshape(x.shape) * scale + bias

    def layer_norm(self, x: Array) -> Array:
        scale, bias = self.affine(x.shape[-1])
        return _standardised(x, (-1,)) * scale + bias

    def activate(self, x: Array, name: str) -> Array:
        return jax.nn.gelu(x, approximate=False) if name == "gelu" else getattr(jax.nn, name)(x)

    def pool(self, x: Array, kind: str, size: int) -> Array:
        rank = x.ndim - 2
        sides = [(0, 0), *[(padding(size),) * 2] * rank, (0, 0)]
        window = (1, *[size] * rank, 1), (1, *[2] * rank, 1), sides
        if kind == "max":
            return lax.reduce_window(x, -jnp.inf, lax.max, *window)
        return lax.reduce_window(x, 0.0, lax.add, *window) / size**rank

    def mean(self, x: Array) -> Array:
        return x.mean(range(1, x.ndim - 1), keepdims=True)

    def double(self, x: Array) -> Array:
        batch, height, width, channels = x.shape
        return jax.image.resize(x, (batch, 2 * height, 2 * width, channels), "nearest")

    def concat(self, parts: Sequence[Array]) -> Array:
        return jnp.concatenate(parts, -1)

    def attend(self, query: Array, key: Array, value: Array) -> Array:
        scores = jnp.einsum("bqhd,bkhd->bhqk", query / query.shape[-1] ** 0.5, key)
        return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), value)

    def tokens(self, x: Array) -> Array:
        return x.reshape(len(x), -1, x.shape[-1])

    def image(self, tokens: Array, like: Array) -> Array:
        return tokens.reshape(*like.shape[:-1], -1)


def _layouts(rank: int) -> tuple[str, str, str]:
    spatial = "DHW"[-rank:]
    return f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"


def _standardised(x: Array, axes: Sequence[int]) -> Array:
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + EPSILON)
