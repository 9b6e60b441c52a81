"""Transposes a batch of matrices, one square of vectors at a time."""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..targets import Target
from . import Pipeline, gemm, squares

across, down, task = map(hl.Var, ["across", "down", "task"])


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    """Elements are moved as their bits."""
    return {
        f"uint{bits}_{side}": partial(transpose, hl.UInt(bits), side)
        for bits in (16, 32)
        for side in (target.lanes, target.lanes // 2)
    }


def transpose(element: hl.Type, side: int) -> Pipeline:
    """`dst[row, column, n] = src[column, row, n]`. The last squares overlap those before them."""
    src, dst = gemm.tensor("src", 3, element), hl.Func("dst")
    dst[across, down, task] = hl.undef(element)
    for axis in range(3):
        dst.output_buffer().dim(axis).set_min(0)
    columns, rows, samples = gemm.extents(src)
    box = gemm.integers("columns_per_task rows_per_task samples_per_task")
    counts = gemm.ceil_divide(columns, side), gemm.ceil_divide(rows, side), samples
    split = gemm.Split(*zip(counts, box, strict=True))

    def corner(offsets: list[hl.Expr], number: hl.Expr) -> tuple[hl.Expr, hl.Expr, hl.Expr]:
        column, row, n = (split.nearest(axis, at, number) for axis, at in enumerate(offsets))
        return hl.min(column * side, columns - side), hl.min(row * side, rows - side), n

    outer = across, down, hl.Var("sample"), task
    column, row, n = corner(list(outer[:3]), task)
    stages = squares.transposed(side, outer, lambda x, y: src[column + x, row + y, n])
    nest, r = gemm.loops(side, side, *box, split.tasks)
    for axis in range(3):
        split.take(nest, axis, r[2 + axis], r[5])
    column, row, n = corner(r[2:5], r[5])
    dst[row + r[0], column + r[1], n] = stages[-1][tuple(r)]

    dst.update().allow_race_conditions().vectorize(r[0]).unroll(r[1]).parallel(r[5])
    squares.in_registers(stages, side, dst, r[2])
    return Pipeline([src, *box], {"dst": dst})
