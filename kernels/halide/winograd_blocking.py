"""Chooses among the Winograd pipelines, and how they cut their work."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..runtime.plan import Plan
from ..runtime.tensor import Tensor
from . import costs
from .blocks import UNROLL, Block, Scheme, Variant, blocks
from .costs import FAR, ceil_divide, share

#: To transform one vector of one point of an image, a result and weights, with loads and stores.
_SPREAD, _INTERPOLATE, _EVALUATE = 6.0, 4.3, 5.5
#: One step for one point of a strip, with a transform of the weights beside its FMAs.
_IN_REGISTERS = 2.9
#: To read a float in order from the shared cache, and from main memory.
_SHARED, _MAIN = 0.4 * FAR, 1.7 * FAR
#: Input channels in a chunk of weights that is transformed in cache, at most.
_CHUNK = 64


class Product(NamedTuple):
    """The arguments of `pipelines.winograd.convolve`."""

    cycles: float
    variant: Variant
    strips: int
    bands: int
    panels: int
    groups: int


class Gradient(NamedTuple):
    """The arguments of `pipelines.winograd_gradient.gradient`."""

    cycles: float
    block: Block
    parts: int
    chunks: int
    turns: int
    groups: int
    panels: int


def tiles(dst: Tensor, scheme: Scheme) -> int:
    return dst.shape[0] * math.prod(ceil_divide(size, scheme.tile) for size in dst.shape[2:])


def products(
    plan: Plan, variant: Variant, weights: Tensor, dst: Tensor, is_constant: bool
) -> Iterator[Product]:
    """Ways for one pipeline to compute `dst`. Constant weights are prepared once."""
    scheme, block, place = variant
    (channels, depth, _, _), points = weights.shape, scheme.points**2
    if place == "registers" and depth % block.lanes:
        return
    all_strips = ceil_divide(tiles(dst, scheme), block.rows)
    all_groups, all_panels = ceil_divide(depth, block.lanes), ceil_divide(channels, block.columns)
    groups = _groups(plan, variant, all_groups)
    chunks = ceil_divide(all_groups, groups)
    depth = chunks * groups * block.lanes
    filters = points * depth * block.columns  # in one panel
    stored = filters if place == "memory" else scheme.window**2 * depth * block.columns
    busy = filters / chunks * (1 if place == "memory" else 2)
    preparing, arrival = 0.0, _MAIN if is_constant or place == "cache" else 0
    if not is_constant and place != "cache":
        written = filters * all_panels if place == "memory" else 2 * weights.size
        preparing = costs.parallel(plan, plan.threads, written * 1.3 * FAR / plan.threads)
    step = _IN_REGISTERS if place == "registers" else costs.step(block)
    if groups * block.lanes * block.columns > costs.NEAREST:
        step += block.vectors / 4
    registers = block.rows * block.vectors
    one = points * (depth * step + chunks * (20 + 2 * registers) + registers * _INTERPOLATE)
    spread = points * block.rows * chunks * groups * _SPREAD
    evaluate = filters / block.lanes * _EVALUATE if place == "cache" else 0
    for panels in costs.shares(all_panels):
        across = ceil_divide(all_panels, panels)
        for size in costs.cuts(plan, all_strips, across):
            for strips in {share(size, most) for most in (1, 2, 3, 4, 8)}:
                bands = ceil_divide(size, strips)
                down = ceil_divide(all_strips, bands * strips)
                if place == "memory" and strips > 4 and bands * down > 1:
                    continue  # reading weights again costs less than spilling so long a band
                inputs, sums = (points * strips * block.rows * n for n in (depth, block.columns))
                compute = strips * spread + panels * (strips * one + evaluate)
                # Weights arrive while the core multiplies. It waits for temporaries that spill.
                missed = _spilled(plan, inputs + sums + panels * stored, bands)
                streamed = panels * stored * missed * _SHARED
                first = panels * stored * arrival / (bands * ceil_divide(down, plan.threads))
                waited = (
                    inputs * (FAR + panels * _SHARED / 2) * _spilled(plan, inputs + sums + busy)
                )
                waited += sums * panels * chunks * FAR * _spilled(plan, sums + busy)
                if bands * down == 1:
                    streamed += first
                else:  # only weights that are read once are prefetched
                    waited += first
                cycles = bands * (costs.overlapped(compute, streamed) + waited)
                cycles = preparing + costs.parallel(plan, across * down, cycles)
                yield Product(cycles, variant, strips, bands, panels, groups)


def gradients(plan: Plan, scheme: Scheme, weights: Tensor, dst: Tensor) -> Iterator[Gradient]:
    """Ways to compute the gradient to `weights` from that to `dst`."""
    (channels, depth, _, _), points, lanes = weights.shape, scheme.points**2, plan.target.lanes
    all_turns, all_groups = ceil_divide(tiles(dst, scheme), UNROLL), ceil_divide(depth, lanes)
    for block in blocks(plan.target, "winograd_gradient"):
        all_panels = ceil_divide(channels, block.columns)
        is_exact = channels % block.columns == depth % lanes == 0
        for groups, panels in costs.rectangles(all_groups, all_panels):
            tasks = ceil_divide(all_groups, groups) * ceil_divide(all_panels, panels)
            for size in costs.cuts(plan, all_turns, tasks):
                for turns in {share(size, most // UNROLL) for most in (32, 64, 96)}:
                    chunks, count = ceil_divide(size, turns), turns * UNROLL
                    parts = ceil_divide(all_turns, chunks * turns)
                    one = (count * costs.step(block) + 30) * lanes / block.rows
                    one += lanes * block.vectors * _INTERPOLATE
                    spread = count * (groups + panels * block.vectors) * _SPREAD
                    inputs, panel = points * count * groups * lanes, points * count * block.columns
                    moved = inputs * (panels + 1) * _spilled(plan, 1.5 * (inputs + panel)) / 2
                    moved += panel * panels * groups * _spilled(plan, 2.5 * panel)
                    if tasks > 1:  # some of each pixel's channels are no stream to prefetch
                        moved += inputs + panel * panels
                    cycles = chunks * (points * (groups * panels * one + spread) + moved * _SHARED)
                    cycles = costs.parallel(plan, tasks * parts, cycles)
                    cycles += costs.summing(plan, weights.size, parts, is_exact)
                    yield Gradient(cycles, block, parts, chunks, turns, groups, panels)


def _groups(plan: Plan, variant: Variant, count: int) -> int:
    """How many of `count` vectors of input channels make a chunk."""
    scheme, block, place = variant
    if place == "memory":
        return count
    if place == "registers":  # the plain weights of a chunk stay in the first-level cache
        return math.gcd(count, _CHUNK // 2 // block.lanes)
    fitting = costs.room(plan) / 2 / (scheme.points**2 * block.columns)
    return share(count, min(_CHUNK, fitting) / block.lanes)


def _spilled(plan: Plan, floats: float, uses: float = math.inf) -> float:
    """The share of a working set that each of its uses finds gone from the core's cache."""
    return min(1, max(1 / uses, floats * 4 / plan.cache_bytes - 0.9))
