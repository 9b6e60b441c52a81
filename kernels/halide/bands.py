"""Runs a chain of 2-D convolutions a band of rows at a time, so that it stays in a core's cache.

A band's intermediate results never leave the thread that makes them. The rows that two bands both
need are computed twice, which costs less than fetching them from another core.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..runtime import routines
from ..runtime.arguments import Convolution
from ..runtime.plan import Plan
from ..runtime.tensor import Tensor
from . import costs
from .costs import FAR, ceil_divide

#: A kernel and its call. Each call's source is the result of the one before.
Stage = tuple[Callable[[Plan, Convolution], None], Convolution]

#: Cycles to store a vector of results, and to start a kernel.
_STORE, _START = 4, 2000


class _Cut(NamedTuple):
    """Bands of some samples and some rows of the last result. With no samples, no bands."""

    cycles: float
    samples: int
    rows: int


def run(plan: Plan, stages: Sequence[Stage]) -> None:
    """Appends the stages, in bands where that is faster. Only the last may have a residual."""
    convs = [conv for _, conv in stages]
    best = min(_cuts(plan, convs))
    if not best.samples:
        for kernel, conv in stages:
            kernel(plan, conv)
        return
    batch, _, height, _ = convs[-1].dst.shape
    known: dict[object, routines.Routine] = {}
    tasks = []
    for first, top in itertools.product(range(0, batch, best.samples), range(0, height, best.rows)):
        spans, lows = _reach(convs, range(top, min(top + best.rows, height)))
        samples = slice(first, first + best.samples)
        ends = [(convs[0].src, spans[0]), (convs[-1].dst, spans[-1])]
        if residual := convs[-1].post_ops.residual:
            ends.append((residual, spans[-1]))
        tensors = [tensor[samples, :, span.start : span.stop] for tensor, span in ends]
        heights = tuple(map(len, spans))
        if (key := (tensors[0].shape, heights, lows)) not in known:
            body = functools.partial(_band, stages, heights, lows)
            known[key] = routines.define(plan, tensors, body)
        tasks.append((known[key], tensors))
    routines.add(plan, tasks)


def _reach(convs: Sequence[Convolution], rows: range) -> tuple[list[range], tuple[int, ...]]:
    """The rows of each tensor that some rows of the last one need, and each call's top padding."""
    spans = [rows]
    lows: list[int] = []
    for conv in reversed(convs):
        stride, low, extent = conv.window.strides[0], conv.window.low[0], conv.window.extent[0]
        start, stop = spans[0].start * stride - low, (spans[0].stop - 1) * stride - low + extent
        span = range(max(start, 0), min(stop, conv.src.shape[2]))
        if len(spans[0]) == conv.dst.shape[2]:  # whole samples must have no gaps between them
            span = range(conv.src.shape[2])
        spans.insert(0, span)
        lows.insert(0, span.start - start)
    return spans, tuple(lows)


def _band(
    stages: Sequence[Stage],
    heights: Sequence[int],
    lows: Sequence[int],
    plan: Plan,
    src: Tensor,
    last: Tensor,
    residual: Tensor | None = None,
) -> None:
    for (kernel, conv), rows, low in zip(stages, heights[1:], lows, strict=True):
        _, channels, _, width = conv.dst.shape
        is_last = conv is stages[-1][1]
        dst = last if is_last else plan.image(src.shape[0], channels, rows, width)
        window = conv.window._replace(low=(low, *conv.window.low[1:]))
        window = window._replace(high=window.overhang(src.shape[2:], dst.shape[2:]))
        post_ops = conv.post_ops._replace(residual=residual if is_last else None)
        kernel(plan, replace(conv, src=src, dst=dst, window=window, post_ops=post_ops))
        src = dst


def _cuts(plan: Plan, convs: Sequence[Convolution]) -> Iterator[_Cut]:
    batch, _, height, _ = convs[-1].dst.shape
    lanes, room = plan.target.lanes, costs.room(plan)
    weights = sum(conv.weights.size for conv in convs)

    def work(samples: int, heights: Sequence[int]) -> tuple[float, int]:
        """The cycles for these rows of each result, and the floats that lie between stages."""
        floats = [
            samples * rows * conv.dst.shape[1] * conv.dst.shape[3]
            for conv, rows in zip(convs, heights, strict=True)
        ]
        sums = (conv.weights.size / conv.dst.shape[1] / 2 + _STORE for conv in convs)
        return sum(n / lanes * each for n, each in zip(floats, sums, strict=True)), sum(floats[:-1])

    cycles, held = work(batch, [conv.dst.shape[2] for conv in convs])
    each = (cycles + (2 * held + weights) * FAR) / plan.threads / len(convs) + _START
    yield _Cut(len(convs) * costs.parallel(plan, plan.threads, each), 0, 0)

    if any(max(c.window.low[0], c.window.high[0]) >= c.window.extent[0] for c in convs):
        return  # a band could lie wholly in the padding
    wholes = ((samples, height) for samples in costs.shares(batch))
    heights = {ceil_divide(height, count) for count in range(2, height + 1)}
    for samples, rows in (*wholes, *((1, rows) for rows in heights)):
        count = ceil_divide(height, rows)
        top = rows if count > 2 else 0  # a band in the middle needs most
        spans, _ = _reach(convs, range(top, top + rows))
        cycles, held = work(samples, [len(span) for span in spans[1:]])
        tasks = ceil_divide(batch, samples) * count
        reads = 1 if held + weights > room else 1 / ceil_divide(tasks, plan.threads)
        cycles += (weights * reads + 2 * held * (held > room)) * FAR + _START * len(convs)
        yield _Cut(costs.parallel(plan, tasks, cycles), samples, rows)
