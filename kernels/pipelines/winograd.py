"""A convolution as a matrix product for each point of a transformed tile."""

import operator
from collections.abc import Callable, Sequence
from functools import partial

import halide as hl

from ..halide.winograd_schemes import SCHEMES, UNROLL, Scheme, Variant, variants
from ..targets import Target
from . import Pipeline, gemm
from . import winograd_tiles as tiles
from .epilogue import Epilogue
from .floats import strictly
from .gemm import lane, row, vector
from .winograd_tiles import i, j
from .winograd_transforms import Line

c, group, chunk, strip, panel, band, task = map(
    hl.Var, ["c", "group", "chunk", "strip", "panel", "band", "task"]
)
_INNER, _OUTER = (lane, vector, row, strip, i, j), (panel, band, task)


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {
        **{f"filters_{each.name}": partial(filters, each, target.lanes) for each in SCHEMES},
        **{each.name: partial(convolve, each) for each in variants(target)},
    }


def _windows(scheme: Scheme) -> list[int]:
    return [rule.window for rule in scheme]


def _weight_transform(
    scheme: Scheme,
    weights: hl.ImageParam,
    pieces: tiles.Pieces,
    panel_number: hl.Expr,
    *outer: hl.Var,
) -> tiles.Transform:
    """The points of `weights[lane, vector, channel, x, y, z, panel]`, by `c` within a `group`."""

    def weight(x: hl.Expr, y: hl.Expr) -> hl.Expr:
        tap = map(gemm.within, pieces.tap(group, x, y), gemm.extents(weights)[3:])
        value = weights[(lane, vector, pieces.channel(group) + c, *tap, panel_number)]
        return pieces.if_new(value, group, c, x, y)

    return tiles.evaluated(scheme, _windows(scheme), weight, vector, c, group, *outer)


def filters(scheme: Scheme, lanes: int) -> Pipeline:
    """All the transformed weights, as `dst[lane, i, j, vector, c, group, panel]`."""
    weights = gemm.tensor("weights", 7)
    pieces = tiles.Pieces(weights.dim(2).extent(), lanes)
    dst = _weight_transform(scheme, weights, pieces, panel, panel).schedule(lanes)
    dst.fuse(group, panel, task).parallel(task)
    return Pipeline([weights, pieces.table], {"dst": dst})


