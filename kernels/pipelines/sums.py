"""Per-channel sums over rows, carried in float64 so that many rows cost no digits."""

from collections.abc import Callable, Sequence

import halide as hl

from ..targets import Target
from .gemm import ceil_divide, odd
from .tasks import parallelize

c, row, n, k, part, block = (hl.Var(name) for name in ("c", "row", "n", "k", "part", "block"))
rows_per_part = hl.Param(hl.Int(32), "rows_per_part")
#: The first row of a part.
start = part * rows_per_part

#: Rows added in registers for each update of the sums in memory.
_ROWS_AT_ONCE = 4


def parallelize_channels(
    target: Target, func: hl.Func, *inner: hl.Var, **loops: hl.Var
) -> list[hl.Param]:
    """Vectorises the channels, masking the last vector, and makes them the innermost task loop."""
    func.split(c, block, c, target.lanes, hl.TailStrategy.GuardWithIf).vectorize(c)
    return parallelize(func, c, *inner, blocks=block, **loops)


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
    apart = odd(ceil_divide(rows_per_part, _ROWS_AT_ONCE))
    step = hl.RDom([(0, apart)])
    first = start + step.x
    step.where(first < end)
    added = list(terms(hl.clamp(first, 0, rows - 1)))
    for at in (first + i * apart for i in range(1, _ROWS_AT_ONCE)):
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
