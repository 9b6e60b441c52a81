"""Binds post-ops to the epilogue that all pipelines share."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ..runtime.plan import Plan
from ..runtime.records import Activation, PostOps
from ..runtime.tensor import Tensor
from . import pipeline

#: A task of this many elements takes several times as long as handing it to a thread.
_ELEMENTS_PER_TASK = 16384


def piecewise_linear(activation: Activation | None) -> dict[str, float] | None:
    """The epilogue's parameters for an activation, or None if it has another form."""
    match activation:
        case None:
            return {"slope": 1.0, "low": -math.inf, "high": math.inf}
        case ("relu", 0.0, _):
            return {"slope": 1.0, "low": 0.0, "high": math.inf}
        case ("relu", slope, _):
            return {"slope": slope, "low": -math.inf, "high": math.inf}
        case ("clip", low, high):
            return {"slope": 1.0, "low": low, "high": high}
    return None


@contextmanager
def fused(
    plan: Plan, post_ops: PostOps, dst: Tensor, view: Callable[[Tensor], Tensor]
) -> Iterator[dict[str, Tensor | float]]:
    """Yields the epilogue's arguments for a pipeline that writes `view(dst)`, channels last.

    An activation that the epilogue cannot apply gets a pass of its own after the block.
    """
    plan.require_float32(dst, post_ops.scale, post_ops.bias, post_ops.residual)
    shape = view(dst).shape
    ones, zeros = plan.literal(np.ones(shape[-1])), plan.literal(np.zeros(shape[-1]))
    linear = piecewise_linear(post_ops.activation)
    yield {
        "scale": post_ops.scale or ones,
        "bias": post_ops.bias or zeros,
        "residual": view(post_ops.residual) if post_ops.residual else zeros.broadcast_to(shape),
        **(linear or piecewise_linear(None) or {}),
    }
    if post_ops.activation and not linear:
        from ..onednn import fused as onednn

        onednn.activate(plan, src=dst, dst=dst, activation=post_ops.activation)


def finish(plan: Plan, src: Tensor, dst: Tensor, post_ops: PostOps) -> None:
    """Appends `dst = post_ops(src)` for channels-last tensors. The two may be one tensor."""
    width = dst.shape[-1]
    if not (post_ops.scale or post_ops.bias):  # then rows may be of any length
        width = math.gcd(dst.size, 1024) if dst.size % 64 == 0 else width

    def rows(tensor: Tensor) -> Tensor:
        return tensor.reshape((-1, width))

    with fused(plan, post_ops, dst, rows) as epilogue:
        per_task = -(-_ELEMENTS_PER_TASK // width)
        pipeline.add(
            plan,
            "pointwise.finish",
            src=rows(src),
            dst=rows(dst),
            rows_per_task=per_task,
            **epilogue,
        )
