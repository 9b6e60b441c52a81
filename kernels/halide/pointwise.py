"""Post-ops as a kernel of their own."""

from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import epilogue


@kernel
def forward(plan: Plan, *, src: Tensor, dst: Tensor, post_ops: PostOps) -> None:
    """`dst = post_ops(src)`, where the channels are the last axis."""
    plan.require_float32(src)
    plan.prefer(src.size >= 8192, "so few values are faster inline")
    plan.prefer(src.shape[-1] >= plan.target.lanes, "too few channels to fill a vector")
    epilogue.finish(plan, src, dst, post_ops)
