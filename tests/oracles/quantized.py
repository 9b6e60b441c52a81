"""Quantized ops, as real ones on dequantized values."""

import numpy as np

from . import linear, window
from .activation import per_channel


def along(values, x, axis):
    return per_channel(values, x, axis) if np.ndim(values) else values


def saturate(x, dtype):
    if "int" not in dtype:
        return x
    return np.clip(np.rint(x), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def quantize(x, scale, zero_point=0, *, axis=1, out_dtype="int8"):
    return saturate(np.rint(x / along(scale, x, axis)) + along(zero_point, x, axis), out_dtype)


def dequantize(x, scale, zero_point=0, *, axis=1):
    return (x.astype(float) - along(zero_point, x, axis)) * along(scale, x, axis)


def requantize(x, scale, out_scale, zero_point=0, out_zero_point=0, *, axis=1, out_dtype="int8"):
    real = dequantize(x, scale, zero_point, axis=axis)
    return quantize(real, out_scale, out_zero_point, axis=axis, out_dtype=out_dtype)


def conv(
    input, filter, input_scale, filter_scale, input_zero_point=0, filter_zero_point=0, out_scale=1,
    out_zero_point=0, *, out_dtype="float32", transposed=False, **rest,
):  # fmt: skip
    if transposed:  # the output channels are spread over the groups and axis 1
        groups = rest.get("groups", 1)
        turned = window.grouped_filter(filter, "OIHW", groups).swapaxes(1, 2)
        flat = turned.reshape(-1, *turned.shape[2:])
        real = dequantize(flat, filter_scale, filter_zero_point, axis=0)
        weights = real.reshape(turned.shape).swapaxes(1, 2).reshape(filter.shape)
    else:
        weights = dequantize(filter, filter_scale, filter_zero_point, axis=0)
    function = window.conv_transpose if transposed else window.conv
    y = function(dequantize(input, input_scale, input_zero_point), weights, **rest)
    return saturate(y / out_scale + out_zero_point, out_dtype)


def matmul(
    x, y, x_scale, y_scale, x_zero_point=0, y_zero_point=0, out_scale=1, out_zero_point=0, *,
    transpose_y=False, out_dtype="float32", **fused,
):  # fmt: skip
    weights = dequantize(y.swapaxes(-1, -2) if transpose_y else y, y_scale, y_zero_point, axis=-1)
    real = linear.matmul(dequantize(x, x_scale, x_zero_point), weights, **fused)
    return saturate(real / out_scale + out_zero_point, out_dtype)


ORACLES = {
    "quantize": quantize,
    "dequantize": dequantize,
    "requantize": requantize,
    "quantized_matmul": matmul,
    **{f"quantized_conv{axes}d": conv for axes in (1, 2, 3)},
    **{
        f"quantized_conv{axes}d_transpose": lambda **given: conv(transposed=True, **given)
        for axes in (1, 2, 3)
    },
}
