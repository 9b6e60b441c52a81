"""Softmax."""

from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import primitive


@kernel
def forward(plan: Plan, *, src: Tensor, dst: Tensor, axis: int) -> None:
    """oneDNN marks only the element that was NaN. Dividing by the sum spreads it along `axis`."""
    plan.prefer(False, "keeping NaN takes oneDNN two more passes")
    primitive.add(
        plan, "softmax_forward", alg_kind="softmax_accurate", src=src, dst=dst, softmax_axis=axis
    )
    sums = plan.scratch([1 if each == axis else size for each, size in enumerate(dst.shape)])
    if dst.shape[axis] > 1:
        primitive.add(plan, "reduction", alg_kind="reduction_sum", src=dst, dst=sums)
        primitive.add(plan, "binary", alg_kind="binary_div", src0=dst, src1=sums, dst=dst)
