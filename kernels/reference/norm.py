"""Normalisations. Statistics are float32 or wider, whatever the input is."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .dtypes import widen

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


def row_width(x: Any, begin_norm_axis: int, **vectors: Any) -> Any:
    """How many values are normalised together, if each of `vectors` has one for each of them."""
    if not -x.ndim <= begin_norm_axis < x.ndim:
        raise ValueError(
            f"begin_norm_axis must be an axis of shape {x.shape}, got {begin_norm_axis}"
        )
    shape = x.shape[begin_norm_axis:]
    for name, each in vectors.items():
        if each is not None and each.shape not in (shape, (math.prod(shape),)):
            raise ValueError(f"{name} must have shape {shape}, got {each.shape}")
    return math.prod(shape)


def layer(
    x: jax.Array, scale: _Optional, bias: _Optional, epsilon: float, begin_norm_axis: int
) -> _Normalised:
    """Normalises over the last axes."""
    axes = tuple(range(x.ndim))[begin_norm_axis:]
    y, mean, variance = _standardise(x, axes, None, None, epsilon)
    y = y if scale is None else y * _as_row(scale, x, begin_norm_axis)
    return y if bias is None else y + _as_row(bias, x, begin_norm_axis), mean, variance


def root_mean_square(
    x: jax.Array, scale: _Optional, epsilon: float, begin_norm_axis: int
) -> tuple[jax.Array, jax.Array]:
    """Divides by the root mean square over the last axes. Also returns its inverse."""
    axes = tuple(range(x.ndim))[begin_norm_axis:]
    inverse = lax.rsqrt(jnp.mean(jnp.square(x), axes) + epsilon)
    y = x * jnp.expand_dims(inverse, axes)
    return y if scale is None else y * _as_row(scale, x, begin_norm_axis), inverse


def local_response(x: jax.Array, n: int, k: float, alpha: float, beta: float) -> jax.Array:
    """An even window reaches one channel further up than down."""
    last = jnp.moveaxis(x, 1, -1)
    squares = jnp.pad(jnp.square(last), [(0, 0)] * (x.ndim - 1) + [((n - 1) // 2, n // 2)])
    total = sum(squares[..., start : start + x.shape[1]] for start in range(n))
    return jnp.moveaxis(last * (k + alpha * total) ** -beta, -1, 1)


def _as_row(vector: jax.Array, x: jax.Array, begin_norm_axis: int) -> jax.Array:
    return lax.broadcast_to_rank(vector.reshape(x.shape[begin_norm_axis:]), x.ndim)


def _standardise(
    x: jax.Array, axes: Sequence[int], mean: _Optional, variance: _Optional, epsilon: float
) -> _Normalised:
    x = widen(x)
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
