"""Pooling and its gradients, each as a gather over a table of taps."""

import math
from collections.abc import Callable
from functools import partial

import halide as hl

from ..targets import Target
from . import Pipeline
from .convert import STORAGES, Storage
from .floats import at_least
from .taps import Taps, c, n, table, tile_image, within, x, y


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    """Four vectors at a time share the cost of the tables; the other widths fit few channels."""
    return {
        f"{define.__name__}_{storage.dtype}_{width}": partial(define, storage, width)
        for define in (maximum, weighted_sum, first_maximum, route, copy)
        for storage in STORAGES
        for width in {4 * target.lanes, target.lanes, target.lanes // 2, 4, 1}
    }


def maximum(storage: Storage, width: int) -> Pipeline:
    """The largest value in each window, or NaN if it holds one."""
    src, taps = storage.input(4, "src"), Taps()
    best, dst = hl.Func("best"), hl.Func("dst")
    best[c, x, y, n] = hl.f32(-math.inf)
    old, value = best[c, x, y, n], storage.load(taps.read(src))
    best[c, x, y, n] = hl.strict_float(hl.select(old != old, old, hl.max(old, value)))
    dst[c, x, y, n] = storage.store(best[c, x, y, n])
    return Pipeline([src, *taps.inputs, *taps.schedule(dst, best, width)], {"dst": dst})


def copy(storage: Storage, width: int) -> Pipeline:
    """The one tap of each window."""
    src, columns, rows, dst = (
        storage.input(4, "src"),
        table("columns"),
        table("rows"),
        hl.Func("dst"),
    )
    dst[c, x, y, n] = src[c, within(columns[0, x], src, 1), within(rows[0, y], src, 2), n]
    return Pipeline([src, columns, rows, *tile_image(dst, width)], {"dst": dst})


def weighted_sum(storage: Storage, width: int) -> Pipeline:
    """The sum of the taps, each times the weights of its slots in the two tables."""
    src, taps = storage.input(4, "src"), Taps()
    across = hl.ImageParam(hl.Float(32), 2, "column_weights")
    down = hl.ImageParam(hl.Float(32), 2, "row_weights")
    total, dst = hl.Func("total"), hl.Func("dst")
    total[c, x, y, n] = hl.f32(0)
    weight = across[taps.slots.x, x] * down[taps.slots.y, y]
    total[c, x, y, n] += storage.load(taps.read(src)) * weight
    dst[c, x, y, n] = storage.store(total[c, x, y, n])
    sizes = taps.schedule(dst, total, width)
    return Pipeline([src, across, down, *taps.inputs, *sizes], {"dst": dst})


def first_maximum(storage: Storage, width: int) -> Pipeline:
    """The pixel that XLA's select-and-scatter picks in each window, or -1 if that is padding."""
    src, taps = storage.input(4, "src"), Taps(skip_padding=False)
    best, dst = hl.Func("best"), hl.Func("dst")
    value = hl.select(taps.present, storage.load(taps.read(src)), hl.f32(-math.inf))
    pixel = hl.select(taps.present, taps.y * src.dim(1).extent() + taps.x, -1)
    best[c, x, y, n] = (-1, hl.f32(math.nan))  # NaN gives way to any value
    chosen, old = best[c, x, y, n][0], best[c, x, y, n][1]
    keep = hl.strict_float(at_least(old, value))
    # Halide stores these two in order, so the one that reads the other must come first.
    best[c, x, y, n] = (
        hl.select(keep, chosen, pixel),
        hl.strict_float(hl.select(keep, old, value)),
    )
    dst[c, x, y, n] = best[c, x, y, n][0]
    return Pipeline([src, *taps.inputs, *taps.schedule(dst, best, width)], {"dst": dst})


def route(storage: Storage, width: int) -> Pipeline:
    """For each pixel, the sum of `src` over the windows that have chosen it."""
    src, taps = storage.input(4, "src"), Taps()
    chosen = hl.ImageParam(hl.Int(32), 4, "chosen")
    pixel = y * taps.inputs[0].dim(1).extent() + x
    total, dst = hl.Func("total"), hl.Func("dst")
    total[c, x, y, n] = hl.f32(0)
    total[c, x, y, n] += hl.select(taps.read(chosen) == pixel, storage.load(taps.read(src)), 0.0)
    dst[c, x, y, n] = storage.store(total[c, x, y, n])
    return Pipeline([src, chosen, *taps.inputs, *taps.schedule(dst, total, width)], {"dst": dst})
