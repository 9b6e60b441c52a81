"""Adds up the products of each tap, which lie at tabled offsets in flat memory."""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..targets import Target
from . import Pipeline, gemm
from .epilogue import Epilogue
from .sums import parallelize_channels
from .taps import Taps, block, c, n, x, y


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {"total": partial(total, target)}


def total(target: Target) -> Pipeline:
    """`dst[c, x, y, n] = epilogue(the sum of src[c + columns[_, x] + rows[_, y] + n * step])`.

    Sums take whole vectors, so `src` must run on for a vector past the last product.
    """
    src, (step,), taps, epilogue = gemm.tensor("src", 1), gemm.integers("step"), Taps(), Epilogue(4)
    lane, sums, dst = hl.Var("lane"), hl.Func("sums"), hl.Func("dst")
    first = block * target.lanes + taps.x + taps.y + n * step
    sums[lane, block, x, y, n] = hl.f32(0)
    sums[lane, block, x, y, n] += src[gemm.within(first, src.width() - target.lanes + 1) + lane]
    value = sums[c % target.lanes, c // target.lanes, x, y, n]
    dst[c, x, y, n] = epilogue(value, c, x, y, n)

    dst.output_buffer().dim(0).set_min(0)
    sizes = parallelize_channels(target, dst, columns=x, rows=y, samples=n)
    sums.compute_at(dst, block).bound(lane, 0, target.lanes).bound_extent(block, 1).vectorize(lane)
    sums.update().reorder(lane, taps.slots.x, taps.slots.y).vectorize(lane)
    return Pipeline([src, step, *taps.inputs, *epilogue.inputs, *sizes], {"dst": dst})
