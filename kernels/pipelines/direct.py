"""Convolution as a matrix product whose left operand is found through tables of offsets.

The source is flat memory. What a pixel reads is some runs of it, at fixed distances from the
pixel's own offset, so one pipeline serves any rank, window, stride and dilation.
"""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..halide.blocks import COPYING, GRADIENTS, Block, blocks
from ..targets import Target
from . import Pipeline, gemm
from .epilogue import Epilogue
from .gemm import lane, row, vector

p, strip, band, panel, chunk, task = map(hl.Var, ["p", "strip", "band", "panel", "chunk", "task"])

#: A block's instructions are written in the order that needs fewest registers. LLVM would start
#: all its loads first, since their addresses come from a table, and then spill the sums.
LLVM_OPTIONS = "-enable-misched=false"


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    found: dict[str, Callable[[], Pipeline]] = {"pad": partial(pad, target.lanes)}
    for block, unroll in ((b, u) for b in blocks(target, "direct") for u in (1, b.unroll)):
        found[f"convolve_{block.name}_{unroll}"] = partial(convolve, block, unroll)
    for way in GRADIENTS:
        for block in blocks(target, way):
            found[f"{way}_{block.name}"] = partial(gradient, block, way == COPYING)
    return found


class _Offsets:
    """An offset for each pixel. They repeat, `step` further on, after every `period` pixels.

    The table runs on past one period by as many pixels as are ever taken from one `start`.
    """

    def __init__(self, name: str) -> None:
        self._table = gemm.tensor(name, 1, hl.Int(32))
        self._period, self._step = gemm.integers(f"{name}_period {name}_step")
        self.inputs = [self._table, self._period, self._step]

    def __call__(self, start: hl.Expr, further: hl.Expr) -> hl.Expr:
        periods, phase = gemm.divide(start, self._period)
        return self._table[gemm.within(phase + further, self._table.width())] + periods * self._step


def convolve(block: Block, unroll: int) -> Pipeline:
    """`dst[channel, targets(pixel)] = epilogue(the runs at sources(pixel) times weights)`.

    Each turn of the sum reads one run of `unroll` values. A strip is `block.rows` pixels and a band
    is `strips` strips. A task takes `bands` bands, and multiplies each by `panels` panels of
    `weights[lane, vector, step, panel]` in turn. There are at least as many pixels as one strip.
    """
    src, weights, epilogue = gemm.tensor("src", 1), gemm.tensor("weights", 4), Epilogue(2)
    runs = gemm.tensor("runs", 1, hl.Int(32))
    sources, targets = _Offsets("sources"), _Offsets("targets")
    scalars = pixels, turns, strips, bands, panels = gemm.integers(
        "pixels turns strips bands panels"
    )
    weights.dim(1).set_stride(block.lanes)
    for each in (epilogue.scale, epilogue.bias, epilogue.residual):
        for axis in range(each.dimensions()):
            each.dim(axis).set_min(0)
    dst = gemm.result(2)
    channels, places = gemm.extents(dst.output_buffer())
    all_panels = weights.dim(3).extent()
    split = gemm.Split((pixels, bands * strips * block.rows), (all_panels, panels))

    def pixel(row: hl.Expr, strip: hl.Expr, band: hl.Expr, task: hl.Expr) -> tuple[hl.Expr, ...]:
        """The last strip moves back to end at the last pixel."""
        last = pixels - block.rows
        start = hl.min(split.item(0, 0, task), last)
        return start, hl.min((band * strips + strip) * block.rows, last - start) + row

    _, steps = gemm.loops(unroll, turns)
    first = sources(*pixel(row, strip, band, task)) + runs[steps[1]]
    this_panel = gemm.within(split.item(1, panel, task), all_panels)
    images = gemm.Lookahead("dst"), gemm.Lookahead("src", "residual")
    taps = gemm.Lookahead("weights")
    following = split.item(0, (band + 1) * strips * block.rows, task)
    done, earlier = strip * turns, panel * strips * turns
    ahead = [each.reads(following, earlier + done, steps[1], turns) for each in images]
    ahead.append(taps.reads(split.item(1, panel, task) + 1, done, steps[1], turns))
    dot = gemm.product(
        block,
        src[gemm.within(first, src.width() - unroll + 1) + steps[0]],
        weights[lane, vector, steps[1] * unroll + steps[0], this_panel],
        steps,
        (strip, panel, band, task),
        *(ahead if unroll > 1 else ahead[:1]),  # a single step has time for one prefetch
    )
    nest, r = gemm.loops(block.lanes, block.vectors, block.rows, strips, panels, bands, split.tasks)
    r_lane, r_vector, r_row, r_strip, r_panel, r_band, r_task = r
    split.take(nest, 0, (r_band * strips + r_strip) * block.rows, r_task)
    index = split.take(nest, 1, r_panel, r_task) * block.vectors + r_vector
    to = (
        gemm.first_channel(index, block.lanes, channels) + r_lane,
        gemm.within(targets(*pixel(r_row, r_strip, r_band, r_task)), places),
    )
    dst[to] = epilogue(dot[tuple(r)], *to)

    stage = dst.update().allow_race_conditions().parallel(r_task)
    stage.vectorize(r_lane).unroll(r_vector).unroll(r_row)
    dot.compute_at(dst, r_strip).update().unroll(steps[0])
    inputs = [src, weights, runs, *sources.inputs, *targets.inputs, *scalars, *epilogue.inputs]
    return Pipeline([*inputs, *images[0].inputs, *images[1].inputs, *taps.inputs], {"dst": dst})


