"""The gradient to the weights as a matrix product for each point, summing over tiles."""

import operator
from collections.abc import Callable
from functools import partial

import halide as hl

from ..halide.blocks import SCHEMES, SMALL, UNROLL, Block, Scheme, blocks
from ..targets import Target
from . import Pipeline, gemm
from . import winograd_tiles as tiles
from .floats import strictly
from .gemm import lane, row, vector
from .winograd_tiles import i, j
from .winograd_transforms import transforms

t, strip, group, panel, chunk, task = map(hl.Var, ["t", "strip", "group", "panel", "chunk", "task"])


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {
        f"sum_{scheme.name}_{block.name}": partial(gradient, scheme, block)
        for scheme in SCHEMES
        if scheme != SMALL
        for block in blocks(target, "winograd_gradient")
    }


def gradient(scheme: Scheme, block: Block) -> Pipeline:
    """`dst[lane, vector, c, x, y, panel, part]`: what each part of the tiles contributes.

    A part is `chunks` chunks of `turns * UNROLL` tiles. A task takes one part, `groups` vectors of
    input channels and `panels` panels of output channels. Each chunk is transformed back before
    it is added, so the running sums take no more room than the weights.
    """
    lanes, strips = block.lanes, block.lanes // block.rows
    src, diff = gemm.tensor("src", 4), gemm.tensor("diff", 4)
    scalars = gemm.integers("left top turns chunks groups panels")
    left, top, turns, chunks, groups, panels = scalars
    chunk_size = turns * UNROLL
    dst = gemm.result(7)
    _, _, all_rows, _, _, all_panels, parts = gemm.extents(dst.output_buffer())
    (size, window, stride), along = scheme, transforms(scheme)
    tiling = tiles.Tiling(diff, size)
    split = gemm.Split((all_rows // lanes, groups), (all_panels, panels), (parts, 1))

    start = (split.item(2, 0, task) * chunks + chunk) * chunk_size

    def source(offset: hl.Expr, tile: hl.Expr, x: hl.Expr, y: hl.Expr) -> hl.Expr:
        first = gemm.first_channel(split.item(0, group, task), lanes, src.dim(0).extent())
        return tiles.padded(
            src, first + offset, tiling.pixel(start + tile, x - left, y - top, stride)
        )

    def cotangent(tile: hl.Expr, x: hl.Expr, y: hl.Expr) -> hl.Expr:
        index = split.item(1, panel, task) * block.vectors + vector
        first = gemm.first_channel(index, lanes, diff.dim(0).extent())
        return tiles.padded(diff, first + lane, tiling.pixel(start + tile, x, y))

    def term(x: hl.Expr, y: hl.Expr, tile: hl.Expr) -> hl.Expr:
        factors = (
            source(strip * block.rows + row, tile, x * stride + i, y * stride + j),
            cotangent(tile, x, y),
        )
        value = strictly(operator.mul, *factors)  # padding times NaN is NaN
        return tiles.masked(value, diff, tiling.pixel(start + tile, x, y))

    spread = tiles.Transform(
        "points", along.spread, scheme.points, partial(source, lane, t), (group, t, chunk, task)
    )
    evaluated = tiles.Transform(
        "cotangents", along.evaluate, size, partial(cotangent, t), (vector, t, panel, chunk, task)
    )
    _, steps = gemm.loops(UNROLL, turns)
    step = steps[1] * UNROLL + steps[0]
    ahead = gemm.Lookahead("src", "diff")
    point = ((panel * groups + group) * scheme.points + j) * scheme.points + i
    outer = (group, panel, chunk, task)
    dot = gemm.product(
        block,
        spread.out[strip * block.rows + row, i, j, group, step, chunk, task],
        evaluated.out[lane, i, j, vector, step, panel, chunk, task],
        steps,
        (strip, i, j, *outer),
        ahead.reads(start + chunk_size, (point * strips + strip) * turns, steps[1], turns),
    )
    sums = hl.Func("sums")
    at = (lane, vector, row, strip, i, j, *outer)
    sums[at] = dot[at]
    results = tiles.Transform(
        "results",
        partial(along.interpolate, count=window),
        scheme.points,
        lambda x, y: sums[(lane, vector, row, strip, x, y, *outer)],
        (vector, row, strip, *outer),
    )
    nest, r = gemm.loops(
        lanes,
        window,
        window,
        block.vectors,
        block.rows,
        strips,
        groups,
        panels,
        chunks,
        split.tasks,
    )
    r_lane, r_x, r_y, r_vector, r_row, r_strip, r_group, r_panel, r_chunk, r_task = r
    level = hl.LoopLevel(dst, r_vector)
    safe = tiles.redo_unless_finite(
        results.schedule(lanes), window, lanes, (size, size, chunk_size), term, level
    )
    c = split.take(nest, 0, r_group, r_task) * lanes + r_strip * block.rows + r_row
    where = split.take(nest, 1, r_panel, r_task), split.take(nest, 2, 0, r_task)
    to = (r_lane, r_vector, c, r_x, r_y, *where)
    dst[to] = gemm.accumulate(dst[to], safe[tuple(r)], r_chunk)

    dst.update().allow_race_conditions().vectorize(r_lane).unroll(r_x).unroll(r_y).parallel(r_task)
    spread.schedule(lanes).compute_at(dst, r_chunk).reorder_storage(lane, t, i, j, group)
    evaluated.schedule(lanes).compute_at(dst, r_panel).reorder_storage(lane, vector, t, i, j)
    for points in (spread.out, evaluated.out):
        points.bound_storage(t, gemm.odd(chunk_size))
    sums.compute_at(dst, r_group).reorder_storage(lane, vector, i, j, row, strip)
    sums.bound(vector, 0, block.vectors).bound(row, 0, block.rows).bound(strip, 0, strips)
    sums.vectorize(lane).unroll(vector).unroll(row)
    dot.compute_at(sums, strip).update().unroll(steps[0])
    return Pipeline([src, diff, *scalars, *ahead.inputs], {"dst": dst})
