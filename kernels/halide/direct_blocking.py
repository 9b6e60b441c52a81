"""Chooses how the pipelines of `pipelines.direct` cut their work."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..runtime.arguments import Convolution
from ..runtime.plan import Plan
from . import costs
from .blocks import COPYING, GRADIENTS, Block, blocks
from .costs import FAR, ceil_divide, share

#: Strips in a band. Short bands can be prefetched, and long ones read the weights less often.
_BANDS = (4, 8, 64)
#: Pixels in a chunk: a panel of them fills the first-level cache, and repays adding up its sums.
_CHUNK = 192
#: Pixels a multiple of this many floats apart crowd into a few sets of the first-level cache.
_CROWDED = 128
#: oneDNN's time for each tap, and for packing weights, in that of one pixel's tap in `convolve`.
_SKIPPING, _PACKING = 1.4, 48


class Product(NamedTuple):
    """The arguments of `convolve`."""

    cycles: float
    block: Block
    strips: int
    bands: int
    panels: int


class Gradient(NamedTuple):
    """The arguments of `gradient`."""

    cycles: float
    way: str
    block: Block
    parts: int
    chunks: int
    chunk_size: int
    turns: int
    strips: int
    panels: int


def skipping(conv: Convolution) -> float:
    """The share of `convolve`'s time that a kernel takes if it skips taps on padding. At most 1."""
    window, pixels = conv.window, conv.dst.size / conv.dst.shape[1]
    if min(window.low) < 0 or not any(window.low + window.high):
        return 1
    used = 1.0
    axes = zip(conv.src.shape[2:], conv.dst.shape[2:], *window[:4], strict=True)
    for length, count, size, stride, dilation, low in axes:
        # For each tap, the windows from `first` up to `end` have it on the data.
        before = low - np.arange(size, dtype=float) * dilation
        first, end = (np.ceil(edge / stride).clip(0, count) for edge in (before, before + length))
        used *= (end - first).mean() / count
    return min(1, used * _SKIPPING + (0 if conv.weights.is_constant else _PACKING / pixels))


def products(plan: Plan, pixels: int, runs: int, length: int, channels: int) -> Iterator[Product]:
    """Ways to multiply `runs * length` values of each pixel into `channels` results."""
    room, depth = costs.room(plan), runs * length
    for block in blocks(plan.target, "direct"):
        all_strips, all_panels = (
            ceil_divide(pixels, block.rows),
            ceil_divide(channels, block.columns),
        )
        # Beside its steps, a block finds its rows and passes its sums through the epilogue.
        one = depth * costs.step(block) + 80 + 3 * block.rows * block.vectors
        for panels in costs.shares(all_panels):
            across, weights = ceil_divide(all_panels, panels), panels * block.columns * depth
            for size, most in itertools.product(costs.cuts(plan, all_strips, across), _BANDS):
                strips = share(size, min(most, max(4, room / 2 / (block.rows * depth))))
                bands, rows = ceil_divide(size, strips), strips * block.rows
                down = ceil_divide(all_strips, bands * strips)
                if block.columns * depth > 1.5 * room:
                    reads: float = size
                elif weights > room:
                    reads = bands
                else:  # a thread's later tasks find them in cache, if they take the same panels
                    reads = 1 / ceil_divide(down, plan.threads)
                compute = bands * strips * panels * one
                sources = bands * rows * min(depth, length * 2)  # windows overlap
                results = bands * rows * panels * block.columns
                cycles = costs.overlapped(compute, (weights * reads + sources + results) * FAR)
                # The core waits for whatever no lookahead has fetched.
                if down * bands > 1:
                    cycles += weights / ceil_divide(down, plan.threads) * FAR
                if across > 1 or not costs.can_prefetch(plan, rows * channels):
                    cycles += results * FAR
                cycles = costs.parallel(plan, down * across, cycles)
                yield Product(cycles, block, strips, bands, panels)


def gradients(plan: Plan, pixels: int, runs: int, length: int, channels: int) -> Iterator[Gradient]:
    """Ways to sum the products of `runs * length` rows and `channels` columns over pixels."""
    room = costs.room(plan)
    for way, block in ((w, b) for w in GRADIENTS for b in blocks(plan.target, w)):
        if block.rows > length:
            continue
        unroll, step = block.unroll, costs.step(block)
        if way != COPYING:
            is_crowded = length % _CROWDED == 0 or channels % _CROWDED == 0
            unroll, step = 1, step * (1.2 if is_crowded else 1.05)
        all_strips = runs * ceil_divide(length, block.rows)
        all_panels = ceil_divide(channels, block.columns)
        total = all_strips * block.rows * all_panels * block.columns
        for strips, panels in costs.rectangles(all_strips, all_panels):
            tasks = ceil_divide(all_strips, strips) * ceil_divide(all_panels, panels)
            rows, columns = strips * block.rows, panels * block.columns
            for size in costs.cuts(plan, pixels, tasks):
                chunk_size = share(size, min(_CHUNK, max(32, room / (rows + columns))))
                turns = ceil_divide(chunk_size, unroll)
                chunk_size = turns * unroll
                chunks = ceil_divide(size, chunk_size)
                parts = ceil_divide(pixels, chunks * chunk_size)
                one = chunk_size * step + 40 + 2 * block.rows * block.vectors
                copy = 3.0 * strips + 2 * panels * block.vectors + 10 if way == COPYING else 0
                # Only a task that takes whole pixels has the next chunk prefetched.
                copy += (rows + columns) * FAR * (0.25 if tasks == 1 else 2)
                resident = rows * columns + (rows + columns) * chunk_size <= room
                # Sums are written to cold memory and read back. Later chunks find them nearer.
                sums = rows * columns * FAR * max(4, 0 if resident else 0.3 * chunks)
                cycles = chunks * (strips * panels * one + chunk_size * copy) + sums
                cycles = costs.parallel(plan, tasks * parts, cycles) + costs.summing(
                    plan, total, parts, channels % block.columns == length % block.rows == 0
                )
                yield Gradient(cycles, way, block, parts, chunks, chunk_size, turns, strips, panels)
