"""Post-ops, and copies, as kernels of their own."""

import math
from collections.abc import Sequence

from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import epilogue, pipeline, tasks


@kernel
def forward(plan: Plan, *, src: Tensor, dst: Tensor, post_ops: PostOps) -> None:
    """`dst = post_ops(src)`, where the channels are the last axis."""
    _check(plan, dst, src)
    epilogue.finish(plan, src, dst, post_ops)


@kernel
def concatenate(plan: Plan, *, parts: Sequence[Tensor], dst: Tensor) -> None:
    """`dst` = the parts, one after another along the last axis."""
    _check(plan, dst, *parts)
    start = 0
    for part in parts:
        width = part.shape[-1]
        src, room = (t.reshape((-1, width)) for t in (part, dst[..., start : start + width]))
        rows = math.ceil(src.shape[0] / tasks.count(plan, dst.size))
        pipeline.add(plan, "pointwise.copy", src=src, dst=room, rows_per_task=rows)
        start += width


def _check(plan: Plan, dst: Tensor, *sources: Tensor) -> None:
    plan.require_float32(*sources)
    plan.prefer(dst.size >= 8192, "so few values are faster inline")
    narrowest = min(each.shape[-1] for each in sources)
    plan.prefer(narrowest >= plan.target.lanes, "too few channels to fill a vector")
