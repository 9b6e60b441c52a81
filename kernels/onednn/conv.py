"""Convolution and its two gradients. A transposed convolution is the gradient to the source."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..halide import norm
from ..runtime.arguments import Convolution, SourceGradient, WeightsGradient
from ..runtime.plan import Plan, kernel
from ..runtime.records import Window
from ..runtime.tensor import Tensor
from . import fused, primitive

#: Below these, Winograd's transforms and conversions cost more than its fewer products save.
_FEW_CHANNELS, _FEW_PIXELS = 128, 2048


@kernel
def forward(plan: Plan, conv: Convolution) -> None:
    _leave_to_winograd(plan, conv, conv.src)
    convolve(plan, conv)


@kernel
def backward_data(plan: Plan, conv: SourceGradient) -> None:
    _leave_to_winograd(plan, conv, conv.dst)
    if any(conv.post_ops):
        return deconvolve(plan, replace(conv, src=conv.dst, dst=conv.src))
    values = {
        "diff_src": conv.src,
        "weights": _grouped(conv.weights, conv.groups),
        "diff_dst": conv.dst,
    }
    geometry = _geometry(plan, conv.window, conv.src, conv.dst)
    primitive.add(plan, "convolution_backward_data", **values, **geometry)


@kernel
def backward_weights(plan: Plan, conv: WeightsGradient) -> None:
    src, diff_weights, diff_dst, window = conv.src, conv.weights, conv.dst, conv.window
    _leave_to_winograd(plan, conv, src)

    def add(src: Tensor, diff_dst: Tensor, window: Window, total: Tensor) -> None:
        values = {"src": src, "diff_weights": _grouped(total, conv.groups), "diff_dst": diff_dst}
        geometry = _geometry(plan, window, src, diff_dst)
        primitive.add(plan, "convolution_backward_weights", **values, **geometry)

    pieces = list(_pieces(src, diff_dst, window))
    if len(pieces) < 2 or diff_weights.dtype != "float32":
        return add(src, diff_dst, window, diff_weights)
    whole, order = diff_weights.in_memory_order(), diff_weights.order
    totals = plan.scratch((len(pieces), *whole.shape))
    for index, piece in enumerate(pieces):
        add(*piece, totals[index].transpose([order.index(axis) for axis in range(whole.ndim)]))
    norm.channel_sums(plan, x=totals.reshape((len(pieces), -1)), y=None, out=whole.reshape((-1,)))


def _pieces(src: Tensor, dst: Tensor, window: Window) -> Iterator[tuple[Tensor, Tensor, Window]]:
    """Cuts a sum over pixels into short ones: by samples, or else along the first spatial axis."""
    if samples := primitive.LONGEST_SUM // dst[0, 0].size:
        for at in range(0, dst.shape[0], samples):
            yield src[at : at + samples], dst[at : at + samples], window
        return
    rows = max(1, primitive.LONGEST_SUM // dst[0, 0, 0].size)
    for sample, row in itertools.product(range(dst.shape[0]), range(0, dst.shape[2], rows)):
        part = dst[sample : sample + 1, :, row : row + rows]
        first = row * window.strides[0] - window.low[0]
        end = first + (part.shape[2] - 1) * window.strides[0] + window.extent[0]
        if end > 0 and first < src.shape[2]:  # otherwise these rows read only padding
            image = src[sample : sample + 1, :, max(first, 0) : end]
            yield image, part, window._replace(low=(max(-first, 0), *window.low[1:]))


def convolve(plan: Plan, conv: Convolution, attributes: primitive.Attributes | None = None) -> None:
    """Appends a convolution of any type."""
    values = {"src": conv.src, "weights": _grouped(conv.weights, conv.groups), "dst": conv.dst}
    geometry = _geometry(plan, conv.window, conv.src, conv.dst)
    fused.add(plan, "convolution_forward", conv.post_ops, attributes, **values, **geometry)


def deconvolve(
    plan: Plan, conv: Convolution, attributes: primitive.Attributes | None = None
) -> None:
    """Appends the transpose of the convolution that takes `dst` to `src`."""
    outputs = int(conv.groups > 1)
    swapped = _grouped(conv.weights, conv.groups).swapaxes(outputs, outputs + 1)
    geometry = _geometry(plan, conv.window, conv.dst, conv.src) | {
        "alg_kind": "deconvolution_direct"
    }
    values = {"src": conv.src, "weights": swapped, "dst": conv.dst}
    fused.add(plan, "deconvolution_forward", conv.post_ops, attributes, **values, **geometry)


def _leave_to_winograd(plan: Plan, conv: Convolution, src: Tensor) -> None:
    """Declines 16-bit types where float32 Winograd on copies is faster."""
    if src.dtype != "float32":
        has_winograd = (
            conv.window[:3] == ((3, 3), (1, 1), (1, 1)) and conv.groups == 1 and not conv.exact
        )
        is_large = min(conv.weights.shape[:2]) >= _FEW_CHANNELS and src[:, 0].size >= _FEW_PIXELS
        plan.require(not (has_winograd and is_large), "Winograd in float32 is faster")


def _grouped(weights: Tensor, groups: int) -> Tensor:
    return weights.reshape((groups, -1, *weights.shape[1:])) if groups > 1 else weights


def _geometry(plan: Plan, window: Window, src: Tensor, dst: Tensor) -> dict[str, Any]:
    plan.require(not window.is_vast, "the window has too many taps")
    plan.require(min(window.low) >= 0, "oneDNN takes no negative padding before the data")
    return {
        "alg_kind": "convolution_direct",
        "strides": window.strides,
        "dilates": [dilation - 1 for dilation in window.dilations],
        "padding_l": window.low,
        "padding_r": window.overhang(src.shape[2:], dst.shape[2:]),
    }
