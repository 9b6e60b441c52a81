"""The epilogue as a pass of its own, for kernels that cannot fuse it, and a plain copy."""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..targets import Target
from . import Pipeline
from .activations import SMOOTH
from .epilogue import Epilogue

c, row, task = map(hl.Var, ["c", "row", "task"])


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    finishes = {f"finish_{form}": partial(finish, target, form) for form in ("linear", *SMOOTH)}
    return {"copy": partial(copy, target), **finishes}


def finish(target: Target, form: str) -> Pipeline:
    """`dst = epilogue(src)` on `[channel, row]`. The two may be one buffer."""
    src, epilogue = hl.ImageParam(hl.Float(32), 2, "src"), Epilogue(2, form)
    return _by_rows(target, epilogue(src[c, row], c, row), src, *epilogue.inputs)


def copy(target: Target) -> Pipeline:
    """`dst = src` on `[channel, row]`, bit for bit."""
    src = hl.ImageParam(hl.Float(32), 2, "src")
    return _by_rows(target, src[c, row], src)


def _by_rows(target: Target, value: hl.Expr, *inputs: hl.ImageParam | hl.Param) -> Pipeline:
    dst, rows_per_task = hl.Func("dst"), hl.Param(hl.Int(32), "rows_per_task")
    dst[c, row] = value

    dst.split(row, task, row, rows_per_task, hl.TailStrategy.GuardWithIf).parallel(task)
    dst.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    return Pipeline([*inputs, rows_per_task], {"dst": dst})