class _Convolution:
    """`dst = epilogue(conv(src, weights))` on `[channel, x, y, z, n]`.

    A strip is `block.rows` tiles and a band is `strips` strips. A task transforms `bands` bands
    in turn, and multiplies each by `panels` panels of output channels. It sums over input
    channels in chunks of `groups` vectors, whose weights stay in cache while it transforms them.
    """

    def __init__(self, variant: Variant) -> None:
        self.scheme, self.block, self.place = variant
        self.tiling = tiles.Tiling(self.scheme, self.block.lanes)
        self.weights, self.dst = gemm.tensor("weights", 7), gemm.result(5)
        scalars = gemm.integers("strips bands panels groups")
        self.strips, self.bands, self.panels, self.groups = scalars
        self.inputs = [*self.tiling.inputs, self.weights, *scalars]
        self.depth, self.pieces = self.tiling.src.dim(0).extent(), self.tiling.pieces
        self.chunks = gemm.ceil_divide(self.pieces.groups, self.groups)
        self.split = gemm.Split(
            (self.tiling.count, self.bands * self.strips * self.block.rows),
            (self.weights.dim(6).extent(), self.panels),
        )
        self.panel = self.split.nearest(1, panel, task)

    def _tile(self, row: hl.Expr | int, strip: hl.Expr | int, band: hl.Expr) -> hl.Expr:
        """A tile's number within its task."""
        return (band * self.strips + strip) * self.block.rows + row

    def _source(self, channel: hl.Expr, tap: Line) -> hl.Expr:
        tile = self.split.item(0, self._tile(row, strip, band), task)
        return self.tiling.source(channel, tile, tap)

    def _patch(self, x: hl.Expr, y: hl.Expr) -> hl.Expr:
        return self._source(self.pieces.channel(group) + lane, self.pieces.tap(group, x, y))

    def _term(self, channel: hl.Expr, x: hl.Expr, y: hl.Expr, z: hl.Expr) -> hl.Expr:
        weight = self.weights[lane, vector, channel, x, y, z, self.panel]
        across, down = self.scheme
        value = self._source(channel, (i * across.stride + x, j * down.stride + y, z))
        return strictly(operator.mul, value, weight)  # padding times NaN is NaN

    def _steps(self) -> tuple[list[hl.RVar], hl.Expr, hl.Expr]:
        """The loops over a chunk, with the channel and the group that they are at."""
        nest, steps = gemm.loops(UNROLL, self.block.lanes // UNROLL, self.groups)
        first = self.split.item(0, 0, task) // self.block.rows
        nest.where(self.tiling.needs_point(first + band * self.strips + strip))
        return steps, steps[1] * UNROLL + steps[0], chunk * self.groups + steps[2]

    def _turns(self, point: hl.Expr | int, steps: Sequence[hl.RVar]) -> hl.Expr:
        """How many turns of the middle loop come before the present group of a point."""
        groups = (point * self.strips + strip) * self.groups + steps[2]
        return groups * (self.block.lanes // UNROLL)

    def _from_memory(self, points: hl.Func) -> hl.Func:
        """The sums, as one chunk of what `filters` wrote. It prefetches the next band."""
        block, (across, down) = self.block, self.scheme
        ready = gemm.tensor("filters", 7)
        for axis, stride in enumerate((block.lanes, block.columns, block.columns * block.lanes), 3):
            ready.dim(axis).set_stride(stride)
        images, filters = gemm.Lookahead("src", "dst", "residual"), gemm.Lookahead("filters")
        self.inputs += [ready, *images.inputs, *filters.inputs]
        steps, this_c, this_group = self._steps()
        following = self.split.item(0, self._tile(0, 0, band + 1), task)
        point = (panel * down.points + j) * across.points + i
        x, y = hl.min(i, across.filters - 1), hl.min(j, down.filters - 1)
        dot = gemm.product(
            block,
            points[this_c, i, j, this_group, row, strip, band, task],
            ready[lane, x, y, vector, this_c, this_group, self.panel],
            steps,
            (strip, i, j, chunk, *_OUTER),
            images.reads(following, self._turns(point, steps), steps[1], block.lanes // UNROLL),
            filters.reads(
                (self.panel * down.filters + y) * across.filters + x,
                self._turns(0, steps) * UNROLL,
                this_c,
                block.lanes,
                steps[0],
            ),
        )
        sums = hl.Func("sums")
        sums[_INNER + _OUTER] = dot[(*_INNER, 0, *_OUTER)]

        sums.vectorize(lane).unroll(vector).unroll(row)
        dot.compute_at(sums, strip).update().unroll(steps[0])
        return sums

    def _over_chunks(self, part: Callable[[hl.RVar], hl.Expr]) -> tuple[hl.Func, hl.RVar]:
        sums, (_, (each,)) = hl.Func("sums"), gemm.loops(self.chunks)
        sums[_INNER + _OUTER] = hl.undef(hl.Float(32))
        sums[_INNER + _OUTER] = gemm.accumulate(sums[_INNER + _OUTER], part(each), each)
        sums.update().vectorize(lane).unroll(vector).unroll(row)
        return sums, each

    def _next_chunk(self) -> hl.Expr:
        """As a row of the weights in panels."""
        return self.panel * self.depth + (chunk + 1) * self.groups * self.block.lanes

    def _from_cache(self, points: hl.Func) -> hl.Func:
        """The sums, transforming each chunk of weights once for the band."""
        lanes, ahead = self.block.lanes, gemm.Lookahead("weights")
        self.inputs += ahead.inputs
        filters = _weight_transform(self.scheme, self.weights, self.pieces, self.panel, panel, task)
        steps, this_c, this_group = self._steps()
        done = self._turns(j * self.scheme.across.points + i, steps)
        dot = gemm.product(
            self.block,
            points[this_c, i, j, this_group, row, strip, band, task],
            filters.out[lane, i, j, vector, this_c, this_group, panel, task],
            steps,
            (strip, i, j, chunk, *_OUTER),
            ahead.reads(self._next_chunk(), done, steps[1], lanes // UNROLL),
        )
        sums, each = self._over_chunks(lambda each: dot[(*_INNER, each, *_OUTER)])

        sums.update().reorder(*_INNER, each)
        dot.compute_at(sums, strip).update().unroll(steps[0])
        cached = filters.schedule(lanes).compute_at(sums, each)
        cached.reorder_storage(lane, vector, c, group, i, j).bound_storage(c, lanes + 1)
        return sums

    def _from_registers(self, points: hl.Func) -> hl.Func:
        """The sums, transforming weights for each strip. A block's vectors are a line of points.

        The window is one piece, chunks divide its channels exactly, and their taps lie together.
        """
        lanes, window, count = self.block.lanes, self.scheme.across.window, self.scheme.down.points
        ahead = gemm.Lookahead("weights", "later")
        self.inputs += ahead.inputs
        for axis, stride in ((2, window * window), (3, 1), (4, window)):
            self.weights.dim(axis).set_stride(stride * lanes)
        _, steps = gemm.loops(lanes, self.groups)
        this_group = chunk * self.groups + steps[1]
        channel = gemm.within(this_group * lanes, self.depth - lanes + 1) + steps[0]
        filters = tiles.evaluated(
            self.scheme,
            _windows(self.scheme),
            lambda x, y: self.weights[lane, 0, c, x, y, 0, panel],
            c,
            panel,
        )
        done = ((i * self.strips + strip) * self.groups + steps[1]) * lanes
        dot = gemm.product(
            self.block._replace(vectors=count),
            points[steps[0], i, vector, this_group, row, strip, band, task],
            filters.out[lane, i, vector, channel, self.panel],
            steps,
            (strip, i, chunk, *_OUTER),
            ahead.reads(self._next_chunk(), done, steps[0], lanes),
        )
        sums, each = self._over_chunks(lambda each: dot[(lane, j, row, strip, i, each, *_OUTER)])

        sums.update().reorder(lane, vector, row, j, strip, i, each).unroll(i).unroll(j)
        dot.compute_at(sums, strip)
        return sums

    def pipeline(self) -> Pipeline:
        scheme, block, dst, split = self.scheme, self.block, self.dst, self.split
        lanes, sizes, out = block.lanes, [rule.tile for rule in scheme], dst.output_buffer()
        epilogue = Epilogue(5)
        spread = tiles.spread(scheme, self._patch, group, row, strip, band, task)
        ways = {"memory": self._from_memory, "cache": self._from_cache}
        sums = ways.get(self.place, self._from_registers)(spread.out)
        results = tiles.interpolated(
            scheme,
            sizes,
            lambda x, y: sums[(lane, vector, row, strip, x, y, *_OUTER)],
            *(vector, row, strip, *_OUTER),
        )
        work = self.strips, self.panels, self.bands, split.tasks
        nest, r = gemm.loops(lanes, *sizes, block.vectors, block.rows, *work)
        r_lane, r_x, r_y, r_vector, r_row, r_strip, r_panel, r_band, r_task = r
        level, terms = hl.LoopLevel(dst, r_vector), gemm.extents(self.weights)[2:6]
        safe = tiles.redo_unless_finite(
            results.schedule(lanes), sizes, lanes, terms, self._term, level
        )
        split.take(nest, 0, self._tile(0, 0, r_band), r_task)
        index = split.take(nest, 1, r_panel, r_task) * block.vectors + r_vector
        tile = split.take(nest, 0, self._tile(r_row, r_strip, r_band), r_task)
        # A tile is stored backwards: what a short one lacks lands on its edge and is overwritten.
        dx, dy = sizes[0] - 1 - r_x, sizes[1] - 1 - r_y
        channel = gemm.first_channel(index, lanes, out.dim(0).extent()) + r_lane
        to = (channel, *self.tiling.result(out, tile, dx, dy))
        dst[to] = epilogue(safe[(r_lane, dx, dy, *r[3:])], *to)

        stage = dst.update().allow_race_conditions().parallel(r_task)
        stage.vectorize(r_lane).unroll(r_x).unroll(r_y)
        points = spread.schedule(lanes).compute_at(dst, r_band).bound(row, 0, block.rows)
        if self.place == "registers":
            points.reorder_storage(lane, row, j, group, i, strip)
        else:
            points.reorder_storage(lane, row, group, i, j, strip)
        points.bound_storage(group, gemm.odd(self.chunks * self.groups))
        sums.compute_at(dst, r_panel).reorder_storage(lane, vector, row, i, j, strip)
        sums.bound(vector, 0, block.vectors).bound(row, 0, block.rows)
        sums.bound(i, 0, scheme.across.points).bound(j, 0, scheme.down.points)
        return Pipeline([*self.inputs, *epilogue.inputs], {"dst": dst})


def convolve(variant: Variant) -> Pipeline:
    return _Convolution(variant).pipeline()
