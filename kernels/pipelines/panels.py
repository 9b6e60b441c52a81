"""Copies weights into the panels that `gemm` reads, and their gradients out of such panels."""

from collections.abc import Callable

import halide as hl

from ..targets import Target
from . import Pipeline, gemm, squares
from .gemm import lane, row, vector

c, tap, group, panel, task = map(hl.Var, ["c", "tap", "group", "panel", "task"])


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {
        "pack": lambda: pack(target.lanes),
        "pack_transposed": lambda: pack_transposed(target.lanes),
        "unpack": lambda: unpack(target.lanes, transposed=False),
        "unpack_transposed": lambda: unpack(target.lanes, transposed=True),
    }


class _Weights:
    """Weights in flat memory: output channel k and input c of a tap are `taps[tap]` further on."""

    def __init__(self) -> None:
        self.src, self.taps = gemm.tensor("src", 1), gemm.tensor("taps", 1, hl.Int(32))
        scalars = gemm.integers("channels k_stride c_stride vectors")
        self.channels, self.k_stride, self.c_stride, self.vectors = scalars
        self.inputs = [self.src, self.taps, *scalars]


def pack(lanes: int) -> Pipeline:
    """`dst[lane, vector, c, tap, panel]` from weights with any strides."""
    weights = _Weights()
    dst = hl.Func("dst")
    k = gemm.first_channel(panel * weights.vectors + vector, lanes, weights.channels)
    first = weights.taps[tap] + k * weights.k_stride + c * weights.c_stride
    reach = (lanes - 1) * weights.k_stride
    first = gemm.within(first, weights.src.width() - reach)
    dst[lane, vector, c, tap, panel] = weights.src[first + lane * weights.k_stride]

    # A task reads all of 16 input channels, which is whole cache lines in any layout.
    dst.bound(lane, 0, lanes).split(c, task, c, 16, hl.TailStrategy.GuardWithIf)
    dst.reorder(lane, vector, c, tap, panel, task).vectorize(lane).parallel(task)
    dst.specialize(weights.k_stride == 1)
    return Pipeline(weights.inputs, {"dst": dst})


def pack_transposed(lanes: int) -> Pipeline:
    """As `pack`, where `c_stride` is 1 and there is at least a vector of input channels."""
    weights = _Weights()
    dst = gemm.result(5)
    _, vectors, depth, taps, panels = gemm.extents(dst.output_buffer())
    k = gemm.first_channel(panel * weights.vectors + vector, lanes, weights.channels) + lane
    first = weights.taps[tap] + k * weights.k_stride + gemm.first_channel(group, lanes, depth)
    outer = (group, vector, tap, panel)
    start = gemm.within(first, weights.src.width() - lanes + 1)
    source = hl.Func("source")
    source[(c, lane, *outer)] = weights.src[start + c]
    stages = squares.transposed(lanes, outer, lambda x, y: source[(x, y, *outer)])
    square = stages[-1]
    _, r = gemm.loops(lanes, lanes, gemm.ceil_divide(depth, lanes), vectors, taps, panels)
    dst[r[0], r[3], gemm.first_channel(r[2], lanes, depth) + r[1], r[4], r[5]] = square[tuple(r)]

    r_task = hl.RVar("r_task")
    dst.update().allow_race_conditions().vectorize(r[0]).unroll(r[1])
    dst.update().fuse(r[4], r[5], r_task).parallel(r_task)
    squares.in_registers(stages, lanes, dst, r[2])
    return Pipeline(weights.inputs, {"dst": dst})


def unpack(lanes: int, transposed: bool) -> Pipeline:
    """Sums `src[lane, vector, row, panel, part]` over its parts, into flat memory.

    Output channel k of the row `rows[n]` goes to `places[n] + k * k_stride`. Unless `transposed`,
    `k_stride` is 1. The innermost loop follows the result's memory, if `places` ascend.
    """
    src, dst = gemm.tensor("src", 5), gemm.result(1)
    rows, places = (gemm.tensor(name, 1, hl.Int(32)) for name in ("rows", "places"))
    scalars = channels, k_stride, per_task = gemm.integers("channels k_stride rows_per_task")
    _, vectors, count, panels, parts = gemm.extents(src)
    stride, split = k_stride if transposed else 1, gemm.Split((count, per_task))
    total, (_, (part,)) = hl.Func("total"), gemm.loops(parts)
    total[lane, vector, row, panel] = hl.f32(0)
    total[lane, vector, row, panel] += src[lane, vector, gemm.within(rows[row], count), panel, part]
    inner = (per_task, vectors) if transposed else (vectors, per_task)
    nest, (r_lane, *r_inner, r_panel, r_task) = gemm.loops(lanes, *inner, panels, split.tasks)
    r_row, r_vector = r_inner if transposed else r_inner[::-1]
    split.take(nest, 0, r_row, r_task)
    n = hl.min(r_task * per_task + r_row, count - 1)
    first = places[n] + gemm.first_channel(r_panel * vectors + r_vector, lanes, channels) * stride
    first = gemm.within(first, dst.output_buffer().width() - (lanes - 1) * stride)
    dst[first + r_lane * stride] = total[r_lane, r_vector, n, r_panel]

    dst.update().allow_race_conditions().vectorize(r_lane).parallel(r_task)
    total.compute_at(dst, r_inner[0]).vectorize(lane).update().vectorize(lane)
    return Pipeline([src, rows, places, *scalars], {"dst": dst})
