"""Softmax and log-softmax along any axis, and their gradients."""

import math

from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import pipeline, rows, tasks

#: A task's columns are read up to three times, so this many values should stay in the cache.
_VALUES_PER_TASK = 1 << 16


@kernel
def forward(plan: Plan, *, src: Tensor, dst: Tensor, axis: int, log: bool) -> None:
    """`dst = softmax(src)`, or its logarithm."""
    _add(plan, "log_softmax" if log else "softmax", axis, src=src, dst=dst)


@kernel
def backward(
    plan: Plan, *, dst: Tensor, diff_dst: Tensor, diff_src: Tensor, axis: int, log: bool
) -> None:
    """The gradient of `forward`, from its result."""
    name = "log_softmax_gradient" if log else "softmax_gradient"
    _add(plan, name, axis, out=dst, diff=diff_dst, dst=diff_src)


def _add(plan: Plan, name: str, axis: int, **tensors: Tensor) -> None:
    dst, lanes = tensors["dst"], plan.target.lanes
    length, columns = dst.shape[axis], math.prod(dst.shape[axis + 1 :])
    if columns == 1:
        plan.prefer(length >= 32, "XLA runs its vectors across rows this short")
        return rows.add(plan, name, length, **tensors)
    plan.require_float32(*tensors.values())
    plan.require(length > 1, "the axis has one position")
    plan.prefer(columns >= lanes, "the later axes do not fill a vector")
    plan.prefer(dst.size >= 1024, "so few values are faster inline")
    views = {k: each.reshape((-1, length, columns)).swapaxes(1, 2) for k, each in tensors.items()}
    samples, vectors = views["dst"].shape[0], math.ceil(columns / lanes)
    sizes = tasks.sizes(plan, dst.size, samples=samples, columns=vectors)
    most = max(4, _VALUES_PER_TASK // (length * lanes))
    sizes["columns_per_task"] = lanes * min(most, sizes["columns_per_task"])
    pipeline.add(plan, f"rows.{name}_columns", **views, **sizes)
