"""A convolution, a depthwise one and a pointwise one."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ..runtime.records import Window
from . import conv
from .dtypes import widen
from .window import sliding


def windows(
    x: Any,
    expand_filter: Any,
    depthwise_filter: Any,
    filter: Any,
    axes: Sequence[int],
    expand_strides: Sequence[int],
    expand_paddings: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
) -> tuple[Window, ...]:
    """The three windows, if the filters fit each other."""

    def shape(name: str, given: Any, *wanted: int | None) -> tuple[int, ...]:
        found = tuple(given.shape[axis] for axis in axes) if given.ndim == len(axes) else ()
        if not found or any(want not in (None, n) for n, want in zip(found, wanted, strict=True)):
            sizes = ", ".join("any" if each is None else str(each) for each in wanted)
            raise ValueError(
                f"{name} must have O, I, H and W of {sizes}, got shape {given.shape}; "
                "check data_format and filter_format"
            )
        return found

    channels, _, *first = shape("expand_filter", expand_filter, None, x.shape[1], None, None)
    _, _, *second = shape("depthwise_filter", depthwise_filter, channels, 1, None, None)
    _, _, *third = shape("filter", filter, None, channels, 1, 1)
    return (
        sliding(x.shape[2:], first, expand_strides, expand_paddings, "EXPLICIT"),
        sliding(x.shape[2:], second, strides, paddings, "EXPLICIT", dilations),
        sliding(x.shape[2:], third, (1,), (0,), "EXPLICIT"),
    )


def forward(
    x: jax.Array,
    filters: Sequence[jax.Array],
    windows: Sequence[Window],
    scales: Sequence[jax.Array | None],
    biases: Sequence[jax.Array | None],
    low: float,
    high: float,
    precision: str,
) -> jax.Array:
    """The result before its post-ops, in float32 or wider. Filters are (O, I, H, W)."""
    y = widen(x)
    for at, groups in enumerate((1, filters[1].shape[0])):
        y = conv.forward(y, widen(filters[at]), windows[at], groups, precision)
        if (scale := scales[at]) is not None:
            y = y * scale[None, :, None, None]
        if (bias := biases[at]) is not None:
            y = y + bias[None, :, None, None]
        y = jnp.where(y <= low, low, jnp.where(y >= high, high, y))
    return conv.forward(y, widen(filters[2]), windows[2], 1, precision)
