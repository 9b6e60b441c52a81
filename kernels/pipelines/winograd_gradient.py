"""The gradient to the weights as a matrix product for each point, summing over tiles."""

import operator
from collections.abc import Callable
from functools import partial

import halide as hl

from ..halide.blocks import Block, blocks
from ..halide.winograd_schemes import GRADIENT_SCHEMES, UNROLL, Scheme
from ..targets import Target
from . import Pipeline, gemm
from . import winograd_tiles as tiles
from .floats import strictly
from .gemm import lane, row, vector
from .winograd_tiles import i, j

t, strip, group, panel, chunk, task = map(hl.Var, ["t", "strip", "group", "panel", "chunk", "task"])


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {
        f"sum_{scheme.name}_{block.name}": partial(gradient, scheme, block)
        for scheme in GRADIENT_SCHEMES
        for block in blocks(target, "winograd_gradient")
    }


def gradient(scheme: Scheme, block: Block) -> Pipeline:
    """`dst[lane, vector, c, x, y, piece, panel, part]`: what each part of the tiles contributes.

    A part is `chunks` chunks of `turns * UNROLL` tiles. A task takes one part, `groups` vectors of
    input channels and `panels` panels of output channels. Each chunk is transformed back before
    it is added, so the running sums take no more room than the weights.
    """
    lanes, strips = block.lanes, block.lanes // block.rows
    tiling, diff, dst = tiles.Tiling(scheme, lanes), gemm.tensor("diff", 5), gemm.result(8)
    scalars = turns, chunks, groups, panels = gemm.integers("turns chunks groups panels")
    chunk_size, pieces, (across, down) = turns * UNROLL, tiling.pieces, scheme
    sizes, windows = (across.tile, down.tile), (across.window, down.window)
    _, _, all_rows, _, _, _, all_panels, parts = gemm.extents(dst.output_buffer())
    split = gemm.Split((pieces.groups, groups), (all_panels, panels), (parts, 1))

    first_turn = (split.item(2, 0, task) * chunks + chunk) * turns
    start = first_turn * UNROLL

    def source(offset: hl.Expr, tile: hl.Expr, x: hl.Expr, y: hl.Expr) -> hl.Expr:
        index = split.item(0, group, task)
        return tiling.source(pieces.channel(index) + offset, start + tile, pieces.tap(index, x, y))

    def cotangent(tile: hl.Expr, x: hl.Expr, y: hl.Expr) -> hl.Expr:
        index = split.item(1, panel, task) * block.vectors + vector
        first = gemm.first_channel(index, lanes, diff.dim(0).extent())
        value = diff[(first + lane, *tiling.result(diff, start + tile, x, y))]
        return tiling.if_result(value, start + tile, x, y)

    def term(x: hl.Expr, y: hl.Expr, tile: hl.Expr) -> hl.Expr:
        factors = (
            source(strip * block.rows + row, tile, x * across.stride + i, y * down.stride + j),
            cotangent(tile, x, y),
        )
        value = strictly(operator.mul, *factors)  # padding times NaN is NaN
        return tiling.if_result(value, start + tile, x, y)

    spread = tiles.spread(scheme, partial(source, lane, t), group, t, chunk, task)
    evaluated = tiles.evaluated(scheme, sizes, partial(cotangent, t), vector, t, panel, chunk, task)
    nest, steps = gemm.loops(UNROLL, turns)
    nest.where(tiling.needs_point(first_turn + steps[1]))
    step = steps[1] * UNROLL + steps[0]
    ahead = gemm.Lookahead("src", "diff")
    # While a group and a panel are multiplied, each turn fetches a vector of their results.
    unwritten, now = gemm.Lookahead("dst"), j * across.points + i
    piece, number = pieces.split(split.item(0, group, task))
    tap = now % across.window, now // across.window % down.window, piece
    target = [now // scheme.taps % block.vectors, number * lanes + strip * block.rows, *tap]
    target += [split.item(1, panel, task), split.item(2, 0, task)]
    offset = sum(at * dst.output_buffer().dim(axis).stride() for axis, at in enumerate(target, 1))
    point = ((panel * groups + group) * down.points + j) * across.points + i
    outer = (group, panel, chunk, task)
    dot = gemm.product(
        block,
        spread.out[strip * block.rows + row, i, j, group, step, chunk, task],
        evaluated.out[lane, i, j, vector, step, panel, chunk, task],
        steps,
        (strip, i, j, *outer),
        ahead.reads(start + chunk_size, (point * strips + strip) * turns, steps[1], turns),
        unwritten.reads(offset, 0, steps[1], turns),
    )
    sums = hl.Func("sums")
    at = (lane, vector, row, strip, i, j, *outer)
    sums[at] = dot[at]
    results = tiles.interpolated(
        scheme,
        windows,
        lambda x, y: sums[(lane, vector, row, strip, x, y, *outer)],
        *(vector, row, strip, *outer),
    )
    nest, r = gemm.loops(
        lanes,
        *windows,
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
        results.schedule(lanes), windows, lanes, (*sizes, chunk_size), term, level
    )
    piece, number = pieces.split(split.take(nest, 0, r_group, r_task))
    c = gemm.within(number * lanes + r_strip * block.rows + r_row, all_rows)
    where = split.take(nest, 1, r_panel, r_task), split.take(nest, 2, 0, r_task)
    to = (r_lane, r_vector, c, r_x, r_y, piece, *where)
    dst[to] = gemm.accumulate(dst[to], safe[tuple(r)], r_chunk)

    dst.update().allow_race_conditions().vectorize(r_lane).unroll(r_x).unroll(r_y).parallel(r_task)
    spread.schedule(lanes).compute_at(dst, r_chunk).reorder_storage(lane, t, i, j, group)
    evaluated.schedule(lanes).compute_at(dst, r_panel).reorder_storage(lane, vector, t, i, j)
    for points in (spread.out, evaluated.out):
        points.bound_storage(t, gemm.odd(chunk_size))
    sums.compute_at(dst, r_group).reorder_storage(lane, vector, row, strip, i, j)
    sums.bound(vector, 0, block.vectors).bound(row, 0, block.rows).bound(strip, 0, strips)
    sums.vectorize(lane).unroll(vector).unroll(row)
    dot.compute_at(sums, strip).update().unroll(steps[0])
    return Pipeline(
        [*tiling.inputs, diff, *scalars, *ahead.inputs, *unwritten.inputs], {"dst": dst}
    )
