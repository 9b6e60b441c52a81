"""Cuts a depthwise convolution's columns into spans, each served by one call of a pipeline.

Dilated windows, and the gradients of strided ones, become dense windows over every n-th column.
Columns that no tile can take are left to the pipelines that read their taps from a table.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..runtime.plan import Plan
from ..runtime.records import Window
from ..runtime.tensor import Tensor
from .depthwise_tiles import TILES, margin

#: Costs in units of one column of a tile: starting a tile, and a column read through a table.
_TILE_COST, _TABLE_COST = 2, 4


class Phase(NamedTuple):
    """`y[written][x]` = the sum over j of `w[places][j] * src[read][x * stride + j - low]`."""

    written: range
    read: range
    places: range
    stride: int
    low: int


class Span(NamedTuple):
    """Columns of the result. With `tile` above 1 there is a `phase`, counted from their first."""

    written: range
    tile: int = 1
    phase: Phase | None = None

    @property
    def tiles(self) -> int:
        return math.ceil(len(self.written) / self.tile)


def columns(tensor: Tensor, chosen: range) -> Tensor:
    """Some columns of (..., columns, C)."""
    return tensor[..., chosen.start :: chosen.step, :][..., : len(chosen), :]


def forward(window: Window, inputs: int, outputs: int) -> list[Phase]:
    """The phases of a convolution's last axis, or none if it has no such form."""
    size, stride, dilation, low = (field[-1] for field in window[:4])
    if stride > 1 and dilation > 1:
        return []
    return [
        Phase(
            range(p, outputs, dilation), range(start, inputs, dilation), range(size), stride, -skip
        )
        for p in range(dilation)
        for skip, start in [divmod(p - low, dilation)]
    ]


def backward(window: Window, inputs: int, outputs: int) -> list[Phase]:
    """The phases of the gradient to the source, whose windows run backwards."""
    size, stride, dilation, low = (field[-1] for field in window[:4])
    if stride == 1:
        mirrored = window._replace(low=(window.extent[-1] - 1 - low,))
        return [p._replace(places=p.places[::-1]) for p in forward(mirrored, outputs, inputs)]
    if dilation > 1:
        return []
    return [
        Phase(range(p, inputs, stride), range(outputs), places[::-1], 1, len(places) - 1 - skip)
        for p in range(stride)
        for skip, start in [divmod(p + low, stride)]
        for places in [range(start, size, stride)]
    ]


def cut(
    plan: Plan,
    phases: list[Phase],
    image: Tensor,
    compiled: Collection[tuple[int, int]],
    *,
    overlap: bool,
) -> list[Span]:
    """Spans that cover the columns of `image`. With `overlap`, a last tile may repeat some."""
    spans = [span for phase in phases for span in _cut(phase, compiled, overlap)]
    if image.shape[-1] < plan.target.lanes or not any(span.phase for span in spans):
        return [Span(range(image.shape[-2]))]
    return [span for span in spans if span.written]


def _cut(phase: Phase, compiled: Collection[tuple[int, int]], overlap: bool) -> Iterator[Span]:
    written, read, places, stride, low = phase
    size = len(places)
    start = max(0, -((margin(size) - low) // stride))
    end = min(len(written), (len(read) + margin(size) + low - size) // stride + 1)
    fitting = [tile for tile in TILES if tile <= end - start]
    if (size, stride) not in compiled or not fitting:
        yield Span(written)
        return

    def tiles(first: int, last: int, tile: int) -> Span:
        return Span(written[first:last], tile, phase._replace(low=low - first * stride))

    def choices(tile: int) -> Iterator[list[Span]]:
        middle = end if overlap else end - (end - start) % tile
        yield [tiles(start, middle, tile), Span(written[middle:end])]
        for last in (each for each in fitting if each <= end - middle):
            rest = Span(written[middle + last : end])
            yield [tiles(start, middle, tile), tiles(middle, middle + last, last), rest]

    yield Span(written[:start])
    yield from min((spans for tile in fitting for spans in choices(tile)), key=_cost)
    yield Span(written[end:])


def _cost(spans: list[Span]) -> float:
    """Each further span also pays for reading the rows again, about as much as a short tile."""
    return sum(
        span.tiles * (span.tile + _TILE_COST if span.phase else _TABLE_COST) + min(TILES)
        for span in spans
        if span.written
    )
