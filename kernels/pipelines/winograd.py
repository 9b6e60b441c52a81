"""A 3x3 convolution as 36 matrix products, one for each point of a transformed tile."""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..halide.blocks import Block, blocks
from ..targets import Target
from . import Pipeline, gemm
from . import winograd_tiles as tiles
from .epilogue import Epilogue
from .gemm import lane, row, vector
from .winograd_tiles import POINTS, TILE, WINDOW, i, j

c, group, strip, chunk, panel, task = map(hl.Var, ["c", "group", "strip", "chunk", "panel", "task"])


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    found: dict[str, Callable[[], Pipeline]] = {"filters": partial(filters, target.lanes)}
    for use, fused in (("winograd", False), ("winograd_fused", True)):
        found |= {f"{use}_{b.name}": partial(convolve, b, fused) for b in blocks(target, use)}
    return found


def _weight_transform(
    weights: hl.ImageParam, lanes: int, panel_number: hl.Expr, *outer: hl.Var
) -> tiles.Transform:
    """The points of `weights[lane, vector, c, x, y, panel]`, with c as `group * lanes + c`."""
    channel = gemm.first_channel(group, lanes, weights.dim(2).extent()) + c
    is_new = hl.select(channel >= group * lanes, -1, 0)  # the last group repeats some channels
    return tiles.Transform(
        "filters",
        tiles.evaluate,
        WINDOW,
        lambda x, y: gemm.mask(weights[lane, vector, channel, x, y, panel_number], is_new),
        (vector, c, group, *outer),
    )


def filters(lanes: int) -> Pipeline:
    """All the transformed weights, as `dst[lane, i, j, vector, c, group, panel]`."""
    weights = gemm.tensor("weights", 6)
    dst = _weight_transform(weights, lanes, panel, panel).schedule(lanes)
    dst.fuse(group, panel, task).parallel(task)
    return Pipeline([weights], {"dst": dst})


def convolve(block: Block, fused: bool) -> Pipeline:
    """`dst = epilogue(conv(src, weights))` on `[channel, x, y, n]`.

    A task transforms `strips` strips of `block.rows` tiles, then takes `panels` panels of output
    channels in turn. If `fused` it transforms their weights too, in chunks of `groups` vectors
    of input channels that stay in cache. If not, it reads the result of `filters`.
    """
    lanes = block.lanes
    src, weights, epilogue = gemm.tensor("src", 4), gemm.tensor("weights", 6), Epilogue(4)
    scalars = left, top, strips, panels, groups = gemm.integers("left top strips panels groups")
    inputs = [src, weights, *scalars, *epilogue.inputs]
    dst = gemm.result(4)
    out = dst.output_buffer()
    tiling, depth, all_panels = tiles.Tiling(out), src.dim(0).extent(), weights.dim(5).extent()
    split = gemm.Split((tiling.count, strips * block.rows), (all_panels, panels))

    def source(channel: hl.Expr, x: hl.Expr, y: hl.Expr) -> hl.Expr:
        pixel = tiling.pixel(split.item(0, strip * block.rows + row, task), x - left, y - top)
        return tiles.padded(src, channel, pixel)

    def patch(x: hl.Expr, y: hl.Expr) -> hl.Expr:
        return source(gemm.first_channel(group, lanes, depth) + lane, x, y)

    this_panel = split.nearest(1, panel, task)
    spread = tiles.Transform("points", tiles.spread, POINTS, patch, (group, row, strip, task))
    _, steps = gemm.loops(lanes, groups)
    this_group = chunk * groups + steps[1]
    if fused:
        transform = _weight_transform(weights, lanes, this_panel, panel, task)
        right = transform.out[lane, i, j, vector, steps[0], this_group, panel, task]
    else:
        inputs.append(ready := gemm.tensor("filters", 7))
        ready.dim(3).set_stride(lanes).dim(4).set_stride(block.columns)
        ready.dim(5).set_stride(block.columns * lanes)
        right = ready[lane, i, j, vector, steps[0], this_group, this_panel]
    left_operand = spread.out[steps[0], i, j, this_group, row, strip, task]
    dot = gemm.product(block, left_operand, right, steps, (strip, i, j, chunk, panel, task))
    sums = hl.Func("sums")
    at = (lane, vector, row, strip, i, j, panel, task)
    if fused:
        _, (part,) = gemm.loops(gemm.ceil_divide(depth, groups * lanes))
        sums[at] = hl.undef(hl.Float(32))
        sums[at] = gemm.accumulate(sums[at], dot[(*at[:6], part, panel, task)], part)
    else:
        sums[at] = dot[(*at[:6], 0, panel, task)]
    results = tiles.Transform(
        "results",
        partial(tiles.interpolate, count=TILE),
        POINTS,
        lambda x, y: sums[lane, vector, row, strip, x, y, panel, task],
        (vector, row, strip, panel, task),
    )

    nest, r = gemm.loops(lanes, TILE, TILE, block.vectors, block.rows, strips, panels, split.tasks)
    r_lane, r_x, r_y, r_vector, r_row, r_strip, r_panel, r_task = r
    safe = tiles.redo_unless_finite(
        results.schedule(lanes),
        TILE,
        lanes,
        (depth, WINDOW, WINDOW),
        lambda c, x, y: source(c, i + x, j + y) * weights[lane, vector, c, x, y, this_panel],
        hl.LoopLevel(dst, r_vector),
    )
    tile = split.take(nest, 0, r_strip * block.rows + r_row, r_task)
    # A tile is stored backwards: what overhangs the image lands on its edge, and is overwritten.
    dx, dy = TILE - 1 - r_x, TILE - 1 - r_y
    index = split.take(nest, 1, r_panel, r_task) * block.vectors + r_vector
    to = (
        gemm.first_channel(index, lanes, out.dim(0).extent()) + r_lane,
        *tiles.clamped(out, tiling.pixel(tile, dx, dy)),
    )
    dst[to] = epilogue(safe[(r_lane, dx, dy, *r[3:])], *to)

    dst.update().allow_race_conditions().vectorize(r_lane).unroll(r_x).unroll(r_y).parallel(r_task)
    points = spread.schedule(lanes).compute_at(dst, r_task)
    points.bound_storage(group, gemm.odd(gemm.ceil_divide(depth, groups * lanes) * groups))
    points.reorder_storage(lane, row, group, i, j, strip).bound(row, 0, block.rows)
    sums.compute_at(dst, r_panel)
    sums.reorder_storage(lane, vector, i, j, row, strip)
    sums.bound(vector, 0, block.vectors).bound(row, 0, block.rows)
    stage = sums.update().reorder(*at[:6], part) if fused else sums
    stage.vectorize(lane).unroll(vector).unroll(row)
    dot.compute_at(sums, strip)
    dot.update().unroll(steps[0], 4)
    if fused:
        cached = transform.schedule(lanes).compute_at(sums, part)
        cached.reorder_storage(lane, vector, c, group, i, j).bound_storage(c, lanes + 1)
    return Pipeline(inputs, {"dst": dst})
