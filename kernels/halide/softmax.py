"""Softmax and log-softmax along the last axis, and their gradients."""

from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import rows


@kernel
def forward(plan: Plan, *, src: Tensor, dst: Tensor, axis: int, log: bool) -> None:
    """`dst = softmax(src)`, or its logarithm."""
    rows.add(plan, "log_softmax" if log else "softmax", _width(plan, dst, axis), src=src, dst=dst)


@kernel
def backward(
    plan: Plan, *, dst: Tensor, diff_dst: Tensor, diff_src: Tensor, axis: int, log: bool
) -> None:
    """The gradient of `forward`, from its result."""
    name = "log_softmax_gradient" if log else "softmax_gradient"
    rows.add(plan, name, _width(plan, dst, axis), out=dst, diff=diff_dst, dst=diff_src)


def _width(plan: Plan, tensor: Tensor, axis: int) -> int:
    plan.require(tensor.strides[axis] == 1, "the axis is not last in memory")
    plan.prefer(tensor.shape[axis] >= 32, "XLA runs its vectors across rows this short")
    return tensor.shape[axis]
