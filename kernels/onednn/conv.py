"""Convolution and its two gradients. A transposed convolution is the gradient to the source.

All convolution kernels take these arguments. `src` and `dst` are (N, C, *spatial) with channels
last in memory, and `weights` is (O, I / groups, *window) with any strides. `exact` forbids
algorithms that trade rounding error for speed.
"""

from typing import Any

from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps, Window
from ..runtime.tensor import Tensor
from . import fused, primitive


@kernel
def forward(
    plan: Plan,
    *,
    src: Tensor,
    weights: Tensor,
    dst: Tensor,
    window: Window,
    groups: int,
    exact: bool,
    post_ops: PostOps,
) -> None:
    """`dst = post_ops(conv(src, weights))`."""
    geometry = _geometry(plan, window, src, dst)
    values = {"src": src, "weights": _grouped(weights, groups), "dst": dst, **geometry}
    fused.add(plan, "convolution_forward", post_ops, **values)


@kernel
def backward_data(
    plan: Plan,
    *,
    diff_src: Tensor,
    weights: Tensor,
    diff_dst: Tensor,
    window: Window,
    groups: int,
    exact: bool,
    post_ops: PostOps,
) -> None:
    """`diff_src = post_ops(the gradient of conv to its source)`."""
    geometry = _geometry(plan, window, diff_src, diff_dst)
    weights = _grouped(weights, groups)
    if any(post_ops):
        swapped = weights.swapaxes(1, 2) if groups > 1 else weights.swapaxes(0, 1)
        values = {"src": diff_dst, "weights": swapped, "dst": diff_src, **geometry}
        values["alg_kind"] = "deconvolution_direct"
        fused.add(plan, "deconvolution_forward", post_ops, **values)
    else:
        values = {"diff_src": diff_src, "weights": weights, "diff_dst": diff_dst, **geometry}
        primitive.add(plan, "convolution_backward_data", **values)


@kernel
def backward_weights(
    plan: Plan,
    *,
    src: Tensor,
    diff_weights: Tensor,
    diff_dst: Tensor,
    window: Window,
    groups: int,
    exact: bool,
) -> None:
    """`diff_weights = the gradient of conv to its weights`."""
    geometry = _geometry(plan, window, src, diff_dst)
    values = {"src": src, "diff_weights": _grouped(diff_weights, groups), "diff_dst": diff_dst}
    primitive.add(plan, "convolution_backward_weights", **values, **geometry)


def _grouped(weights: Tensor, groups: int) -> Tensor:
    return weights.reshape((groups, -1, *weights.shape[1:])) if groups > 1 else weights


def _geometry(plan: Plan, window: Window, src: Tensor, dst: Tensor) -> dict[str, Any]:
    plan.require(min(window.low) >= 0, "oneDNN takes no negative padding before the data")
    return {
        "alg_kind": "convolution_direct",
        "strides": window.strides,
        "dilates": [dilation - 1 for dilation in window.dilations],
        "padding_l": window.low,
        "padding_r": window.overhang(src.shape[2:], dst.shape[2:]),
    }
