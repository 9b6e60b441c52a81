"""Follows which axes of a big tensor a small one varies along, through any reshape.

A frame cuts the big tensor's row-major order into a few named axes. A value is *placed* on some
of them if its own row-major order is just those axes.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .graph import TRANSPARENT, Value

Axes = frozenset[str]


def _runs(sizes: Iterable[Any], flags: Iterable[bool]) -> list[tuple[Any, bool]]:
    """Sizes with neighbours of one flag merged, which is all that a reshape cannot change."""
    real = [(size, flag) for size, flag in zip(sizes, flags, strict=True) if size != 1]
    groups = itertools.groupby(real, key=lambda each: each[1])
    return [(math.prod(size for size, _ in group), flag) for flag, group in groups]


class Frame:
    """Named axes with their sizes, outermost first."""

    def __init__(self, sizes: Mapping[str, Any]) -> None:
        self.sizes = {name: size for name, size in sizes.items() if size != 1}
        self.whole: Axes = frozenset(self.sizes)

    def axes(self, names: Iterable[str]) -> Axes:
        return self.whole.intersection(names)

    def size(self, axes: Axes) -> Any:
        return math.prod(self.sizes[name] for name in axes)

    def narrowed(self, axes: Axes, shape: Sequence[Any], kept: Sequence[bool]) -> Axes | None:
        """Where the `kept` axes of a tensor that is placed on `axes` lie."""
        runs = _runs(shape, kept)
        return next((part for part in _subsets(axes) if self._runs(axes, part) == runs), None)

    def widened(self, axes: Axes, shape: Sequence[Any], kept: Sequence[bool]) -> Iterator[Axes]:
        """Each placement of a tensor whose `kept` axes lie on `axes`."""
        runs = _runs(shape, kept)
        for extra in _subsets(self.whole - axes):
            if self._runs(axes | extra, axes) == runs:
                yield axes | extra

    def operand(self, axes: Axes, result: Value, operand: Value) -> Axes | None:
        """Where an operand of an elementwise node lies, given where its result does."""
        if operand.shape == result.shape:
            return axes
        kept = [size != 1 for size in operand.shape] or [False] * result.ndim
        return self.narrowed(axes, result.shape, kept)

    def step(self, value: Value, axes: Axes) -> tuple[Value, Axes] | None:
        """The operand of the reshape or broadcast that made `value`, and its place."""
        if node := value.made_by(*TRANSPARENT):
            return node.inputs[0], axes
        if node := value.made_by("broadcast_in_dim"):
            targets = list(node.params["broadcast_dimensions"])
            sizes = dict(zip(targets, node.inputs[0].shape, strict=True))
            kept = [sizes.get(axis, 1) != 1 for axis in range(value.ndim)]
            inner = self.narrowed(axes, value.shape, kept)
            if inner is not None and targets == sorted(targets):
                return node.inputs[0], inner
        return None

    def source(self, value: Value, axes: Axes) -> tuple[Value, Axes]:
        """The smallest value that reshapes and broadcasts make into `value`, and its place."""
        while inner := self.step(value, axes):
            value, axes = inner
        return value, axes

    def _runs(self, axes: Axes, kept: Axes) -> list[tuple[Any, bool]]:
        names = [name for name in self.sizes if name in axes]
        return _runs((self.sizes[name] for name in names), (name in kept for name in names))


def _subsets(axes: Axes) -> Iterator[Axes]:
    for count in range(len(axes) + 1):
        yield from map(frozenset, itertools.combinations(sorted(axes), count))
