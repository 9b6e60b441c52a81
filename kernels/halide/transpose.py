"""Moves channels between the front and the back of an image."""

import math
from dataclasses import replace

from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import pipeline, tasks

#: Squares along a task's run, which is a page of memory, and across it.
_RUN, _BAND = 64, 4
FEWEST_VALUES = 1024


@kernel
def forward(plan: Plan, *, src: Tensor, dst: Tensor) -> None:
    """`dst[n, column, row] = src[n, row, column]`, for row-major tensors."""
    samples, rows, columns = src.shape
    lanes = plan.target.lanes
    plan.require(src.dtype in ("float32", "bfloat16", "float16"), f"no {src.dtype} version")
    plan.require(
        min(rows, columns) >= tasks.MOST_LANES // 2, "an axis is too short to fill a vector"
    )
    plan.require(src.size >= FEWEST_VALUES, "so few values are faster inline")
    side = tasks.widest((lanes, lanes // 2), min(rows, columns))
    bits = f"uint{8 * src.itemsize}"
    # A task runs along the longer axis, where each line of the cache leads to the next.
    wanted = (_RUN, _BAND) if rows <= columns else (1, _RUN)
    across, down = (
        min(most, math.ceil(n / side)) for most, n in zip(wanted, (columns, rows), strict=True)
    )
    pipeline.add(
        plan,
        f"transpose.{bits}_{side}",
        src=replace(src, dtype=bits),
        dst=replace(dst, dtype=bits),
        columns_per_task=across,
        rows_per_task=down,
        samples_per_task=min(
            samples, math.ceil(tasks.ELEMENTS_PER_TASK / (across * down * side**2))
        ),
    )
