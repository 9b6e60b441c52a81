"""What a resize by products with matrices does to NaN and infinity. Images are `[c, x, y, n]`."""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..targets import Target
from . import Pipeline
from .taps import c, n, table, x, y
from .tasks import parallelize

_FAR = 2**30


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {
        f"{define.__name__}_{bits}": partial(define, target, bits)
        for define in (faults, spread)
        for bits in (16, 32)
    }


def faults(target: Target, bits: int) -> Pipeline:
    """The last column of each row whose value is not finite, and minus the first. Or `-_FAR`.

    Values come as the bits of a float32 or a bfloat16.
    """
    src, side = hl.ImageParam(hl.UInt(bits), 4, "src"), hl.Var("side")
    exponent, at = 0xFF << (bits - 9), hl.RDom([(0, src.dim(1).extent())]).x
    is_fault = (src[c, at, y, n] & exponent) == exponent
    dst = hl.Func("dst")
    dst[c, side, y, n] = -_FAR
    place = hl.select(side == 0, at, -at)
    dst[c, side, y, n] = hl.max(dst[c, side, y, n], hl.select(is_fault, place, -_FAR))
    dst.bound(side, 0, 2).vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    update = dst.update()
    sizes = parallelize(update, side, c, at, rows=y, samples=n)
    update.unroll(side).vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    return Pipeline([src, *sizes], {"dst": dst})


def spread(target: Target, bits: int) -> Pipeline:
    """Sets to NaN each pixel that gives no weight to some fault of its image: 0 * inf is NaN.

    The tables have the last position that each new one reads, and minus the first.
    """
    found = hl.ImageParam(hl.Int(32), 4, "faults")
    columns, rows, side = table("columns"), table("rows"), hl.Var("side")
    row = hl.RDom([(0, found.dim(2).extent())]).x
    box = hl.Func("box")
    box[c, side, n] = (-_FAR, -_FAR)
    column, height = found[c, side, row, n], hl.select(side == 0, row, -row)
    box[c, side, n] = (
        hl.max(box[c, side, n][0], column),
        hl.max(box[c, side, n][1], hl.select(column > -_FAR, height, -_FAR)),
    )
    r = hl.RDom([(0, columns.dim(1).extent()), (0, rows.dim(1).extent())])
    r.where(box[c, 0, n][0] > -_FAR)
    beyond = [
        box[c, end, n][axis] > reach[end, at]
        for axis, (reach, at) in enumerate(((columns, r.x), (rows, r.y)))
        for end in (0, 1)
    ]
    dst, nan = hl.Func("dst"), hl.cast(hl.UInt(bits), 0x7FC0 << (bits - 16))
    dst[c, x, y, n] = hl.undef(hl.UInt(bits))
    is_lost = beyond[0] | beyond[1] | beyond[2] | beyond[3]
    dst[c, r.x, r.y, n] = hl.select(is_lost, nan, dst[c, r.x, r.y, n])
    box.compute_root().vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    box.update().reorder(c, side, row).vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    return Pipeline([found, columns, rows], {"dst": dst})
