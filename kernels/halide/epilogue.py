"""Binds post-ops to the epilogue that all pipelines share."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..runtime.plan import Plan
from ..runtime.records import Activation, PostOps
from ..runtime.tensor import Tensor
from . import pipeline
from .tasks import ELEMENTS_PER_TASK

#: The activations that are not piecewise linear. Each has a pipeline of its own.
SMOOTH = ("elu", "exp", "gelu_erf", "gelu_tanh", "hardswish", "logistic", "mish", "swish", "tanh")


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


def form_of(plan: Plan, activation: Activation | None) -> tuple[str, dict[str, float]]:
    """The form of pipeline that applies an activation, "linear" or smooth, and its parameters."""
    if linear := piecewise_linear(activation):
        return "linear", linear
    assert activation
    algorithm, alpha, beta = activation
    plan.require(algorithm in SMOOTH, f"no pipeline applies {algorithm}")
    return algorithm, {"alpha": alpha, "beta": beta}


def filled(plan: Plan, value: float, shape: tuple[int, ...], dtype: str = "float32") -> Tensor:
    """A constant to stand for an absent tensor. Only one row of it is stored."""
    return plan.literal(np.full(shape[-1], value), dtype).broadcast_to(shape)


def _tensors(
    plan: Plan, post_ops: PostOps, dst: Tensor, view: Callable[[Tensor], Tensor]
) -> dict[str, Tensor]:
    plan.require_float32(dst, post_ops.scale, post_ops.bias, post_ops.residual)
    shape = view(dst).shape
    return {
        "scale": post_ops.scale or filled(plan, 1, shape[-1:]),
        "bias": post_ops.bias or filled(plan, 0, shape[-1:]),
        "residual": view(post_ops.residual) if post_ops.residual else filled(plan, 0, shape),
    }


@contextmanager
def fused(
    plan: Plan, post_ops: PostOps, dst: Tensor, view: Callable[[Tensor], Tensor]
) -> Iterator[dict[str, Any]]:
    """Yields the epilogue's arguments for a pipeline that writes `view(dst)`, channels last.

    A smooth activation gets a pass of its own after the block.
    """
    now = post_ops.activation if piecewise_linear(post_ops.activation) else None
    yield {**_tensors(plan, post_ops, dst, view), **form_of(plan, now)[1]}
    if post_ops.activation != now:
        whole = dst.in_memory_order()
        finish(plan, whole, whole, PostOps(activation=post_ops.activation))


def finish_image(plan: Plan, image: Tensor, post_ops: PostOps) -> None:
    """Applies post-ops, if there are any, to (N, C, *spatial) in place."""
    if any(post_ops):
        residual = post_ops.residual and post_ops.residual.channels_last()
        whole = image.channels_last()
        finish(plan, whole, whole, post_ops._replace(residual=residual))


def finish(plan: Plan, src: Tensor, dst: Tensor, post_ops: PostOps) -> None:
    """Appends `dst = post_ops(src)` for channels-last tensors. The two may be one tensor."""
    width = dst.shape[-1]
    if not (post_ops.scale or post_ops.bias):  # then rows may be of any length
        width = math.gcd(dst.size, 1024) if dst.size % 64 == 0 else width

    def rows(tensor: Tensor) -> Tensor:
        return tensor.reshape((-1, width))

    form, parameters = form_of(plan, post_ops.activation)
    pipeline.add(
        plan,
        f"pointwise.finish_{form}",
        src=rows(src),
        dst=rows(dst),
        rows_per_task=math.ceil(ELEMENTS_PER_TASK / width),
        **_tensors(plan, post_ops, dst, rows),
        **parameters,
    )
