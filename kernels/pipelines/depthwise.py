"""Depthwise convolution and its gradient to the weights, which are indexed `[c, column, row]`.

The window's rows always come from a table. The tiled pipelines have its columns compiled in.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce

import halide as hl

from ..halide.depthwise_tiles import CORRELATIONS, ROWS_AT_ONCE, TILES, WINDOWS, margin
from ..targets import Target
from . import Pipeline
from .epilogue import Epilogue
from .floats import tensors
from .sums import parallelize_channels
from .taps import Taps, block, c, n, table, within, x, y
from .tasks import Boxes, first, parallelize

lane, i, column, row = (hl.Var(name) for name in ("lane", "i", "column", "row"))

#: Up to this width, loop control and the epilogue cost about as much as the window's arithmetic.
_NARROW = 3


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    tiled = {
        f"{define.__name__}_{size}_{stride}_{tile}": partial(
            define, target.lanes, size, stride, tile
        )
        for define, windows in ((correlate, CORRELATIONS), (weight_sums, WINDOWS))
        for size, stride in windows
        for tile in TILES
    }
    general = {
        f"{define.__name__}_{width}": partial(define, width)
        for define in (correlate_any, weight_sums_any)
        for width in (4 * target.lanes, target.lanes, 1)
    }
    return tiled | general | {"total": partial(total, target), "copy": copy}


class _Flat:
    """An image as one run of memory, with its strides as parameters.

    Given coordinates, LLVM adds up every address of an unrolled tile from its terms, which takes
    more instructions than the arithmetic. It leaves alone a sum that has been clamped.
    """

    def __init__(self, name: str, buffer: hl.OutputImageParam, lanes: int) -> None:
        self.steps = [hl.Param(hl.Int(32), f"{name}_{axis}_step") for axis in ("x", "y", "n")]
        self._last = buffer.dim(0).set_min(0).extent() - lanes

    def run(self, count: int, channel: hl.Expr, *position: hl.Expr) -> list[hl.Expr]:
        """The offsets of the vectors at `[channel, x, y, n]` and in the next columns."""
        start = sum((at * step for at, step in zip(position, self.steps, strict=True)), channel)
        start = hl.clamp(start, 0, self._last - (count - 1) * self.steps[0])
        return [start + index * self.steps[0] for index in range(count)]


class _Strip:
    """The source columns under one tile. Only those at its two ends are tested for padding."""

    def __init__(self, lanes: int, size: int, stride: int, tile: int) -> None:
        (self._src,) = tensors(1, "src")
        self._flat = _Flat("src", self._src, lanes)
        self._low = hl.Param(hl.Int(32), "padding")
        self._columns = hl.Param(hl.Int(32), "src_columns")
        self.inputs = [self._src, *self._flat.steps, self._low, self._columns]
        self._stride, self._margin, self._length = stride, margin(size), (tile - 1) * stride + size

    def read(self, channel: hl.Expr, origin: hl.Expr, *rest: hl.Expr) -> list[hl.Expr]:
        """The vectors under the tile that starts at the result's column `origin`."""
        start, edge = origin * self._stride - self._low, self._margin
        inside = self._length - 2 * edge

        def guarded(at: hl.Expr) -> hl.Expr:
            value = self._src[self._flat.run(1, channel, at, *rest)[0] + lane]
            return hl.select(hl.u32(at) < hl.u32(self._columns), value, 0.0)

        return [
            *(guarded(start + index) for index in range(edge)),
            *(self._src[at + lane] for at in self._flat.run(inside, channel, start + edge, *rest)),
            *(guarded(start + edge + inside + index) for index in range(edge)),
        ]


