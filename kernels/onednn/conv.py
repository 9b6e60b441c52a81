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

#: Up to here Winograd's larger weights cost more to read than its fewer products save.
_FEW_PIXELS = 128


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
    _leave_to_winograd(plan, src, window, groups, exact)
    convolve(plan, src, weights, dst, window, groups, post_ops)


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
    _leave_to_winograd(plan, diff_dst, window, groups, exact)
    if any(post_ops):
        return deconvolve(plan, diff_dst, weights, diff_src, window, groups, post_ops)
    values = {"diff_src": diff_src, "weights": _grouped(weights, groups), "diff_dst": diff_dst}
    geometry = _geometry(plan, window, diff_src, diff_dst)
    primitive.add(plan, "convolution_backward_data", **values, **geometry)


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
    _leave_to_winograd(plan, src, window, groups, exact)
    geometry = _geometry(plan, window, src, diff_dst)
    values = {"src": src, "diff_weights": _grouped(diff_weights, groups), "diff_dst": diff_dst}
    primitive.add(plan, "convolution_backward_weights", **values, **geometry)


def convolve(
    plan: Plan,
    src: Tensor,
    weights: Tensor,
    dst: Tensor,
    window: Window,
    groups: int,
    post_ops: PostOps,
    attributes: primitive.Attributes | None = None,
) -> None:
    """Appends a convolution of any type."""
    values = {"src": src, "weights": _grouped(weights, groups), "dst": dst}
    geometry = _geometry(plan, window, src, dst)
    fused.add(plan, "convolution_forward", post_ops, attributes, **values, **geometry)


def deconvolve(
    plan: Plan,
    src: Tensor,
    weights: Tensor,
    dst: Tensor,
    window: Window,
    groups: int,
    post_ops: PostOps,
    attributes: primitive.Attributes | None = None,
) -> None:
    """Appends the transpose of the convolution that takes `dst` to `src`."""
    swapped = _grouped(weights, groups).swapaxes(groups > 1, 1 + (groups > 1))
    geometry = _geometry(plan, window, dst, src) | {"alg_kind": "deconvolution_direct"}
    values = {"src": src, "weights": swapped, "dst": dst}
    fused.add(plan, "deconvolution_forward", post_ops, attributes, **values, **geometry)


def _leave_to_winograd(plan: Plan, src: Tensor, window: Window, groups: int, exact: bool) -> None:
    """Declines 16-bit types where float32 Winograd on copies is faster."""
    if src.dtype != "float32":
        has_winograd = window[:3] == ((3, 3), (1, 1), (1, 1)) and groups == 1 and not exact
        is_large = src.shape[1] >= 16 and src[:, 0].size > _FEW_PIXELS
        plan.require(not (has_winograd and is_large), "Winograd in float32 is faster")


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
