"""The epilogue as a pass of its own, for kernels that cannot fuse it."""

from collections.abc import Callable

import halide as hl

from ..targets import Target
from . import Pipeline
from .epilogue import Epilogue


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {"finish": lambda: finish(target)}


def finish(target: Target) -> Pipeline:
    """`dst = epilogue(src)` on `[channel, row]`. The two may be one buffer."""
    src, epilogue = hl.ImageParam(hl.Float(32), 2, "src"), Epilogue(2)
    rows_per_task = hl.Param(hl.Int(32), "rows_per_task")
    c, row, task = hl.Var("c"), hl.Var("row"), hl.Var("task")
    dst = hl.Func("dst")
    dst[c, row] = epilogue(src[c, row], c, row)

    dst.split(row, task, row, rows_per_task, hl.TailStrategy.GuardWithIf).parallel(task)
    dst.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    return Pipeline([src, *epilogue.inputs, rows_per_task], {"dst": dst})
