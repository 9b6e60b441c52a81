"""Adds a pipeline of `kernels/pipelines/rows.py` to a plan."""

import math
from collections.abc import Mapping

from ..runtime.plan import Plan
from ..runtime.tensor import Tensor
from . import pipeline, tasks
from .rows_tiles import ROWS_AT_ONCE


def add(
    plan: Plan,
    name: str,
    width: int,
    others: Mapping[str, Tensor | float] | None = None,
    /,
    **tensors: Tensor,
) -> None:
    """`tensors` are seen as rows of `width`, and include `dst`. `others` are passed as they are."""
    plan.require_float32(*tensors.values())
    plan.require(width >= plan.target.lanes, f"rows under {plan.target.lanes} do not fill a vector")
    matrices = {key: each.reshape((-1, width)) for key, each in tensors.items()}
    dst = matrices["dst"]
    plan.prefer(dst.size >= 1024, "so few values are faster inline")
    sizes = tasks.sizes(plan, dst.size, samples=math.ceil(dst.shape[0] / ROWS_AT_ONCE))
    pipeline.add(plan, f"rows.{name}", **matrices, **(others or {}), **sizes)
