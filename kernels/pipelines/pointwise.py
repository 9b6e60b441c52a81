"""The epilogue as a pass of its own, for kernels that cannot fuse it."""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..targets import Target
from . import Pipeline
from .activations import SMOOTH
from .epilogue import Epilogue


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {f"finish_{form}": partial(finish, target, form) for form in ("linear", *SMOOTH)}


def finish(target: Target, form: str) -> Pipeline:
    """`dst = epilogue(src)` on `[channel, row]`. The two may be one buffer."""
    src, epilogue = hl.ImageParam(hl.Float(32), 2, "src"), Epilogue(2, form)
    rows_per_task = hl.Param(hl.Int(32), "rows_per_task")
    c, row, task = hl.Var("c"), hl.Var("row"), hl.Var("task")
    dst = hl.Func("dst")
    dst[c, row] = epilogue(src[c, row], c, row)

    dst.split(row, task, row, rows_per_task, hl.TailStrategy.GuardWithIf).parallel(task)
    dst.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    return Pipeline([src, *epilogue.inputs, rows_per_task], {"dst": dst})
