"""Convolution and transposed convolution, for any number of spatial axes."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ..runtime.records import Window
from .window import per_axis, sliding

_SPATIAL = {3: "W", 4: "HW", 5: "DHW"}
_FULL_PRECISION = ("highest", "float32", "f32_f32_f32", "f64_f64_f64")


def filter_axes(filter_format: str, filter: Any, rank: int) -> tuple[int, ...]:
    """The permutation that puts a filter in the order O, I, spatial. HW stands for any rank."""
    if filter.ndim != rank:
        raise ValueError(f"filter must have rank {rank}, got shape {filter.shape}")
    order = "OI" + _SPATIAL[rank]
    letters = filter_format.upper().replace("L", "W")
    if letters in ("OIHW", "HWIO"):
        letters = letters.replace("HW", _SPATIAL[rank])
    if sorted(letters) != sorted(order):
        raise ValueError(
            f"filter_format must be an order of the letters {order}, got {filter_format!r}"
        )
    return tuple(letters.index(letter) for letter in order)


def filter_shape(
    channels: int, filter: Any, axes: Sequence[int], groups: int, side: str
) -> tuple[int, ...]:
    """The filter's shape as (O, I, *window), if its `side` fits `channels` in `groups`."""
    shape = tuple(filter.shape[axis] for axis in axes)
    if groups < 1 or channels % groups or shape[0] % groups:
        raise ValueError(
            f"groups must be positive and divide the {channels} input channels and the filter's "
            f"O axis of {shape[0]}, got {groups}"
        )
    have, want = (shape[0], channels) if side == "O" else (shape[1], channels // groups)
    if have != want:
        raise ValueError(
            f"filter must have {want} channels on its {side} axis, axis {axes['OI'.index(side)]}, "
            f"got shape {filter.shape}; check data_format and filter_format"
        )
    return shape


def is_exact(precision: str) -> bool:
    """Whether `precision` forbids algorithms that round more than a plain sum of products."""
    return precision.lower() in _FULL_PRECISION


def forward(
    x: jax.Array, filter: jax.Array, window: Window, groups: int, precision: str
) -> jax.Array:
    """The convolution of `x` with a filter of shape (O, I / groups, *window)."""
    covers = window.size == window.extent == x.shape[2:] and not any(window.low + window.high)
    if window.is_vast and covers and groups == 1:
        # XLA would slide the whole window over each pixel of the gradient, and add in one run.
        rows = jnp.einsum("ni...w,oi...w->no...", x, filter, precision=precision or None)
        return rows.sum(tuple(range(2, rows.ndim)), keepdims=True)[..., None]
    window, margins = _without_fatal_padding(window)
    if any(margins):
        x = jnp.pad(x, [(each, 0) for each in (0, 0, *margins)])
    return _convolve(x, filter, window, (1,) * len(window.size), groups, precision)


def transposed_window(
    inputs: Sequence[int],
    size: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    padding_algorithm: str,
    dilations: Sequence[int],
    output_padding: Sequence[int],
) -> Window:
    """The window of the convolution whose transpose is wanted. SAME multiplies sizes by strides."""
    steps = per_axis("strides", strides, len(inputs))
    grown = [n * step for n, step in zip(inputs, steps, strict=True)]
    window = sliding(grown, size, strides, paddings, padding_algorithm, dilations)
    if padding_algorithm.upper() == "SAME":
        window = window._replace(high=window.overhang(tuple(grown), tuple(inputs)))
    extra = per_axis("output_padding", output_padding, len(inputs), least=0)
    return window._replace(high=tuple(h - e for h, e in zip(window.high, extra, strict=True)))


def transposed(
    x: jax.Array, filter: jax.Array, window: Window, groups: int, precision: str
) -> jax.Array:
    """The gradient of `forward` to its input, given `x` as the gradient of its result."""
    inputs, outputs, *size = filter.shape
    by_group = filter.reshape(groups, inputs // groups, outputs, *size).swapaxes(1, 2)
    mirrored = jnp.flip(
        by_group.reshape(groups * outputs, inputs // groups, *size), range(2, x.ndim)
    )
    window, margins = _without_fatal_padding(window)
    y = _convolve(x, mirrored, window.mirrored(), window.strides, groups, precision)
    return y[..., *(slice(each, None) for each in margins)]


def _without_fatal_padding(window: Window) -> tuple[Window, list[int]]:
    """The window without some low padding, and how much that is on each axis.

    XLA's simplifier mistakes the transpose of two taps with stride 2 and padding 1 for a group
    axis. It then aborts the process, if the filter is longer than the data on another axis.
    """
    margins = [int(axis == (2, 2, 1, 1)) for axis in zip(*window[:4], strict=True)]
    low = tuple(low - each for low, each in zip(window.low, margins, strict=True))
    return window._replace(low=low), margins


def _convolve(
    x: jax.Array,
    filter: jax.Array,
    window: Window,
    spread: Sequence[int],
    groups: int,
    precision: str,
) -> jax.Array:
    """Channels last, which every XLA backend prefers; the caller's conversions then cancel."""
    sides = list(zip(window.low, window.high, strict=True))
    x = jnp.moveaxis(x, 1, -1)
    if min(*window.low, *window.high) < 0:  # XLA's CPU convolution can get negative padding wrong
        spatial = [(*side, step - 1) for side, step in zip(sides, spread, strict=True)]
        x = lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *spatial, (0, 0, 0)])
        sides, spread = [(0, 0)] * len(sides), (1,) * len(sides)
    letters = _SPATIAL[x.ndim]
    y = lax.conv_general_dilated(
        x,
        jnp.moveaxis(filter, (1, 0), (-2, -1)),
        window.strides,
        sides,
        spread,
        window.dilations,
        (f"N{letters}C", f"{letters}IO", f"N{letters}C"),
        groups,
        precision=precision or None,
    )
    return jnp.moveaxis(y, -1, 1)
