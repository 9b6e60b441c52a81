"""Depthwise convolution and its gradient to the weights, which are indexed `[c, column, row]`.

The window's rows always come from a table. The tiled pipelines have its columns compiled in, and
see the result as `[c, i, x, y, n]`: column `i` of tile `x`.
"""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..halide.depthwise_tiles import CORRELATIONS, TILES, WINDOWS, margin
from ..targets import Target
from . import Pipeline
from .epilogue import Epilogue
from .floats import tensors
from .sums import parallelize_channels
from .taps import Taps, block, c, n, table, tile_image, within, x, y

i, column, row = hl.Var("i"), hl.Var("column"), hl.Var("row")


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    tiled = {
        f"{define.__name__}_{size}_{stride}_{tile}": partial(define, target, size, stride, tile)
        for define, windows in ((correlate, CORRELATIONS), (weight_sums, WINDOWS))
        for size, stride in windows
        for tile in TILES
    }
    general = {f"correlate_any_{w}": partial(correlate_any, w) for w in (target.lanes, 1)}
    rest = {each.__name__: partial(each, target) for each in (weight_sums_any, total)}
    return tiled | general | rest | {"copy": copy}


class _Strip:
    """The source columns under one tile. Only those at its two ends are tested for padding."""

    def __init__(self, size: int, stride: int, tile: int) -> None:
        (self.src,), self.first = tensors(4, "src"), hl.Param(hl.Int(32), "first_column")
        self.inputs = [self.src, self.first]
        self._step = stride * tile
        self._inside = range(margin(size), (tile - 1) * stride + size - margin(size))

    def read(self, offset: int, tile: hl.Expr, source_row: hl.Expr, sample: hl.Expr) -> hl.Expr:
        at, rest = (
            self.first + tile * self._step + offset,
            (within(source_row, self.src, 2), sample),
        )
        if offset in self._inside:
            return self.src[(c, at, *rest)]
        clamped = within(at, self.src, 1)
        return hl.select(at == clamped, self.src[(c, clamped, *rest)], 0.0)


def correlate(target: Target, size: int, stride: int, tile: int) -> Pipeline:
    """Each source vector is loaded once for each row of the window, and feeds several sums."""
    strip, (weights,), epilogue = _Strip(size, stride, tile), tensors(3, "weights"), Epilogue(5)
    rows, places = table("rows"), table("row_places")
    slot = hl.RDom([(0, size), (0, rows.dim(0).extent())])
    source_row = rows[slot.y, y]
    slot.where(source_row >= 0)
    values = [
        hl.mux(slot.x, [strip.read(at * stride + j, x, source_row, n) for j in range(size)])
        for at in range(tile)
    ]
    sums, dst = hl.Func("sums"), hl.Func("dst")
    sums[c, i, x, y, n] = hl.f32(0)
    weight = weights[c, slot.x, within(places[slot.y, y], weights, 2)]
    sums[c, i, x, y, n] += hl.mux(i, values) * weight
    dst[c, i, x, y, n] = epilogue(sums[c, i, x, y, n], c, i, x, y, n)

    dst.bound(i, 0, tile).unroll(i)
    sizes = tile_image(dst, target.lanes, i)
    sums.compute_at(dst, block).bound_extent(c, target.lanes).vectorize(c).unroll(i)
    sums.update().reorder(c, i, slot.x, slot.y).vectorize(c).unroll(i).unroll(slot.x)
    return Pipeline([*strip.inputs, weights, rows, places, *epilogue.inputs, *sizes], {"dst": dst})


def correlate_any(width: int) -> Pipeline:
    """One column at a time, for any window."""
    (src,), (weights,), taps, epilogue = (
        tensors(4, "src"),
        tensors(3, "weights"),
        Taps(),
        Epilogue(4),
    )
    across, down = table("column_places"), table("row_places")
    place = within(across[taps.slots.x, x], weights, 1), within(down[taps.slots.y, y], weights, 2)
    sums, dst = hl.Func("sums"), hl.Func("dst")
    sums[c, x, y, n] = hl.f32(0)
    sums[c, x, y, n] += taps.read(src) * weights[(c, *place)]
    dst[c, x, y, n] = epilogue(sums[c, x, y, n], c, x, y, n)
    sizes = taps.schedule(dst, sums, width)
    inputs = [src, weights, across, down, *taps.inputs, *epilogue.inputs, *sizes]
    return Pipeline(inputs, {"dst": dst})


