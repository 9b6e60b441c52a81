"""Chooses among the Winograd pipelines, and how they cut their work."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from ..runtime.plan import Plan
from . import costs
from .blocks import Block, blocks
from .costs import FAR, ceil_divide, share
from .winograd_schemes import UNROLL, Variant, variants
from .winograd_tiling import Tiling

#: To transform one vector of one point of an image, a result and weights, with loads and stores.
_SPREAD, _INTERPOLATE, _EVALUATE = 5.5, 4.3, 6.4
#: To find where one vector of a tile's results goes, check it and finish it.
_FINISH = 70
#: One step for one point of a strip, with a transform of the weights beside its FMAs.
_IN_REGISTERS = 2.9
#: To stream a float from the shared cache, and to wait for one that was not prefetched.
_SHARED, _COLD = 0.5 * FAR, 2.2 * FAR
#: To write one float of prepared weights.
_PREPARE = 3 * FAR
#: Tasks are even, so threads finish within a small part of one.
_TAIL = 0.05
#: Input channels in a chunk of weights that is transformed in cache, at most.
_CHUNK = 64
#: The most products in one running sum. Its error grows as their square root, to 6e-6 here.
_TERMS = 4096
#: Tiles in a chunk of the gradient. Short ones stay in cache, and long ones are summed less often.
_TILES = 32, 48, 64, 128


class Product(NamedTuple):
    """The arguments of `pipelines.winograd.convolve`."""

    cycles: float
    tiling: Tiling
    variant: Variant
    strips: int
    bands: int
    panels: int
    groups: int


class Gradient(NamedTuple):
    """The arguments of `pipelines.winograd_gradient.gradient`."""

    cycles: float
    tiling: Tiling
    block: Block
    parts: int
    chunks: int
    turns: int
    groups: int
    panels: int


_Way = TypeVar("_Way", Product, Gradient)


def best_product(plan: Plan, tilings: Sequence[Tiling]) -> Product | None:
    """The fastest way to convolve, if any keeps its sums short enough."""

    def ways(tiling: Tiling) -> Iterator[Product]:
        for variant in variants(plan.target):
            if variant.scheme == tiling.scheme:
                yield from _products(plan, tiling, variant)

    return _fastest(plan, tilings, ways)


def best_gradient(plan: Plan, tilings: Sequence[Tiling]) -> Gradient:
    """The fastest way to compute the gradient to the weights."""
    best = _fastest(plan, tilings, partial(_gradients, plan))
    assert best
    return best


def _fastest(
    plan: Plan, tilings: Sequence[Tiling], ways: Callable[[Tiling], Iterator[_Way]]
) -> _Way | None:
    """Passes over a tiling whose FMAs alone take longer than the best way so far."""
    best: _Way | None = None
    for tiling in tilings:
        vectors = tiling.count * tiling.busy_points(1) * tiling.groups(plan.target.lanes)
        if not best or vectors * tiling.conv.dst.shape[1] / 2 / plan.threads < best.cycles:
            for way in ways(tiling):
                best = best if best and best.cycles <= way.cycles else way
    return best


def _products(plan: Plan, tiling: Tiling, variant: Variant) -> Iterator[Product]:
    """Ways for one pipeline to convolve. Constant weights are prepared once."""
    (scheme, block, place), weights = variant, tiling.conv.weights
    (channels, depth, *_), points, is_constant = weights.shape, scheme.points, weights.is_constant
    all_strips = ceil_divide(tiling.count, block.rows)
    all_groups, all_panels = tiling.groups(block.lanes), ceil_divide(channels, block.columns)
    if place == "registers" and (depth % block.lanes or len(tiling.pieces) > 1):
        return
    groups = _groups(plan, variant, all_groups)
    chunks = ceil_divide(all_groups, groups)
    depth = chunks * groups * block.lanes
    if groups * block.lanes > _TERMS:
        return
    filters = scheme.filters * depth * block.columns  # in one panel
    stored = filters if place == "memory" else scheme.taps * depth * block.columns
    busy = filters / chunks * (1 if place == "memory" else 2)
    preparing, arrival = 0.0, 1.1 * FAR if is_constant or place == "cache" else 0
    if not is_constant and place != "cache":
        written = filters * all_panels if place == "memory" else 2 * weights.size
        preparing = costs.parallel(plan, plan.threads, written * _PREPARE / plan.threads, _TAIL)
    step = _IN_REGISTERS if place == "registers" else costs.step(block)
    if groups * block.lanes * block.columns > costs.NEAREST:
        step += block.vectors / 4
    registers = block.rows * block.vectors
    multiplied = points if place == "registers" else tiling.busy_points(block.rows)
    one = multiplied * depth * step + points * chunks * 20
    one += registers * (points * _INTERPOLATE + _FINISH)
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
                count = strips * block.rows
                inputs, sums = points * count * depth, points * count * block.columns
                compute = strips * spread + panels * (strips * one + evaluate)
                # Weights arrive while the core multiplies at points that have their own.
                first = panels * stored * arrival / (bands * ceil_divide(down, plan.threads))
                again = panels * stored * _spilled(plan, inputs + sums + panels * stored, bands)
                hiding = compute * scheme.filters / points
                cycles = compute - hiding + costs.overlapped(hiding, first + again * _SHARED)
                if bands > 1:  # then the first band alone must hide their arrival
                    cycles += first / 2
                # It waits for sums that spill, and for points that crowd even the shared cache.
                cycles += sums * panels * chunks * FAR * _spilled(plan, sums + busy)
                cycles += inputs * panels * _SHARED * _spilled(plan, inputs / 3)
                cycles += _images(plan, tiling, count, 1, panels / all_panels)
                cycles = preparing + costs.parallel(plan, across * down, bands * cycles, _TAIL)
                yield Product(cycles, tiling, variant, strips, bands, panels, groups)


def _gradients(plan: Plan, tiling: Tiling) -> Iterator[Gradient]:
    weights, points, lanes = tiling.conv.weights, tiling.scheme.points, plan.target.lanes
    (channels, depth, *_), multiplied = weights.shape, tiling.busy_points(UNROLL)
    all_turns, all_groups = ceil_divide(tiling.count, UNROLL), tiling.groups(lanes)
    for block in blocks(plan.target, "winograd_gradient"):
        all_panels, step = ceil_divide(channels, block.columns), costs.step(block)
        size = all_groups * lanes * tiling.scheme.taps * all_panels * block.columns
        fixed = points * lanes * (30 / block.rows + block.vectors * _INTERPOLATE)
        for groups, panels in costs.rectangles(all_groups, all_panels):
            tasks = ceil_divide(all_groups, groups) * ceil_divide(all_panels, panels)
            shares = min(1, groups * lanes / depth), panels / all_panels
            for part in costs.cuts(plan, all_turns, tasks):
                for turns in {share(part, most // UNROLL) for most in _TILES}:
                    chunks, count = ceil_divide(part, turns), turns * UNROLL
                    parts = ceil_divide(all_turns, chunks * turns)
                    one = count * multiplied * step * lanes / block.rows + fixed
                    spread = points * count * (groups + panels * block.vectors) * _SPREAD
                    inputs, panel = points * count * groups * lanes, points * count * block.columns
                    spilled = inputs * _spilled(plan, inputs + panel)
                    spilled += panel * panels * groups * _spilled(plan, 2 * panel)
                    cycles = groups * panels * one + spread + spilled * _SHARED
                    cycles += _images(plan, tiling, count, *shares)
                    cycles = chunks * cycles + size / tasks * _COLD
                    cycles = costs.parallel(plan, tasks * parts, cycles, _TAIL)
                    cycles += costs.summing(plan, 2 * size, parts, size == weights.size)
                    yield Gradient(cycles, tiling, block, parts, chunks, turns, groups, panels)


def _images(plan: Plan, tiling: Tiling, count: int, *shares: float) -> float:
    """To reach a share of the channels of the source and of the result, for `count` tiles.

    Only whole pixels, and not too many of them, are prefetched.
    """
    cycles = 0.0
    for pitch, part in zip(tiling.pitches, shares, strict=True):
        floats = pitch * count * part
        is_fetched = part == 1 and costs.can_prefetch(plan, floats)
        cycles += floats * (FAR + (0 if is_fetched else _COLD))
    return cycles


def _groups(plan: Plan, variant: Variant, count: int) -> int:
    """How many of `count` vectors of input channels make a chunk."""
    scheme, block, place = variant
    if place == "memory":
        return count
    if place == "registers":  # the plain weights of a chunk stay in the first-level cache
        return math.gcd(count, _CHUNK // 2 // block.lanes)
    fitting = costs.room(plan) / 2 / (scheme.filters * block.columns)
    return share(count, min(_CHUNK, fitting) / block.lanes)


def _spilled(plan: Plan, floats: float, uses: float = math.inf) -> float:
    """The share of a working set that each of its uses finds gone from the core's cache."""
    return min(1, max(1 / uses, floats * 4 / plan.cache_bytes - 0.5))
