"""Results and gradients in float64 NumPy, channels last. No code is shared with the library.

A large tensor is checked through a sketch: a few random mixtures of each group's channels. Every
element enters a sketch, and a convolution's sketch is a convolution with few channels.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .shapes import Axis

Arrays = dict[str, np.ndarray]

_MIXTURES = 2


@dataclass(frozen=True)
class Sketch:
    """Mixes the channels on an axis. With `groups=None` it keeps them all."""

    groups: int | None

    def __call__(self, x: np.ndarray, axis: int = -1, groups: int | None = None) -> np.ndarray:
        """`groups` overrides how many groups this axis holds."""
        groups = groups or self.groups or 1
        if self.groups is None or x.shape[axis] <= _MIXTURES * groups:
            return x
        width, axis = x.shape[axis] // groups, axis % x.ndim
        random = np.random.default_rng(width)
        mix = random.uniform(0.5, 1.5, (width, _MIXTURES)) * random.choice([-1, 1], (width, 1))
        mix = mix.astype(np.float32).astype(x.dtype)
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        with np.errstate(invalid="ignore"):
            if after:
                mixed = mix.T @ x.reshape(-1, width, math.prod(after))
            else:
                mixed = x.reshape(-1, width) @ mix
        return mixed.reshape(*before, groups * _MIXTURES, *after)


def convolution(
    x: np.ndarray, w: np.ndarray, dy: np.ndarray, axes: Sequence[Axis], groups: int, sketch: Sketch
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sketches of conv(x, w), and of its gradients to `x` and `w`. `w` is (*window, I, O)."""
    if groups == 1 and all(axis == Axis(axis.input, 1, axis.input) for axis in axes):
        return _product(x, w, dy, sketch)

    def by_group(tensor: np.ndarray) -> np.ndarray:
        split = tensor.reshape(*tensor.shape[:-1], groups, -1)
        return np.ascontiguousarray(np.moveaxis(split, -2, 0))

    def joined(tensor: np.ndarray) -> np.ndarray:
        return np.moveaxis(tensor, 0, -2).reshape(*tensor.shape[1:-1], -1)

    few_out, few_in = by_group(sketch(w)), by_group(sketch(w, -2, groups=1))
    x, dy, few_dy = by_group(x), by_group(dy), by_group(sketch(dy))
    y, dw = np.zeros(few_dy.shape), np.zeros(few_out.shape)
    dx = np.zeros((*x.shape[:-1], few_in.shape[-2]))
    rows = tuple(range(1, len(axes) + 1))
    for tap, read, written in _taps(axes):
        at = (slice(None), *tap)
        y[written] += x[read] @ np.expand_dims(few_out[at], rows)
        dx[read] += dy[written] @ np.expand_dims(few_in[at], rows).mT
        dw[at] = (x[read].mT @ few_dy[written]).sum(rows)
    return joined(y), joined(dx), joined(dw)


def _product(
    x: np.ndarray, w: np.ndarray, dy: np.ndarray, sketch: Sketch
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`convolution` for one window that covers the image, however many taps it has."""
    y = np.tensordot(x, sketch(w), x.ndim - 1).reshape(*dy.shape[:-1], -1)
    dy = dy.reshape(len(dy), -1)
    return y, np.tensordot(dy, sketch(w, -2), (1, -1)), np.tensordot(x, sketch(dy), (0, 0))


def max_pool(x: np.ndarray, dy: np.ndarray, axes: Sequence[Axis]) -> Arrays:
    """The gradient goes to the first of equal values."""
    y, dx, unclaimed = np.full(dy.shape, -np.inf), np.zeros(x.shape), np.ones(dy.shape, bool)
    for _, read, written in _taps(axes):
        np.maximum(y[written], x[read], out=y[written])
    for _, read, written in _taps(axes):
        wins = unclaimed[written] & (x[read] == y[written])
        dx[read] += dy[written] * wins
        unclaimed[written] &= ~wins
    return {"out": y, "x_grad": dx}


def average_pool(x: np.ndarray, dy: np.ndarray, axes: Sequence[Axis], exclusive: bool) -> Arrays:
    """An exclusive average of nothing but padding is NaN."""
    y, dx, counts = np.zeros(dy.shape), np.zeros(x.shape), np.zeros((*dy.shape[1:-1], 1))
    for _, read, written in _taps(axes):
        y[written] += x[read]
        counts[written] += 1
    if not exclusive:
        counts[...] = math.prod(axis.size for axis in axes)
    with np.errstate(divide="ignore", invalid="ignore"):
        y, shares = y / counts, dy / counts
    for _, read, written in _taps(axes):
        dx[read] += shares[written]
    return {"out": y, "x_grad": dx}


def norm(
    x: np.ndarray,
    dy: np.ndarray,
    scale: np.ndarray,
    bias: np.ndarray,
    groups: int | None,
    epsilon: float,
    mean: np.ndarray | None = None,
    variance: np.ndarray | None = None,
) -> Arrays:
    """Group norm, or batch norm for `groups=None`. Given statistics are constants."""
    shape, channels = x.shape, x.shape[-1]
    x, dy = (each.reshape(len(x) if groups else 1, -1, channels) for each in (x, dy))
    size = channels // (groups or channels)

    def average(sums: np.ndarray) -> np.ndarray:
        means = sums.reshape(len(x), 1, -1, size).mean(-1) / x.shape[1]
        return means.repeat(size, -1)

    products = functools.partial(np.einsum, "nrc,nrc->nc")
    unit = x - (average(x.sum(1)) if mean is None else mean)
    inverse = ((average(products(unit, unit)) if variance is None else variance) + epsilon) ** -0.5
    unit *= inverse
    plain, weighted = dy.sum(1), products(dy, unit)
    dx = dy * (scale * inverse)
    if mean is None:
        dx -= inverse * average(plain * scale)
        dx -= unit * (inverse * average(weighted * scale))
    unit *= scale
    unit += bias
    gradients = {"scale_grad": weighted.sum(0), "bias_grad": plain.sum(0)}
    return {"out": unit.reshape(shape), "x_grad": dx.reshape(shape), **gradients}


def _taps(axes: Sequence[Axis]) -> Iterator[tuple[Any, Any, Any]]:
    """Each tap that meets the image, the inputs that it reads, and the outputs that they feed.

    The last two index any array whose last axes are the image and its channels.
    """
    for tap in np.ndindex(*(axis.size for axis in axes)):
        read, written = [], []
        for place, axis in zip(tap, axes, strict=True):
            offset = place * axis.dilation - axis.low
            first = max(0, -(offset // axis.stride))
            last = min(axis.output - 1, (axis.input - 1 - offset) // axis.stride)
            if first > last:
                break
            start, stop = first * axis.stride + offset, last * axis.stride + offset + 1
            read.append(slice(start, stop, axis.stride))
            written.append(slice(first, last + 1))
        else:
            yield tap, (..., *read, slice(None)), (..., *written, slice(None))
