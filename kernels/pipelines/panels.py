"""Copies weights into the panels that `gemm` reads, and their gradients out of such panels."""

from collections.abc import Callable

import halide as hl

from ..targets import Target
from . import Pipeline, gemm
from .gemm import lane, vector


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {
        "pack": lambda: pack(target.lanes),
        "pack_transposed": lambda: pack_transposed(target.lanes),
        "unpack": lambda: unpack(target.lanes),
    }


class _Weights:
    """Weights in flat memory: output channel k and input c of a tap are `taps[tap]` further on."""

    def __init__(self, lanes: int) -> None:
        self.src, self.taps = gemm.tensor("src", 1), gemm.tensor("taps", 1, hl.Int(32))
        self.channels, self.k_stride, self.c_stride = gemm.integers("channels k_stride c_stride")
        self.inputs = [self.src, self.taps, self.channels, self.k_stride, self.c_stride]
        self.lanes = lanes


def pack(lanes: int) -> Pipeline:
    """`dst[lane, vector, c, tap, panel]` from weights with any strides."""
    weights = _Weights(lanes)
    c, tap, panel, task = map(hl.Var, ["c", "tap", "panel", "task"])
    dst = hl.Func("dst")
    (vectors,) = gemm.integers("vectors")
    k = gemm.first_channel(panel * vectors + vector, lanes, weights.channels)
    first = weights.taps[tap] + k * weights.k_stride + c * weights.c_stride
    reach = (lanes - 1) * weights.k_stride
    first = gemm.within(first, weights.src.width() - reach)
    dst[lane, vector, c, tap, panel] = weights.src[first + lane * weights.k_stride]

    # A task reads all of 16 input channels, which is whole cache lines in any layout.
    dst.bound(lane, 0, lanes).split(c, task, c, 16, hl.TailStrategy.GuardWithIf)
    dst.reorder(lane, vector, c, tap, panel, task).vectorize(lane).parallel(task)
    dst.specialize(weights.k_stride == 1)
    return Pipeline([*weights.inputs, vectors], {"dst": dst})


def pack_transposed(lanes: int) -> Pipeline:
    """As `pack`, where `c_stride` is 1 and there is at least a vector of input channels."""
    weights = _Weights(lanes)
    c, tap, panel, group = map(hl.Var, ["c", "tap", "panel", "group"])
    (vectors,) = gemm.integers("vectors")
    dst = gemm.result(5)
    _, _, depth, taps, panels = gemm.extents(dst.output_buffer())
    k = gemm.first_channel(panel * vectors + vector, lanes, weights.channels) + lane
    first = weights.taps[tap] + k * weights.k_stride + gemm.first_channel(group, lanes, depth)
    outer = (group, vector, tap, panel)
    # Interleaving the two halves of a square, log2(lanes) times over, transposes it.
    square = hl.Func("square")
    square[(c, lane, *outer)] = weights.src[gemm.within(first, weights.src.width() - lanes + 1) + c]
    stages = [square]
    for _ in range(lanes.bit_length() - 1):
        last, square = square, hl.Func("square")
        at = (c // 2 + lane % 2 * (lanes // 2), lane // 2)
        halves = [last[(at[0], at[1] + half, *outer)] for half in (0, lanes // 2)]
        square[(c, lane, *outer)] = hl.select(c % 2 == 0, *halves)
        stages.append(square)
    _, r = gemm.loops(lanes, lanes, gemm.ceil_divide(depth, lanes), vectors, taps, panels)
    dst[r[0], r[3], gemm.first_channel(r[2], lanes, depth) + r[1], r[4], r[5]] = square[tuple(r)]

    task = hl.RVar("task")
    dst.update().allow_race_conditions().vectorize(r[0]).unroll(r[1])
    dst.update().fuse(r[4], r[5], task).parallel(task)
    for stage in stages:
        stage.compute_at(dst, r[2]).bound(c, 0, lanes).bound(lane, 0, lanes).unroll(lane)
    stages[0].vectorize(c)
    for stage in stages[1:]:
        stage.split(c, c, parity := hl.Var("parity"), 2).unroll(parity).vectorize(c)
    return Pipeline([*weights.inputs, vectors], {"dst": dst})


def unpack(lanes: int) -> Pipeline:
    """Sums `src[lane, vector, row, panel, part]` over its parts, into flat memory.

    Output channel k of a row goes to `rows[row] + k * k_stride`.
    """
    src, rows = gemm.tensor("src", 5), gemm.tensor("rows", 1, hl.Int(32))
    channels, k_stride, per_task = gemm.integers("channels k_stride rows_per_task")
    _, vectors, _, panels, parts = gemm.extents(src)
    panel, total, dst = hl.Var("panel"), hl.Func("total"), gemm.result(1)
    _, (part,) = gemm.loops(parts)
    total[lane, vector, gemm.row, panel] = hl.f32(0)
    total[lane, vector, gemm.row, panel] += src[lane, vector, gemm.row, panel, part]
    _, r = gemm.loops(lanes, vectors, per_task, panels, gemm.ceil_divide(rows.width(), per_task))
    row = hl.min(r[4] * per_task + r[2], rows.width() - 1)
    first = rows[row] + gemm.first_channel(r[3] * vectors + r[1], lanes, channels) * k_stride
    first = gemm.within(first, dst.output_buffer().width() - (lanes - 1) * k_stride)
    dst[first + r[0] * k_stride] = total[r[0], r[1], row, r[3]]

    dst.update().allow_race_conditions().vectorize(r[0]).parallel(r[4])
    dst.update().specialize(k_stride == 1)
    total.compute_at(dst, r[1]).vectorize(lane).update().vectorize(lane)
    return Pipeline([src, rows, channels, k_stride, per_task], {"dst": dst})
