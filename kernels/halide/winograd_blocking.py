"""Chooses among the Winograd pipelines, and how they cut their work."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..runtime.plan import Plan
from ..runtime.tensor import Tensor
from . import costs
from .blocks import UNROLL, Block, Scheme, Variant, blocks
from .costs import FAR, ceil_divide, share

#: To transform one vector of one point, with its share of loads and stores.
_TRANSFORM = 4.5
#: One step for one point of a strip, with a transform of the weights beside its FMAs.
_IN_REGISTERS = 3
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


def products(plan: Plan, variant: Variant, weights: Tensor, dst: Tensor) -> Iterator[Product]:
    """Ways for one pipeline to compute `dst`."""
    (scheme, block, place), room = variant, costs.room(plan)
    channels, points = weights.shape[0], scheme.points**2
    all_strips = ceil_divide(tiles(dst, scheme), block.rows)
    all_groups = ceil_divide(weights.shape[1], block.lanes)
    all_panels = ceil_divide(channels, block.columns)
    most = min(_CHUNK, room / 2 / (points * block.columns)) / block.lanes
    groups = all_groups if place == "memory" else share(all_groups, most)
    if place == "registers":
        if weights.shape[1] % block.lanes:
            return
        groups = math.gcd(all_groups, _CHUNK // 2 // block.lanes)
    chunks = ceil_divide(all_groups, groups)
    depth = chunks * groups * block.lanes
    filters = points * depth * block.columns  # of one panel
    ahead_of_time = 0.0
    if not weights.is_constant and place != "cache":
        written = filters * all_panels if place == "memory" else 2 * weights.size
        ahead_of_time = costs.parallel(plan, plan.threads, written * FAR / plan.threads)
    registers = block.rows * block.vectors
    step = _IN_REGISTERS if place == "registers" else costs.step(block)
    if depth / chunks * block.columns > costs.NEAREST:
        step += block.vectors / 4
    one = points * (depth * step + chunks * (20 + 2 * registers))
    one += points * registers * _TRANSFORM
    spread = points * block.rows * chunks * groups * _TRANSFORM
    for panels in costs.shares(all_panels):
        across = ceil_divide(all_panels, panels)
        for size in costs.cuts(plan, all_strips, across):
            for strips in {share(size, most) for most in (1, 2, 3, 4, 8, 16)}:
                bands = ceil_divide(size, strips)
                inputs, sums = (points * strips * block.rows * n for n in (depth, block.columns))
                cycles = strips * (spread + panels * one)
                if place == "cache":
                    cycles += panels * filters / block.lanes * _TRANSFORM * 0.7
                if place != "memory":
                    moved = panels * filters * scheme.window**2 / points * (1 + 1 / bands)
                    busy = 2 * filters / chunks
                else:
                    moved = (
                        panels * filters * _spilled(inputs + sums + panels * filters, room, bands)
                    )
                    moved += panels * filters / bands  # the first read comes from furthest away
                    busy = inputs
                moved += inputs * (panels + 1) * _spilled(inputs + sums + busy, room)
                moved += sums * panels * (chunks + 1) * _spilled(sums + busy, room)
                tasks = across * ceil_divide(all_strips, bands * strips)
                cycles = costs.parallel(plan, tasks, bands * costs.overlapped(cycles, moved * FAR))
                yield Product(cycles + ahead_of_time, variant, strips, bands, panels, groups)


def gradients(plan: Plan, scheme: Scheme, weights: Tensor, dst: Tensor) -> Iterator[Gradient]:
    """Ways to compute the gradient to `weights` from that to `dst`."""
    room, points, lanes = costs.room(plan), scheme.points**2, plan.target.lanes
    channels, depth = weights.shape[:2]
    all_turns, all_groups = ceil_divide(tiles(dst, scheme), UNROLL), ceil_divide(depth, lanes)
    for block in blocks(plan.target, "winograd_gradient"):
        all_panels = ceil_divide(channels, block.columns)
        is_exact = channels % block.columns == depth % lanes == 0
        for groups, panels in costs.rectangles(all_groups, all_panels):
            tasks = ceil_divide(all_groups, groups) * ceil_divide(all_panels, panels)
            sums = scheme.window**2 * groups * lanes * panels * block.columns
            for size in costs.cuts(plan, all_turns, tasks):
                for turns in {share(size, most // UNROLL) for most in (32, 48, 64, 96)}:
                    chunks, count = ceil_divide(size, turns), turns * UNROLL
                    parts = ceil_divide(all_turns, chunks * turns)
                    one = (count * costs.step(block) + 30) * lanes / block.rows
                    one += lanes * block.vectors * _TRANSFORM
                    cycles = (
                        groups * panels * one
                        + count * (groups + panels * block.vectors) * _TRANSFORM * 1.5
                    )
                    inputs, panel = points * count * groups * lanes, points * count * block.columns
                    moved = inputs * (panels + 1) * _spilled(inputs + panel, room)
                    moved += panel * panels * groups * _spilled(1.5 * panel, room)
                    moved += 2 * sums * _spilled(inputs + panel + sums, room, chunks)
                    cycles = chunks * costs.overlapped(points * cycles, moved * FAR)
                    cycles = costs.parallel(plan, tasks * parts, cycles)
                    cycles += costs.summing(plan, weights.size, parts, is_exact)
                    yield Gradient(cycles, block, parts, chunks, turns, groups, panels)


def _spilled(floats: float, room: int, uses: float = math.inf) -> float:
    """The share of a working set that each of its uses finds gone from the cache."""
    return min(1, max(1 / uses, floats / room - 1))
