"""Batch and group normalisation. Statistics are float32 or wider, whatever the input is."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

_Optional = jax.Array | None
_Normalised = tuple[jax.Array, jax.Array, jax.Array]


def batch(
    x: jax.Array,
    mean: _Optional,
    variance: _Optional,
    scale: _Optional,
    bias: _Optional,
    epsilon: float,
) -> _Normalised:
    """Normalises each channel, by the batch's statistics unless they are given."""
    y, mean, variance = _standardise(x, (0, *range(2, x.ndim)), mean, variance, epsilon)
    return _affine(y, scale, bias).astype(x.dtype), mean, variance


def group(
    x: jax.Array,
    mean: _Optional,
    variance: _Optional,
    scale: _Optional,
    bias: _Optional,
    groups: int,
    epsilon: float,
) -> _Normalised:
    """Normalises each sample's groups of channels, by their own statistics unless given."""
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:]))
    y, mean, variance = _standardise(grouped, (2, 3), mean, variance, epsilon)
    return _affine(y.reshape(x.shape), scale, bias).astype(x.dtype), mean, variance


def _standardise(
    x: jax.Array, axes: Sequence[int], mean: _Optional, variance: _Optional, epsilon: float
) -> _Normalised:
    x = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    if mean is None or variance is None:
        mean = jnp.mean(x, axes)
        variance = jnp.mean(jnp.square(x - jnp.expand_dims(mean, axes)), axes)
    mean, variance = mean.astype(x.dtype), variance.astype(x.dtype)
    inverse = lax.rsqrt(jnp.expand_dims(variance, axes) + epsilon)
    return (x - jnp.expand_dims(mean, axes)) * inverse, mean, variance


def _affine(y: jax.Array, scale: _Optional, bias: _Optional) -> jax.Array:
    others = (0, *range(2, y.ndim))
    y = y if scale is None else y * jnp.expand_dims(scale, others)
    return y if bias is None else y + jnp.expand_dims(bias, others)


def running(old: _Optional, new: jax.Array, momentum: float, count: int) -> _Optional:
    """A running statistic after a batch of `count` values. An empty batch leaves it alone."""
    if old is None or count == 0:
        return old
    return (momentum * old + (1 - momentum) * new).astype(old.dtype)
