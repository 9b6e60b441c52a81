"""Per-channel sums over rows, carried in float64 so that many rows cost no digits."""

import functools
import operator
from collections.abc import Callable, Sequence

import halide as hl

from ..targets import Target
from .gemm import ceil_divide, odd, within
from .tasks import parallelize

c, row, n, k, part, block = (hl.Var(name) for name in ("c", "row", "n", "k", "part", "block"))
rows_per_part = hl.Param(hl.Int(32), "rows_per_part")
#: The first row of a part.
start = part * rows_per_part

#: Rows or vectors that are added in float32 for each update of the float64 sums.
_AT_ONCE = 4


def parallelize_channels(
    target: Target, func: hl.Func, *inner: hl.Var, along: hl.Var = c, **loops: hl.Var
) -> list[hl.Param]:
    """Vectorises a loop, masking the last vector, and makes it the innermost task loop."""
    func.split(along, block, along, target.lanes, hl.TailStrategy.GuardWithIf).vectorize(along)
    return parallelize(func, along, *inner, blocks=block, **loops)


def run_sums(
    target: Target,
    run: tuple[hl.Expr | int, hl.Expr],
    extent: hl.Expr,
    terms: Callable[[hl.Expr], Sequence[hl.Expr]],
    user: hl.Func,
    *outer: hl.Var,
) -> list[hl.Expr]:
    """The sums of two `terms(position)` over a run, for `user` at the loop `outer[0]`.

    A run is its first position and its greatest length. It stops at `extent`, which is at least a
    vector. Each lane keeps a sum of its own.
    """
    (first, most), lane, width = run, hl.Var("lane"), target.lanes
    length = hl.min(most, extent - first)
    count = (length - 1) // width  # vectors before the last
    bunch, single = hl.RDom([(0, most // width // _AT_ONCE)]), hl.RDom([(0, _AT_ONCE - 1)])
    bunch.where(bunch.x < count // _AT_ONCE)
    single.where(single.x < count % _AT_ONCE)
    lanes, sums, across = hl.Func("lanes"), hl.Func("sums"), hl.RDom([(0, width)])

    def vectors(offset: hl.Expr, many: int = 1) -> hl.Expr:
        place = within(first + offset, extent - many * width + 1) + lane
        added = (hl.mux(k, terms(place + index * width)) for index in range(many))
        return hl.f64(functools.reduce(operator.add, added))

    at, last = (lane, k, *outer), length - width  # the last vector moves back
    lanes[at] = hl.select(last + lane >= count * width, vectors(last), hl.f64(0))
    lanes[at] += vectors(bunch.x * _AT_ONCE * width, _AT_ONCE)
    lanes[at] += vectors((count - 1 - single.x) * width)
    sums[at[1:]] = hl.f64(0)
    sums[at[1:]] += lanes[(across.x, *at[1:])]

    lanes.compute_at(user, outer[0]).vectorize(lane).unroll(k)
    for index, loop in enumerate((bunch, single)):
        lanes.update(index).reorder(lane, k, loop.x).vectorize(lane).unroll(k)
    sums.compute_at(user, outer[0]).unroll(k)
    sums.update().unroll(k).atomic().vectorize(across.x)  # across lanes; no thread shares it
    return [sums[(index, *outer)] for index in range(2)]


def partial_sums(
    target: Target,
    rows: hl.Expr,
    terms: Callable[[hl.Expr], Sequence[hl.Expr]],
    finish: Callable[..., Sequence[hl.Expr]] = lambda count, *sums: sums,
) -> tuple[hl.Func, list[hl.Param]]:
    """`sums[c, k, part, n]` = the sum of `terms(row)[k]` over a part of the rows.

    Rows that are added at once lie far apart, so that each is a stream for the prefetcher. The sums
    of one part stay in the first-level cache. `finish` may adjust them at the end, and gets the
    part's number of rows first.
    """
    end = hl.min(start + rows_per_part, rows)
    apart = odd(ceil_divide(rows_per_part, _AT_ONCE))
    step = hl.RDom([(0, apart)])
    first = start + step.x
    step.where(first < end)
    added = list(terms(hl.clamp(first, 0, rows - 1)))
    for at in (first + i * apart for i in range(1, _AT_ONCE)):
        more = zip(added, terms(hl.clamp(at, 0, rows - 1)), strict=True)
        added = [old + hl.select(at < end, new, 0) for old, new in more]
    running, sums = hl.Func("running"), hl.Func("sums")
    running[c, k, part, n] = hl.f64(0)
    running[c, k, part, n] += hl.f64(hl.mux(k, added))
    totals = (running[c, index, part, n] for index in range(len(added)))
    sums[c, k, part, n] = hl.mux(k, list(finish(hl.f64(end - start), *totals)))

    sums.bound(k, 0, len(added))
    sizes = parallelize_channels(target, sums, k, parts=part, samples=n)
    sums.unroll(k)
    running.compute_at(sums, part).align_storage(c, target.lanes)
    running.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    update = running.update().split(c, block, c, target.lanes, hl.TailStrategy.GuardWithIf)
    update.reorder(c, k, block, step.x).vectorize(c).unroll(k)
    return sums, [rows_per_part, *sizes]


def planar_sums(
    target: Target,
    rows: hl.Expr,
    terms: Callable[[hl.Expr], Sequence[hl.Expr]],
    finish: Callable[..., Sequence[hl.Expr]] = lambda count, *sums: sums,
) -> tuple[hl.Func, list[hl.Param]]:
    """`partial_sums` for data in which each channel's rows lie together, and fill a vector."""
    sums, length = hl.Func("sums"), hl.min(rows_per_part, rows - start)
    totals = run_sums(target, (start, rows_per_part), rows, terms, sums, part, c, n)
    sums[c, k, part, n] = hl.mux(k, list(finish(hl.f64(length), *totals)))
    sizes = parallelize(sums.bound(k, 0, 2), k, parts=part, blocks=c, samples=n)
    sums.unroll(k)
    return sums, [rows_per_part, *sizes]
