"""Turns Paddle's window attributes into a `Window`."""

from collections.abc import Sequence
from typing import Any

from ..runtime.records import Window


def per_axis(name: str, values: Sequence[Any], axes: int, least: int = 1) -> tuple[Any, ...]:
    """One value for each spatial axis, from one for all or one for each."""
    if len(values) not in (1, axes):
        raise ValueError(f"{name} must have 1 or {axes} values, got {tuple(values)}")
    if min(values) < least:
        raise ValueError(f"{name} must be at least {least}, got {tuple(values)}")
    return tuple(values) * (axes // len(values))


def sliding(
    inputs: Sequence[Any],
    size: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    padding_algorithm: str,
    dilations: Sequence[int] = (1,),
) -> Window:
    """The window over an image with the spatial shape `inputs`.

    `paddings` has one value for all sides, one for each axis, or low and high for each axis.
    """
    axes = len(inputs)
    none = (0,) * axes
    window = Window(
        per_axis("the window's size", size, axes),
        per_axis("strides", strides, axes),
        per_axis("dilations", dilations, axes),
        none,
        none,
    )
    algorithm = padding_algorithm.upper()
    if algorithm not in ("EXPLICIT", "SAME", "VALID"):
        raise ValueError(f"padding_algorithm must be EXPLICIT, SAME or VALID, got {algorithm!r}")
    if algorithm != "EXPLICIT" and any(paddings):
        raise ValueError(f"paddings must be 0 with {algorithm} padding, got {tuple(paddings)}")
    if algorithm == "SAME":
        outputs = tuple(-(-n // stride) for n, stride in zip(inputs, window.strides, strict=True))
        totals = [max(total, 0) for total in window.overhang(tuple(inputs), outputs)]
        low = tuple(total // 2 for total in totals)
        return window._replace(low=low, high=tuple(total - total // 2 for total in totals))
    if len(paddings) == 2 * axes:
        return window._replace(low=tuple(paddings[0::2]), high=tuple(paddings[1::2]))
    if len(paddings) not in (1, axes):
        raise ValueError(
            f"paddings must have 1, {axes} or {2 * axes} values, got {tuple(paddings)}"
        )
    both = tuple(paddings) * (axes // len(paddings))
    return window._replace(low=both, high=both)
