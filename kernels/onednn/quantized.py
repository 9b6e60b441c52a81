"""Convolutions and matrix products of 8-bit integers, with exact sums on every CPU.

Before VNNI, x86 adds two products of bytes in 16 bits and saturates, and 255 * 127 * 2 does not
fit. There a zero goes after each value along the sum, so every pair holds a single product.
"""

import platform
from dataclasses import replace

from ..halide import convert
from ..runtime import native, products
from ..runtime.arguments import QuantizedConvolution, QuantizedProduct
from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import conv, linear, primitive


@kernel
def convolution(plan: Plan, call: QuantizedConvolution) -> None:
    is_depthwise = call.groups > 1 and call.is_depthwise  # it adds in 32 bits
    summed = None if is_depthwise and call.src.ndim < 5 else (1, 1)
    mask = 0b11 if call.groups > 1 else 0b1
    src, weights, attributes = _prepare(plan, call, call.src, call.weights, summed, mask)
    conv.convolve(plan, replace(call, src=src, weights=weights), attributes)


@kernel
def deconvolution(plan: Plan, call: QuantizedConvolution) -> None:
    """The transpose of the convolution that takes `dst` to `src`."""
    mask = 0b11 if call.groups > 1 else 0b1
    src, weights, attributes = _prepare(plan, call, call.src, call.weights, (1, 0), mask)
    conv.deconvolve(plan, replace(call, src=src, weights=weights), attributes)


@kernel
def matmul(plan: Plan, call: QuantizedProduct) -> None:
    x, y, out = products.matrices(plan, call)
    if _saturates() and y.ndim == 2:  # there oneDNN's matmul lacks code that its convolution has
        plain = vars(products.as_convolution(x, y, out, call.post_ops))
        quantized = QuantizedConvolution(**plain, scales=call.scales, zero_points=call.zero_points)
        return convolution(plan, quantized)
    x, y, attributes = _prepare(plan, call, x, y, (-1, -2), 1 << y.ndim - 1)
    linear.product(plan, x, y, out, call.post_ops, attributes)


def _prepare(
    plan: Plan,
    call: QuantizedConvolution | QuantizedProduct,
    src: Tensor,
    weights: Tensor,
    summed: tuple[int, int] | None,
    mask: int,
) -> tuple[Tensor, Tensor, primitive.Attributes]:
    """Operands whose sums along their `summed` axes are exact, and their scales and zero points."""
    plan.require(not call.zero_points[1], "oneDNN has no fast code for a zero point on the weights")
    plan.require(weights.dtype == "int8", "sums in float32 would not be exact")
    source, result = (each and _as_int32(plan, each) for each in call.zero_points[::2])
    if _saturates():
        if src.dtype == "int8":  # oneDNN would halve the weights to make room, and lose a bit
            source = _plus_128(plan, source)
            src = src if summed else convert.unsigned(plan, src)
        if summed:
            src = _spread(plan, src, summed[0], "uint8")
            weights = _spread(plan, weights, summed[1], "int8")
    attributes = primitive.Attributes()
    for argument, scale in zip(("src", "weights", "dst"), call.scales, strict=True):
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