def correlate(lanes: int, size: int, stride: int, tile: int) -> Pipeline:
    """Each source vector is loaded once for each row of the window, and feeds several sums."""
    strip, epilogue = _Strip(lanes, size, stride, tile), Epilogue(1)
    (weights,) = tensors(3, "weights")
    rows, places = table("rows"), table("row_places")
    columns, samples = hl.Param(hl.Int(32), "columns"), hl.Param(hl.Int(32), "samples")
    channels = weights.dim(0).extent()
    blocks, tiles = (channels + lanes - 1) // lanes, (columns + tile - 1) // tile
    boxes = Boxes(blocks=blocks, columns=tiles, rows=rows.dim(1).extent(), samples=samples)

    def position(*loops: hl.Expr) -> list[hl.Expr]:
        vector, piece, line, sample = boxes.indices(*loops)
        return [
            hl.max(first(vector, lanes, channels), 0),
            first(piece, tile, columns),
            within(line, rows, 1),
            sample,
        ]

    loops = block, x, y, n, hl.Var("task")
    channel, origin, line, sample = position(*loops)
    slot = hl.RDom([(0, size), (0, ROWS_AT_ONCE), (0, rows.dim(0).extent() // ROWS_AT_ONCE)])
    source_row, place = (each[slot.z * ROWS_AT_ONCE + slot.y, line] for each in (rows, places))
    slot.where(source_row >= 0)
    values = strip.read(channel, origin, source_row, sample)
    value = hl.mux(i, [hl.mux(slot.x, values[at * stride :][:size]) for at in range(tile)])
    weight = weights[channel + lane, slot.x, within(place, weights, 2)]
    sums, dst = hl.Func("sums"), hl.Func("dst")
    sums[(lane, i, *loops)] = hl.f32(0)
    sums[(lane, i, *loops)] += value * weight

    domain = hl.RDom([(0, extent) for extent in (lanes, tile, *boxes.extents)])
    r = [domain[axis] for axis in range(domain.dimensions())]
    at = position(*r[2:])
    dst[c] = hl.undef(hl.Float(32))
    written = _Flat("dst", dst.output_buffer(), lanes)
    added = _Flat("residual", epilogue.residual, lanes)
    residual = hl.mux(r[1], [epilogue.residual[each + r[0]] for each in added.run(tile, *at)])
    plain = hl.Param(hl.Bool(), "plain")
    result = hl.select(plain, sums[r], epilogue.apply(sums[r], at[0] + r[0], residual))
    dst[written.run(tile, *at)[0] + r[1] * written.steps[0] + r[0]] = result

    # Pieces that overlap store the same values.
    store = dst.update().allow_race_conditions().never_partition_all()
    store.vectorize(r[0]).unroll(r[1]).parallel(r[-1])
    sums.compute_at(dst, r[2]).vectorize(lane).unroll(i)
    sums.update().reorder(lane, i, slot.x, slot.y, slot.z).vectorize(lane).unroll(i).unroll(slot.x)
    if size <= _NARROW:
        sums.update().unroll(slot.y)
        store.specialize(plain)
    inputs = [*strip.inputs, weights, rows, places, columns, samples, plain, *epilogue.inputs]
    return Pipeline([*inputs, *written.steps, *added.steps, *boxes.sizes], {"dst": dst})


def correlate_any(width: int) -> Pipeline:
    """One column at a time, for any window."""
    (src,), (weights,) = tensors(4, "src"), tensors(3, "weights")
    taps, epilogue = Taps(), Epilogue(4)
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
    """`sums[lane, block, column, row, x, y]`: the weights' gradient from part `[x, y]` of a batch.

    The rows run over all samples. Each row of the window sweeps a whole row of the source, which
    the processor can prefetch, and a part's sums stay in the cache.
    """

    def __init__(self, lanes: int, tile: int) -> None:
        rows, (diff_dst,) = table("rows"), tensors(1, "diff_dst")
        flat = _Flat("diff_dst", diff_dst, lanes)
        names = "channels", "tiles", "tiles_per_part", "rows_per_part"
        channels, tiles, across, down = sizes = [hl.Param(hl.Int(32), name) for name in names]
        self.inputs = [rows, diff_dst, *flat.steps, *sizes]
        self.steps = hl.RDom([(0, across), (0, down)])
        at, line, lines = x * across + self.steps.x, y * down + self.steps.y, rows.dim(1).extent()
        self.channel, self.first = first(block, lanes, channels), at * tile
        self.source_row = rows[row, within(line, rows, 1)]
        self.steps.where((at < tiles) & (line < lines) & (self.source_row >= 0))
        self.given = [
            diff_dst[each + lane] for each in flat.run(tile, self.channel, self.first, line, 0)
        ]
        self._lanes = lanes

    def pipeline(
        self, term: hl.Expr, inputs: list[hl.ImageParam], size: int | None = None
    ) -> Pipeline:
        """With the window's width as `size`, its columns are unrolled and share their loads."""
        running, sums = hl.Func("running"), hl.Func("sums")
        at = lane, block, column, row, x, y
        running[at] = hl.f32(0)
        running[at] += term
        sums[at] = running[at]

        sums.bound(lane, 0, self._lanes).vectorize(lane)
        sizes = parallelize(sums, lane, column, row, blocks=block, across=x, down=y)
        running.compute_at(sums, x).reorder_storage(lane, column, block).vectorize(lane)
        inner = (column, block) if size else (block, column)
        update = running.update().reorder(lane, *inner, self.steps.x, row, self.steps.y)
        update.vectorize(lane).never_partition_all()
        if size:
            sums.bound(column, 0, size)
            update.unroll(column)
        return Pipeline([*inputs, *self.inputs, *sizes], {"sums": sums})


def weight_sums(lanes: int, size: int, stride: int, tile: int) -> Pipeline:
    strip, parts = _Strip(lanes, size, stride, tile), _Parts(lanes, tile)
    values = strip.read(parts.channel, parts.first, parts.source_row, 0)
    products = [map(operator.mul, parts.given, values[place::stride]) for place in range(size)]
    sums = [reduce(operator.add, each) for each in products]
    return parts.pipeline(hl.mux(column, sums), strip.inputs, size)


def weight_sums_any(width: int) -> Pipeline:
    (src,), columns, parts = tensors(3, "src"), table("columns"), _Parts(width, 1)
    source_column = columns[column, within(parts.first, columns, 1)]
    parts.steps.where(source_column >= 0)
    at = within(source_column, src, 1), within(parts.source_row, src, 2)
    return parts.pipeline(src[(parts.channel + lane, *at)] * parts.given[0], [src, columns])


def total(target: Target) -> Pipeline:
    """Adds up the parts of `sums[c, place, part]`, in float64."""
    (sums,) = tensors(3, "sums")
    part = hl.RDom([(0, sums.dim(2).extent())])
    running, out = hl.Func("running"), hl.Func("out")
    running[c, x] = hl.f64(0)
    running[c, x] += hl.f64(sums[c, x, part.x])
    out[c, x] = hl.f32(running[c, x])
    sizes = parallelize_channels(target, out, places=x)
    running.compute_at(out, x).update().reorder(c, part.x)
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