def gradient(block: Block, copies: bool) -> Pipeline:
    """`dst[lane, vector, row, panel, part]`: each part of the pixels' gradient to the weights.

    Rows come in strips, which read `src` at `sources(pixel) + starts[strip]` onwards. A part is
    `chunks` chunks of `turns` turns of pixels. A task takes one part, `strips` strips and `panels`
    panels. If it `copies`, it first puts each chunk of both operands in the order it reads them.
    """
    src, diff = gemm.tensor("src", 1), gemm.tensor("diff", 2)
    starts, sources = gemm.tensor("starts", 1, hl.Int(32)), _Offsets("sources")
    scalars = turns, chunks, strips, panels = gemm.integers("turns chunks strips panels")
    unroll = block.unroll if copies else 1
    chunk_size = turns * unroll
    dst = gemm.result(5)
    _, _, _, all_panels, parts = gemm.extents(dst.output_buffer())
    channels, pixels = gemm.extents(diff)
    split = gemm.Split((starts.width(), strips), (all_panels, panels), (parts, 1))

    # A copy has zeros past the last pixel. Without one, the sum stops there.
    start = (split.item(2, 0, task) * chunks + chunk) * chunk_size
    exists = [hl.select(start + p < pixels, -1, 0)] if copies else []
    nearest = hl.min(start, pixels - 1)
    further = hl.min(p, pixels - 1 - nearest) if copies else p
    corner, left, right = hl.Func("corner"), hl.Func("left"), hl.Func("right")
    corner[strip, task] = starts[split.nearest(0, strip, task)]
    first = sources(nearest, further) + corner[strip, task]
    first = gemm.within(first, src.width() - block.rows + 1)
    left[row, strip, p, chunk, task] = gemm.mask(src[first + row], *exists)
    index = split.item(1, panel, task) * block.vectors + vector
    channel = gemm.first_channel(index, block.lanes, channels) + lane
    value = diff[channel, gemm.within(nearest + further, pixels)]
    right[lane, vector, panel, p, chunk, task] = gemm.mask(value, *exists)
    terms, steps = gemm.loops(unroll, turns)
    step = steps[1] * unroll + steps[0]
    if not copies:
        terms.where(start + step < pixels)
    ahead = gemm.Lookahead("src", "diff")
    done = (panel * strips + strip) * turns
    dot = gemm.product(
        block,
        left[row, strip, step, chunk, task],
        right[lane, vector, panel, step, chunk, task],
        steps,
        (strip, panel, chunk, task),
        ahead.reads(start + chunk_size, done, steps[1], turns),
    )
    nest, r = gemm.loops(
        block.lanes, block.vectors, block.rows, strips, panels, chunks, split.tasks
    )
    r_lane, r_vector, r_row, r_strip, r_panel, r_chunk, r_task = r
    first_row = split.take(nest, 0, r_strip, r_task) * block.rows
    where = split.take(nest, 1, r_panel, r_task), split.take(nest, 2, 0, r_task)
    to = (r_lane, r_vector, first_row + r_row, *where)
    dst[to] = gemm.accumulate(dst[to], dot[tuple(r)], r_chunk)

    stage = dst.update().allow_race_conditions().parallel(r_task)
    stage.vectorize(r_lane).unroll(r_vector).unroll(r_row)
    dot.compute_at(dst, r_strip).update().unroll(steps[0])
    if copies:
        for copy, order in ((left, (row, p, strip)), (right, (lane, vector, p, panel))):
            copy.compute_at(dst, r_chunk).reorder_storage(*order)
            copy.bound_storage(p, gemm.odd(chunk_size))
        left.bound(row, 0, block.rows).vectorize(row)
        right.bound(lane, 0, block.lanes).bound(vector, 0, block.vectors)
        right.vectorize(lane).unroll(vector)
    else:
        corner.compute_at(dst, r_strip)
    return Pipeline([src, diff, starts, *sources.inputs, *scalars, *ahead.inputs], {"dst": dst})


def pad(lanes: int) -> Pipeline:
    """`src[e, y, z, n]` moved by `left`, `top` and `front` within zeros; e spans x and channels."""
    src = gemm.tensor("src", 4)
    scalars = left, top, front, per_task = gemm.integers("left top front lines_per_task")
    e, y, z, n = map(hl.Var, "eyzn")
    line, dst = hl.Func("line"), hl.Func("dst")
    length, height, depth, _ = gemm.extents(src)
    nest, (each,) = gemm.loops(length)
    nest.where((y >= top) & (y < top + height) & (z >= front) & (z < front + depth))
    nearest = hl.clamp(y - top, 0, height - 1), hl.clamp(z - front, 0, depth - 1)
    line[e, y, z, n] = hl.f32(0)
    line[each + left, y, z, n] = src[(each, *nearest, n)]
    dst[e, y, z, n] = line[e, y, z, n]

    guard = hl.TailStrategy.GuardWithIf
    dst.vectorize(e, lanes, guard).split(y, task, y, per_task, guard)
    dst.fuse(task, z, task).fuse(task, n, task).parallel(task)
    line.compute_at(dst, y).store_at(dst, y).vectorize(e, lanes, hl.TailStrategy.RoundUp)
    line.update().vectorize(each, lanes, guard)
    return Pipeline([src, *scalars], {"dst": dst})
