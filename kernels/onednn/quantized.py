"""Convolutions and matrix products of 8-bit integers, with exact sums on every CPU.

`scales` and `zero_points` each hold the source's, the weights' and the result's, or None.

Before VNNI, x86 adds two products of bytes in 16 bits and saturates, and 255 * 127 * 2 does not
fit. There a zero goes after each value along the sum, so every pair holds a single product.
"""

import platform

from ..halide import convert
from ..runtime import native
from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps, Window
from ..runtime.tensor import Tensor
from . import conv, linear, primitive

_Triple = tuple[Tensor | None, Tensor | None, Tensor | None]


@kernel
def convolution(
    plan: Plan,
    *,
    src: Tensor,
    weights: Tensor,
    dst: Tensor,
    scales: _Triple,
    zero_points: _Triple,
    window: Window,
    groups: int,
    post_ops: PostOps,
) -> None:
    """The other arguments are those of `onednn.conv.forward`."""
    is_depthwise = groups > 1 and groups == src.shape[1] == dst.shape[1]  # it adds in 32 bits
    summed = None if is_depthwise and src.ndim < 5 else (1, 1)
    mask = 0b11 if groups > 1 else 0b1
    src, weights, attributes = _prepare(plan, src, weights, summed, scales, zero_points, mask)
    conv.convolve(plan, src, weights, dst, window, groups, post_ops, attributes)


@kernel
def deconvolution(
    plan: Plan,
    *,
    src: Tensor,
    weights: Tensor,
    dst: Tensor,
    scales: _Triple,
    zero_points: _Triple,
    window: Window,
    groups: int,
    post_ops: PostOps,
) -> None:
    """The transpose of the convolution that takes `dst` to `src`."""
    mask = 0b11 if groups > 1 else 0b1
    src, weights, attributes = _prepare(plan, src, weights, (1, 0), scales, zero_points, mask)
    conv.deconvolve(plan, src, weights, dst, window, groups, post_ops, attributes)


@kernel
def matmul(
    plan: Plan,
    *,
    x: Tensor,
    y: Tensor,
    out: Tensor,
    scales: _Triple,
    zero_points: _Triple,
    transpose_y: bool,
    post_ops: PostOps,
) -> None:
    """`out = post_ops(x @ y)`."""
    x, y, out = linear.matrices(plan, x, y, out, False, transpose_y)
    if _saturates() and y.ndim == 2:  # there oneDNN's matmul lacks code that its convolution has
        return convolution(
            plan,
            **linear.as_convolution(x, y, out, post_ops),
            scales=scales,
            zero_points=zero_points,
        )
    x, y, attributes = _prepare(plan, x, y, (-1, -2), scales, zero_points, 1 << y.ndim - 1)
    linear.product(plan, x, y, out, post_ops, attributes)


def _prepare(
    plan: Plan,
    src: Tensor,
    weights: Tensor,
    summed: tuple[int, int] | None,
    scales: _Triple,
    zero_points: _Triple,
    mask: int,
) -> tuple[Tensor, Tensor, primitive.Attributes]:
    """Operands whose sums along their `summed` axes are exact, and their scales and zero points."""
    plan.require(not zero_points[1], "oneDNN has no fast code for a zero point on the weights")
    plan.require(weights.dtype == "int8", "sums in float32 would not be exact")
    source, result = (each and _as_int32(plan, each) for each in zero_points[::2])
    if _saturates():
        if src.dtype == "int8":  # oneDNN would halve the weights to make room, and lose a bit
            source = _plus_128(plan, source)
            src = src if summed else convert.unsigned(plan, src)
        if summed:
            src = _spread(plan, src, summed[0], "uint8")
            weights = _spread(plan, weights, summed[1], "int8")
    attributes = primitive.Attributes()
    for argument, scale in zip(("src", "weights", "dst"), scales, strict=True):
        attributes.quantize("scales", argument, scale, mask)
    attributes.quantize("zero_points", "src", source)
    attributes.quantize("zero_points", "dst", result)
    return src, weights, attributes


def _saturates() -> bool:
    has_vnni = native.has_isa("avx512_core_vnni") or (
        native.has_isa("avx2_vnni") and not native.has_isa("avx512_core")
    )
    return platform.machine() == "x86_64" and not has_vnni


def _spread(plan: Plan, tensor: Tensor, axis: int, dtype: str) -> Tensor:
    axis %= tensor.ndim
    order = [*(each for each in range(tensor.ndim) if each != axis), axis]
    doubled = convert.spread(plan, primitive.dense(plan, tensor.transpose(order)), dtype)
    return doubled.transpose([order.index(each) for each in range(tensor.ndim)])


def _as_int32(plan: Plan, value: Tensor) -> Tensor:
    if value.dtype == "int32":
        return value
    primitive.copy(plan, value, wide := plan.scratch((), "int32"))
    return wide


def _plus_128(plan: Plan, zero_point: Tensor | None) -> Tensor:
    if not zero_point:
        return plan.literal(128, "int32")
    moved = plan.scratch((), "int32")
    line = {"alg_kind": "eltwise_linear", "alpha": 1.0, "beta": 128.0}
    primitive.add(plan, "eltwise_forward", src=zero_point, dst=moved, **line)
    return moved
