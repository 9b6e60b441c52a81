"""The matrix product in registers that every dense convolution is built on.

Channels are cut into whole vectors. The last one is moved back to end at the last channel, so a
few channels are computed twice, to the same value, and no load or store needs a mask. Weights
are read as panels: `block.vectors` of these vectors for each step of the reduction.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import halide as hl

from ..halide.blocks import Block

lane, vector, row = hl.Var("lane"), hl.Var("vector"), hl.Var("row")


class Reads(NamedTuple):
    """An expression that reads what a loop is to prefetch."""

    streams: Sequence[hl.ImageParam]
    value: hl.Expr
    loop: hl.RVar


class Lookahead:
    """Streams of memory that a product prefetches while it multiplies, a little in each turn.

    Each unit of work takes up `pitch` elements of a stream. The product of one batch of units
    fetches those of the next, from `lead` elements further on, and `rate` elements in each turn.
    A core's own prefetcher runs only while loads miss, and so leaves memory idle meanwhile.
    """

    def __init__(self, *names: str) -> None:
        self._streams = [
            (
                tensor(f"{name}_stream", 1),
                hl.Param(hl.Float(32), f"{name}_pitch"),
                *integers(f"{name}_lead {name}_rate"),
            )
            for name in names
        ]
        self.inputs = [each for stream in self._streams for each in stream]

    def reads(
        self,
        unit: hl.Expr,
        done: hl.Expr,
        turn: hl.Expr,
        turns: hl.Expr | int,
        loop: hl.RVar | None = None,
    ) -> Reads:
        """For a loop of `turns`, after `done` turns of the batch before the one from `unit`.

        If several loops make up `turn`, then `loop` is the innermost.
        """
        elements = []
        for memory, pitch, lead, rate in self._streams:
            first = hl.i32(unit * pitch) + lead + done * rate
            last = memory.width() - 1 - (turns - 1) * rate
            elements.append(memory[hl.clamp(first, 0, last) + turn * rate])
        return Reads(
            [stream[0] for stream in self._streams], sum(elements), turn if loop is None else loop
        )


def product(
    block: Block,
    left: hl.Expr,
    right: hl.Expr,
    steps: Sequence[hl.RVar],
    outer: Sequence[hl.Var],
    *ahead: Reads,
) -> hl.Func:
    """`dot[lane, vector, row, *outer]`, the sum of `left * right` over `steps`, innermost first.

    `left` varies with `row`, and `right` with `lane` and `vector`. The caller places it with
    `compute_at`, where each of `outer` has one value, and unrolls the steps as it sees fit.
    """
    dot = hl.Func("dot")
    at = (lane, vector, row, *outer)
    # Halide prefetches only what a loop reads, and only from inputs that the final code reads.
    # Neither of these conditions ever holds, and the second vanishes when `row` is unrolled.
    streams = [stream for each in ahead for stream in each.streams]
    dot[at] = hl.select(streams[0].width() == 0, sum(stream[0] for stream in streams), 0.0)
    dot[at] += hl.select(row * row == 2, sum(each.value for each in ahead), left) * right

    dot.store_in(hl.MemoryType.Register)
    dot.bound(lane, 0, block.lanes).bound(vector, 0, block.vectors).bound(row, 0, block.rows)
    dot.update().reorder(lane, vector, row, *steps)
    for stage in (dot, dot.update()):
        stage.vectorize(lane).unroll(vector).unroll(row)
    for each in ahead:
        where = {"at": each.loop, "from": each.loop, "offset": 0}
        for stream in each.streams:
            dot.update().prefetch(
                image=stream, **where, strategy=hl.PrefetchBoundStrategy.NonFaulting
            )
    return dot


def first_channel(index: hl.Expr, width: int, channels: hl.Expr) -> hl.Expr:
    """Where the vector number `index` starts, when vectors hold `width` channels."""
    return hl.max(hl.min(index * width, channels - width), 0)


def accumulate(total: hl.Expr, part: hl.Expr, number: hl.Expr) -> hl.Expr:
    """`total + part`, where `total` holds nothing before part number 0."""
    return hl.select(number == 0, part, total + part)


def tensor(name: str, rank: int, element: hl.Type | None = None) -> hl.ImageParam:
    """An input whose indices start at 0. Its elements are float32 unless told otherwise."""
    made = hl.ImageParam(element or hl.Float(32), rank, name)
    for axis in range(rank):
        made.dim(axis).set_min(0)
    return made


def result(rank: int) -> hl.Func:
    """An output that an update writes piece by piece, in any order."""
    made = hl.Func("dst")
    made[tuple(hl.Var(f"axis{axis}") for axis in range(rank))] = hl.undef(hl.Float(32))
    for axis in range(rank):
        made.output_buffer().dim(axis).set_min(0)
    return made


def integers(names: str) -> list[hl.Param]:
    """Scalar inputs."""
    return [hl.Param(hl.Int(32), name) for name in names.split()]


def extents(buffer: hl.ImageParam) -> list[hl.Expr]:
    return [buffer.dim(axis).extent() for axis in range(buffer.dimensions())]


def loops(*counts: hl.Expr | int) -> tuple[hl.RDom, list[hl.RVar]]:
    """A nest of loops from 0, innermost first, and its variables."""
    nest = hl.RDom([(0, count) for count in counts])
    return nest, [nest[axis] for axis in range(len(counts))]


def divide(number: hl.Expr, divisor: hl.Expr) -> tuple[hl.Expr, hl.Expr]:
    """Quotient and remainder of a number that is not negative, without the cost of signs."""
    quotient = hl.i32(hl.u32(number) // hl.u32(divisor))
    return quotient, number - quotient * divisor


def ceil_divide(number: hl.Expr, divisor: hl.Expr | int) -> hl.Expr:
    return (number + divisor - 1) // divisor


def odd(count: hl.Expr) -> hl.Expr:
    """Room for `count` things. Strides that are powers of two crowd into a few sets of a cache."""
    return count // 2 * 2 + 1


def within(index: hl.Expr, count: hl.Expr) -> hl.Expr:
    """`index`, which the planner guarantees to be in `range(count)`."""
    return hl.unsafe_promise_clamped(index, 0, count - 1)


def mask(value: hl.Expr, *masks: hl.Expr) -> hl.Expr:
    """`value` where every mask is -1, and 0 where one is 0. This costs less than a branch."""
    bits = hl.reinterpret(hl.Int(32), value)
    return hl.reinterpret(hl.Float(32), functools.reduce(operator.and_, masks, bits))


class Split:
    """Cuts a grid of work into numbered tasks. Each axis is a count, and a task's share of it."""

    def __init__(self, *axes: tuple[hl.Expr, hl.Expr | int]) -> None:
        self._axes = axes
        self._pieces = [ceil_divide(count, share) for count, share in axes]
        self.tasks = math.prod(self._pieces)

    def item(self, axis: int, offset: hl.Expr | int, task: hl.Expr) -> hl.Expr:
        """The position along an axis of an offset into a task's share. It may be past the end."""
        for pieces in self._pieces[: axis + 1]:
            task, piece = divide(task, pieces)
        return piece * self._axes[axis][1] + offset

    def nearest(self, axis: int, offset: hl.Expr | int, task: hl.Expr) -> hl.Expr:
        """As `item`, but never past the end."""
        return hl.clamp(self.item(axis, offset, task), 0, self._axes[axis][0] - 1)

    def take(self, nest: hl.RDom, axis: int, offset: hl.Expr | int, task: hl.Expr) -> hl.Expr:
        """As `item`, and makes a loop nest skip what is past the end."""
        item, count = self.item(axis, offset, task), self._axes[axis][0]
        nest.where(item < count)
        return within(item, count)