class _Parts:
    """`sums[c, column, row, x, y]`: the gradient to the weights from the part `[x, y]` of a batch.

    The rows run over all samples. Memory is read in order, and a part's sums stay in the cache.
    """

    def __init__(self, tiles: hl.Expr) -> None:
        rows = table("rows")
        across, down = (hl.Param(hl.Int(32), f"{name}_per_part") for name in ("tiles", "rows"))
        self.inputs = [rows, across, down]
        self.steps = hl.RDom([(0, across), (0, down)])
        tile, at, length = x * across + self.steps.x, y * down + self.steps.y, rows.dim(1).extent()
        self.tile, self.row = hl.clamp(tile, 0, tiles - 1), hl.clamp(at, 0, length - 1)
        self.source_row = rows[row, self.row]
        self.steps.where((tile < tiles) & (at < length) & (self.source_row >= 0))

    def pipeline(
        self, target: Target, term: hl.Expr, inputs: list[hl.ImageParam], size: int | None = None
    ) -> Pipeline:
        """With the window's width as `size`, its columns are unrolled and share their loads."""
        running, sums = hl.Func("running"), hl.Func("sums")
        running[c, column, row, x, y] = hl.f32(0)
        running[c, column, row, x, y] += term
        sums[c, column, row, x, y] = running[c, column, row, x, y]

        sizes = parallelize_channels(target, sums, column, row, across=x, down=y)
        running.compute_at(sums, x).align_storage(c, target.lanes)
        running.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
        update = running.update().split(c, block, c, target.lanes, hl.TailStrategy.GuardWithIf)
        inner = (column, block) if size else (block, column)
        update.reorder(c, *inner, row, self.steps.x, self.steps.y).vectorize(c)
        update.never_partition([row, self.steps.x, self.steps.y])
        if size:
            sums.bound(column, 0, size)
            update.unroll(column)
        return Pipeline([*inputs, *self.inputs, *sizes], {"sums": sums})


def weight_sums(target: Target, size: int, stride: int, tile: int) -> Pipeline:
    strip, (diff_dst,) = _Strip(size, stride, tile), tensors(4, "diff_dst")
    parts = _Parts(diff_dst.dim(2).extent())

    def term(at: int, place: int) -> hl.Expr:
        value = strip.read(at * stride + place, parts.tile, parts.source_row, 0)
        return value * diff_dst[c, at, parts.tile, parts.row]

    sums = [sum((term(at, j) for at in range(1, tile)), term(0, j)) for j in range(size)]
    return parts.pipeline(target, hl.mux(column, sums), [*strip.inputs, diff_dst], size)


def weight_sums_any(target: Target) -> Pipeline:
    (src, diff_dst), columns = tensors(4, "src", "diff_dst"), table("columns")
    parts = _Parts(diff_dst.dim(2).extent())
    source_column = columns[column, parts.tile]
    parts.steps.where(source_column >= 0)
    value = src[c, within(source_column, src, 1), within(parts.source_row, src, 2), 0]
    term = value * diff_dst[c, 0, parts.tile, parts.row]
    return parts.pipeline(target, term, [src, diff_dst, columns])


def total(target: Target) -> Pipeline:
    """Adds up the parts of `sums[element, part]`, in float64."""
    (sums,) = tensors(2, "sums")
    part = hl.RDom([(0, sums.dim(1).extent())])
    running, out = hl.Func("running"), hl.Func("out")
    running[c] = hl.f64(0)
    running[c] += hl.f64(sums[c, part.x])
    out[c] = hl.f32(running[c])
    sizes = parallelize_channels(target, out)
    running.compute_at(out, block)
    for stage in (running, running.update()):
        stage.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    return Pipeline([sums, *sizes], {"out": out})


def copy() -> Pipeline:
    """Moves weights between any two layouts."""
    (src,), dst = tensors(4, "src"), hl.Func("dst")
    dst[c, x, y, n] = src[c, x, y, n]
    for buffer in (src, dst.output_buffer()):
        buffer.dim(0).set_stride(hl.Expr())
    return Pipeline([src], {"dst": dst})
