"""Batch norm (`groups=None`) and group norm, with the arguments of `kernels/halide/norm.py`."""

from typing import Any

from ..halide import epilogue
from ..runtime.plan import Plan, kernel
from ..runtime.records import Activation, PostOps
from ..runtime.tensor import Tensor
from . import primitive


@kernel
def forward(
    plan: Plan,
    *,
    src: Tensor,
    dst: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    given_mean: Tensor | None,
    given_variance: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    groups: int | None,
    epsilon: float,
    post_ops: PostOps,
) -> None:
    """Post-ops get a pass of their own, because oneDNN's fused ReLU turns NaN into 0."""
    plan.require_float32(scale, bias, given_mean, given_variance)
    plan.require(groups is None or src.dtype == dst.dtype == "float32", "float32 copies are faster")
    if not given_mean:
        samples = src.shape[0] if groups else 1
        primitive.require_short_sums(plan, src[:, 0].size // samples, dst)
    values: dict[str, Any] = {
        "prop_kind": "forward_inference" if given_mean else "forward_training",
        "src": src,
        "dst": dst,
        "mean": given_mean or mean,
        "variance": given_variance or variance,
        "scale": scale,
        "shift": bias,
        "epsilon": epsilon,
        "flags": _flags(scale, bias, given_mean),
    }
    if groups is None:
        primitive.add(plan, "batch_normalization_forward", **values)
    else:
        primitive.add(plan, "group_normalization_forward", groups=groups, **values)
    if any(post_ops):
        residual = post_ops.residual and post_ops.residual.channels_last()
        result = dst.channels_last()
        epilogue.finish(plan, result, result, post_ops._replace(residual=residual))


@kernel
def backward(
    plan: Plan,
    *,
    src: Tensor,
    dst: Tensor | None,
    diff_dst: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    fixed_statistics: bool,
    groups: int | None,
    epsilon: float,
    activation: Activation | None,
    has_residual: bool,
    diff_src: Tensor | None,
    diff_scale: Tensor | None,
    diff_bias: Tensor | None,
    diff_residual: Tensor | None,
) -> None:
    """The gradients of batch norm without an activation."""
    plan.require(groups is None, "oneDNN has only slow reference code for group norm's gradient")
    plan.require(activation is None, "oneDNN cannot undo an activation without its own workspace")
    plan.require_float32(scale, bias, mean, variance)
    primitive.require_short_sums(plan, src[:, 0].size, diff_dst)
    primitive.add(
        plan,
        "batch_normalization_backward",
        src=src,
        diff_dst=diff_dst,
        diff_src=diff_src or plan.scratch_like(src),
        mean=mean,
        variance=variance,
        scale=scale,
        diff_scale=diff_scale or (scale and plan.scratch_like(scale)),
        diff_shift=diff_bias,
        epsilon=epsilon,
        flags=_flags(scale, diff_bias, fixed_statistics),
    )
    if diff_residual:
        primitive.copy(plan, diff_dst, diff_residual)


def _flags(scale: object, shift: object, statistics: object) -> list[str]:
    flags = {"use_scale": scale, "use_shift": shift, "use_global_stats": statistics}
    return [flag for flag, is_set in flags.items() if is_set]
