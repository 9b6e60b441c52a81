"""Batch norm (`groups=None`) and group norm."""

from typing import Any

from ..halide import epilogue
from ..runtime.arguments import Norm, NormGradient
from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import primitive


@kernel
def forward(plan: Plan, call: Norm[Tensor]) -> None:
    """Post-ops get a pass of their own, because oneDNN's fused ReLU turns NaN into 0."""
    plan.require_float32(call.scale, call.bias, call.given_mean, call.given_variance)
    plan.require(
        call.groups is None or call.src.dtype == call.dst.dtype == "float32",
        "float32 copies are faster",
    )
    if not call.given_mean:
        samples = call.src.shape[0] if call.groups else 1
        primitive.require_short_sums(plan, call.src[:, 0].size // samples, call.dst)
    values: dict[str, Any] = {
        "prop_kind": "forward_inference" if call.given_mean else "forward_training",
        "src": call.src,
        "dst": call.dst,
        "mean": call.given_mean or call.mean,
        "variance": call.given_variance or call.variance,
        "scale": call.scale,
        "shift": call.bias,
        "epsilon": call.epsilon,
        "flags": _flags(call.scale, call.bias, call.given_mean),
    }
    if call.groups is None:
        primitive.add(plan, "batch_normalization_forward", **values)
    else:
        primitive.add(plan, "group_normalization_forward", groups=call.groups, **values)
    epilogue.finish_image(plan, call.dst, call.post_ops)


@kernel
def backward(plan: Plan, call: NormGradient[Tensor]) -> None:
    """The gradients of batch norm without an activation."""
    plan.require(
        call.groups is None, "oneDNN has only slow reference code for group norm's gradient"
    )
    plan.require(
        call.activation is None, "oneDNN cannot undo an activation without its own workspace"
    )
    plan.require_float32(call.scale, call.bias, call.mean, call.variance)
    primitive.require_short_sums(plan, call.src[:, 0].size, call.diff_dst)
    primitive.add(
        plan,
        "batch_normalization_backward",
        src=call.src,
        diff_dst=call.diff_dst,
        diff_src=call.diff_src or plan.scratch_like(call.src),
        mean=call.mean,
        variance=call.variance,
        scale=call.scale,
        diff_scale=call.diff_scale or (call.scale and plan.scratch_like(call.scale)),
        diff_shift=call.diff_bias,
        epsilon=call.epsilon,
        flags=_flags(call.scale, call.diff_bias, call.fixed_statistics),
    )
    if call.diff_residual:
        primitive.copy(plan, call.diff_dst, call.diff_residual)


def _flags(scale: object, shift: object, statistics: object) -> list[str]:
    flags = {"use_scale": scale, "use_shift": shift, "use_global_stats": statistics}
    return [flag for flag, is_set in flags.items() if is_set]
