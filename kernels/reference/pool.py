"""Max and average pooling, for any number of spatial axes."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..runtime.records import Window
from .dtypes import widen
from .window import per_axis, sliding


def window(
    inputs: Sequence[int],
    kernel_size: Sequence[int] | None,
    strides: Sequence[int] | None,
    paddings: Sequence[int],
    padding_algorithm: str,
    global_pooling: bool,
) -> Window:
    """The pooling window. Strides default to its size."""
    if global_pooling:
        return sliding(inputs, inputs, (1,), (0,), "VALID")
    if kernel_size is None:
        raise ValueError("kernel_size must be given unless global_pooling is set, got None")
    made = sliding(inputs, kernel_size, strides or kernel_size, paddings, padding_algorithm)
    if min(*made.low, *made.high) < 0:
        raise ValueError(f"paddings must be at least 0, got {tuple(paddings)}")
    return made


def forward(
    x: jax.Array, window: Window, pooling_type: str, exclusive: bool, ceil_mode: bool
) -> jax.Array:
    """Padding never wins a maximum, and counts in an average unless `exclusive`.

    With `ceil_mode` a last window may hang over the padding, if it starts before that padding.
    """
    inputs = x.shape[2:]
    axes = list(zip(inputs, window.size, window.strides, window.low, window.high, strict=True))
    outputs = tuple(_output_size(*axis, ceil_mode) for axis in axes)
    if 0 in outputs:
        return jnp.zeros((*x.shape[:2], *outputs), x.dtype)
    high = (max(each, 0) for each in window.overhang(inputs, outputs))
    sides = [(0, 0), *zip(window.low, high, strict=True), (0, 0)]
    geometry = (1, *window.size, 1), (1, *window.strides, 1), sides
    last = jnp.moveaxis(x, 1, -1)
    if pooling_type == "max":
        return jnp.moveaxis(lax.reduce_window(last, -jnp.inf, lax.max, *geometry), -1, 1)
    wide = widen(last)
    counts = [_counts(*axis, n, exclusive) for axis, n in zip(axes, outputs, strict=True)]
    divisor = functools.reduce(np.multiply.outer, counts).astype(wide.dtype)[None, ..., None]
    mean = lax.reduce_window(wide, 0.0, lax.add, *geometry) / divisor
    return jnp.moveaxis(mean.astype(x.dtype), -1, 1)


def bins(inputs: Sequence[int], output_size: Sequence[int]) -> list[list[range]]:
    """For each axis of an adaptive pool, the positions that each output takes."""
    outputs = per_axis("output_size", output_size, len(inputs))
    return [
        [range(i * n // m, -(-(i + 1) * n // m)) for i in range(m)]
        for n, m in zip(inputs, outputs, strict=True)
    ]


def window_of(bins: Sequence[Sequence[range]]) -> Window | None:
    """The sliding window that takes these bins, if they are of one size and evenly spaced."""
    size = [len(axis[0]) for axis in bins]
    strides = [axis[1].start if len(axis) > 1 else 1 for axis in bins]
    for axis, k, s in zip(bins, size, strides, strict=True):
        if not k or not s or any(each != range(i * s, i * s + k) for i, each in enumerate(axis)):
            return None
    return sliding(size, size, strides, (0,), "VALID")


def adaptive(x: jax.Array, bins: Sequence[Sequence[range]], pooling_type: str) -> jax.Array:
    """Pools one axis after another, unless one window serves."""
    if regular := window_of(bins):
        return forward(x, regular, pooling_type, True, False)
    reduce, y = jnp.max if pooling_type == "max" else jnp.mean, jnp.moveaxis(widen(x), 1, -1)
    for axis, spans in enumerate(bins, 1):
        parts = (lax.slice_in_dim(y, each.start, each.stop, axis=axis) for each in spans)
        y = jnp.stack([reduce(part, axis) for part in parts], axis)
    return jnp.moveaxis(y.astype(x.dtype), -1, 1)


def _output_size(n: int, size: int, stride: int, low: int, high: int, ceil_mode: bool) -> int:
    whole, rest = divmod(n + low + high - size, stride)
    overhangs = ceil_mode and rest != 0 and (whole + 1) * stride < n + low
    return max(whole + 1 + overhangs, 0)


def _counts(
    n: int, size: int, stride: int, low: int, high: int, outputs: int, exclusive: bool
) -> np.ndarray:
    """How many positions of each window count toward its average, along one axis."""
    starts = np.arange(outputs) * stride - low
    bounds = (0, n) if exclusive else (-low, n + high)
    return np.clip(starts + size, *bounds) - np.clip(starts, *bounds)
