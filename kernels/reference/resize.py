"""Resizing images, with Paddle's rules for where each new pixel lies."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .window import per_axis


class Axis(NamedTuple):
    """An axis of `old` pixels that gets `new` ones, which lie `step` old pixels apart."""

    old: int
    new: int
    step: Fraction


def axes(
    inputs: Sequence[int], sizes: Sequence[int | None], scale: Sequence[float], align_corners: bool
) -> list[Axis]:
    """The axes of a resize to `sizes`, or by `scale`."""
    if any((size is None) != bool(scale) for size in sizes):
        raise ValueError(f"give out_h and out_w, or scale; got {tuple(sizes)} and {tuple(scale)}")
    factors = per_axis("scale", scale, len(inputs), least=0) if scale else [0] * len(inputs)
    found = []
    for old, size, factor in zip(inputs, sizes, factors, strict=True):
        new = int(old * factor) if size is None else size
        if min(old, new) < 1:
            raise ValueError(f"cannot resize {old} pixels to {new}")
        step = 1 / Fraction(str(factor)) if factor else Fraction(old, new)
        found.append(Axis(old, new, Fraction(old - 1, max(new - 1, 1)) if align_corners else step))
    return found


def linear(x: jax.Array, axes: Sequence[Axis], centred: bool, dense: bool) -> jax.Array:
    """`centred` measures positions from the image's edge, not from the first pixel's centre."""
    x = jnp.moveaxis(x, 1, -1)
    for index, axis in enumerate(axes, 1):
        if dense:
            weights = matrix(axis, centred).astype(x.dtype)
            x = jnp.moveaxis(jnp.tensordot(x, weights, (index, 0), precision="highest"), -1, index)
            continue
        at = _positions(axis, centred)
        share = (at % 1).reshape([-1 if each == index else 1 for each in range(x.ndim)])
        below, above = (_take(x, edge(at), index) for edge in (np.floor, np.ceil))
        x = below * (1 - share).astype(x.dtype) + above * share.astype(x.dtype)
    return jnp.moveaxis(x, -1, 1)


def matrix(axis: Axis, centred: bool) -> np.ndarray:
    """The weight of each old pixel in each new one, under `linear`."""
    at = _positions(axis, centred).clip(0, axis.old - 1)
    return np.maximum(0, 1 - abs(at - np.arange(axis.old)[:, None]))  # type: ignore[no-any-return]


def _positions(axis: Axis, centred: bool) -> np.ndarray:
    shift = Fraction(centred, 2)
    return np.array([(i + shift) * axis.step - shift for i in range(axis.new)], float)


def nearest(x: jax.Array, axes: Sequence[Axis], rounded: bool) -> jax.Array:
    """Positions are `rounded` to the nearest pixel, or else rounded down."""
    x = jnp.moveaxis(x, 1, -1)
    for index, axis in enumerate(axes, 1):
        at = [int(i * axis.step + Fraction(rounded, 2)) for i in range(axis.new)]
        x = _take(x, np.array(at), index)
    return jnp.moveaxis(x, -1, 1)


def _take(x: jax.Array, positions: np.ndarray, axis: int) -> jax.Array:
    inside = np.clip(positions, 0, x.shape[axis] - 1).astype(np.int32)
    return jnp.take(x, inside, axis, mode="clip", indices_are_sorted=True)
