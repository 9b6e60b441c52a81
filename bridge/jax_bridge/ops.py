"""Written by `jax-bridge generate`. Edit the specs, not this file."""

from __future__ import annotations

import collections.abc as _abc
import typing as _typing

import jax

from jax_bridge import wrapper as _wrapper
from jax_bridge.layout import CHANNELS_LAST, ArrayLike, OptionalTensor, ShapedTensor  # noqa: F401

_OPS = _wrapper.BUILTIN

__all__ = [
    "abs",
    "adaptive_pool1d",
    "adaptive_pool1d_grad",
    "adaptive_pool2d",
    "adaptive_pool2d_grad",
    "adaptive_pool3d",
    "adaptive_pool3d_grad",
    "add",
    "affine",
    "batch_norm",
    "batch_norm_grad",
    "bilinear_interp",
    "bilinear_interp_grad",
    "clip",
    "concat",
    "conv1d",
    "conv1d_grad",
    "conv1d_transpose",
    "conv1d_transpose_grad",
    "conv2d",
    "conv2d_grad",
    "conv2d_transpose",
    "conv2d_transpose_grad",
    "conv3d",
    "conv3d_grad",
    "conv3d_transpose",
    "conv3d_transpose_grad",
    "depthwise_conv2d",
    "depthwise_conv2d_grad",
    "dequantize",
    "divide",
    "elu",
    "exp",
    "fc",
    "fc_grad",
    "gelu",
    "group_norm",
    "group_norm_grad",
    "gru",
    "hardswish",
    "instance_norm",
    "instance_norm_grad",
    "inverted_residual",
    "layer_norm",
    "layer_norm_grad",
    "leaky_relu",
    "log_softmax",
    "log_softmax_grad",
    "lrn",
    "lrn_grad",
    "lstm",
    "matmul",
    "matmul_grad",
    "max",
    "mean",
    "min",
    "mish",
    "multiply",
    "nearest_interp",
    "nearest_interp_grad",
    "pool1d",
    "pool1d_grad",
    "pool2d",
    "pool2d_grad",
    "pool3d",
    "pool3d_grad",
    "prelu",
    "quantize",
    "quantized_conv1d",
    "quantized_conv1d_transpose",
    "quantized_conv2d",
    "quantized_conv2d_transpose",
    "quantized_conv3d",
    "quantized_conv3d_transpose",
    "quantized_matmul",
    "relu",
    "relu6",
    "reorder",
    "requantize",
    "rms_norm",
    "rms_norm_grad",
    "round",
    "scale",
    "scaled_dot_product_attention",
    "scaled_dot_product_attention_grad",
    "shuffle_channel",
    "sigmoid",
    "soft_relu",
    "softmax",
    "softmax_grad",
    "softplus",
    "sqrt",
    "subtract",
    "sum",
    "swish",
    "tanh",
]


@_wrapper.compiled
def relu(
    x: ArrayLike,
    *,
    implementation: str = "auto",
) -> jax.Array:
    """`max(x, 0)`. NaN stays NaN, and the slope at 0 is 0.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["relu"],
        implementation,
        x=x,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def relu6(
    x: ArrayLike,
    *,
    implementation: str = "auto",
) -> jax.Array:
    """`min(max(x, 0), 6)`, with slope 0 at both ends.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["relu6"],
        implementation,
        x=x,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def leaky_relu(
    x: ArrayLike,
    *,
    negative_slope: float = 0.02,
    implementation: str = "auto",
) -> jax.Array:
    """`x` from zero up, and `negative_slope * x` below.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["leaky_relu"],
        implementation,
        x=x, negative_slope=negative_slope,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def clip(
    x: ArrayLike,
    *,
    min: float = _wrapper.NEG_INF,
    max: float = _wrapper.INF,
    implementation: str = "auto",
) -> jax.Array:
    """`x` limited to the range from `min` to `max`, with slope 0 at both ends.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["clip"],
        implementation,
        x=x, min=min, max=max,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def gelu(
    x: ArrayLike,
    *,
    approximate: bool = False,
    implementation: str = "auto",
) -> jax.Array:
    """`x` times the normal distribution function of `x`, or its tanh approximation.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["gelu"],
        implementation,
        x=x, approximate=approximate,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def swish(
    x: ArrayLike,
    *,
    beta: float = 1.0,
    implementation: str = "auto",
) -> jax.Array:
    """`x * sigmoid(beta * x)`. With the default `beta` this is SiLU.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["swish"],
        implementation,
        x=x, beta=beta,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def hardswish(
    x: ArrayLike,
    *,
    implementation: str = "auto",
) -> jax.Array:
    """`x * relu6(x + 3) / 6`.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["hardswish"],
        implementation,
        x=x,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def mish(
    x: ArrayLike,
    *,
    implementation: str = "auto",
) -> jax.Array:
    """`x * tanh(softplus(x))`.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["mish"],
        implementation,
        x=x,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def sigmoid(
    x: ArrayLike,
    *,
    implementation: str = "auto",
) -> jax.Array:
    """`1 / (1 + exp(-x))`.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["sigmoid"],
        implementation,
        x=x,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def tanh(
    x: ArrayLike,
    *,
    implementation: str = "auto",
) -> jax.Array:
    """The hyperbolic tangent.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["tanh"],
        implementation,
        x=x,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def elu(
    x: ArrayLike,
    *,
    alpha: float = 1.0,
    implementation: str = "auto",
) -> jax.Array:
    """`x` above zero, and `alpha * (exp(x) - 1)` from zero down.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["elu"],
        implementation,
        x=x, alpha=alpha,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def exp(
    x: ArrayLike,
    *,
    implementation: str = "auto",
) -> jax.Array:
    """The exponential.

    Implementations, in order of preference: onednn.fused.activate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["exp"],
        implementation,
        x=x,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def abs(
    x: ArrayLike,
    *,
    implementation: str = "auto",
) -> jax.Array:
    """The absolute value.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["abs"],
        implementation,
        x=x,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def sqrt(
    x: ArrayLike,
    *,
    implementation: str = "auto",
) -> jax.Array:
    """The square root.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["sqrt"],
        implementation,
        x=x,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def round(
    x: ArrayLike,
    *,
    decimals: int = 0,
    implementation: str = "auto",
) -> jax.Array:
    """`x` rounded to `decimals` places, ties going to even.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["round"],
        implementation,
        x=x, decimals=decimals,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def scale(
    x: ArrayLike,
    *,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    implementation: str = "auto",
) -> jax.Array:
    """`x * scale + bias`, or `(x + bias) * scale` without `bias_after_scale`.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["scale"],
        implementation,
        x=x, scale=scale, bias=bias, bias_after_scale=bias_after_scale,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def softplus(
    x: ArrayLike,
    *,
    beta: float = 1.0,
    threshold: float = 20.0,
    implementation: str = "auto",
) -> jax.Array:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is over `threshold`.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["softplus"],
        implementation,
        x=x, beta=beta, threshold=threshold,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def soft_relu(
    x: ArrayLike,
    *,
    threshold: float = 40.0,
    implementation: str = "auto",
) -> jax.Array:
    """`log(1 + exp(x))`, with `x` first limited to plus and minus `threshold`.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["soft_relu"],
        implementation,
        x=x, threshold=threshold,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def prelu(
    x: ArrayLike,
    alpha: ArrayLike,
    *,
    data_format: str = "NCHW",
    mode: str = "all",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`x` from zero up, and `alpha * x` below. By `mode`, `alpha` has one value (`all`), one for
    each `channel`, or one for each `element` of a sample, with a batch axis of 1.

    In `data_format`: x, alpha. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["prelu"],
        implementation,
        x=x, alpha=alpha, data_format=data_format, mode=mode,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("alpha", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def affine(
    x: ArrayLike,
    scale: OptionalTensor = None,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    *,
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`fuse_activation(x * scale + bias + residual)` in one pass. `scale` and `bias` have one
    value for each position of the last axis.

    Implementations, in order of preference: halide.pointwise.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["affine"],
        implementation,
        x=x, scale=scale, bias=bias, residual=residual, fuse_activation=fuse_activation,
        fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def add(
    x: ArrayLike,
    y: ArrayLike,
    *,
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`fuse_activation(x + y)`, with NumPy's broadcasting.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["add"],
        implementation,
        x=x, y=y, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def subtract(
    x: ArrayLike,
    y: ArrayLike,
    *,
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`fuse_activation(x - y)`, with NumPy's broadcasting.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["subtract"],
        implementation,
        x=x, y=y, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def multiply(
    x: ArrayLike,
    y: ArrayLike,
    *,
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`fuse_activation(x * y)`, with NumPy's broadcasting.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["multiply"],
        implementation,
        x=x, y=y, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def divide(
    x: ArrayLike,
    y: ArrayLike,
    *,
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`fuse_activation(x / y)`, with NumPy's broadcasting.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["divide"],
        implementation,
        x=x, y=y, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def sum(
    x: ArrayLike,
    *,
    axis: _wrapper.Ints = (),
    keepdim: bool = False,
    implementation: str = "auto",
) -> jax.Array:
    """The sum over `axis`, or over all axes if it is empty.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["sum"],
        implementation,
        x=x, axis=axis, keepdim=keepdim,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def mean(
    x: ArrayLike,
    *,
    axis: _wrapper.Ints = (),
    keepdim: bool = False,
    implementation: str = "auto",
) -> jax.Array:
    """The mean over `axis`, or over all axes if it is empty.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["mean"],
        implementation,
        x=x, axis=axis, keepdim=keepdim,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def max(
    x: ArrayLike,
    *,
    axis: _wrapper.Ints = (),
    keepdim: bool = False,
    implementation: str = "auto",
) -> jax.Array:
    """The maximum over `axis`, or over all axes if it is empty. NaN wins.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["max"],
        implementation,
        x=x, axis=axis, keepdim=keepdim,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def min(
    x: ArrayLike,
    *,
    axis: _wrapper.Ints = (),
    keepdim: bool = False,
    implementation: str = "auto",
) -> jax.Array:
    """The minimum over `axis`, or over all axes if it is empty. NaN wins.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["min"],
        implementation,
        x=x, axis=axis, keepdim=keepdim,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def conv2d(
    input: ArrayLike,
    filter: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    scale: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int = 1,
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Convolution: `fuse_activation(conv(input, filter) * scale + bias + residual)`. `paddings`
    has one value for all sides, one for each axis, or low and high for each axis, and may be
    negative. `filter_format` is OIHW, HWIO or any other order of those letters.
    `precision=\"highest\"` rules out Winograd's algorithm. `out_dtype` defaults to the input's.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.by_tap.forward, halide.winograd.forward,
    halide.depthwise.forward, halide.direct.forward, onednn.conv.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv2d"],
        implementation,
        input=input, filter=filter, bias=bias, residual=residual, scale=scale, strides=strides,
        paddings=paddings, padding_algorithm=padding_algorithm, dilations=dilations, groups=groups,
        filter_format=filter_format, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha,
        fuse_beta=fuse_beta, precision=precision, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


class Conv2DGradResult(_typing.NamedTuple):
    """The outputs of `conv2d_grad`; None where one does not apply."""

    out: jax.Array
    filter_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def input_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def conv2d_grad(
    input: ShapedTensor,
    filter: ShapedTensor,
    out_grad: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int = 1,
    filter_format: str = "OIHW",
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> Conv2DGradResult:
    """The gradients of `conv2d`.

    In `data_format`: input, out_grad, residual, out. In `out_format`, which defaults to it:
    input_grad, residual_grad.

    Implementations, in order of preference: halide.by_tap.backward_data,
    halide.winograd.backward_data, halide.depthwise.backward_data, halide.direct.backward_data,
    onednn.conv.backward_data, halide.by_group.backward_data, halide.winograd.backward_weights,
    halide.depthwise.backward_weights, halide.direct.backward_weights,
    onednn.conv.backward_weights, halide.by_group.backward_weights, halide.norm.channel_sums,
    xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv2d_grad"],
        implementation,
        input=input, filter=filter, out_grad=out_grad, bias=bias, residual=residual, out=out,
        strides=strides, paddings=paddings, padding_algorithm=padding_algorithm,
        dilations=dilations, groups=groups, filter_format=filter_format, precision=precision,
        out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("input_grad", CHANNELS_LAST, out_format or data_format)
    _call.to_layout("residual_grad", CHANNELS_LAST, out_format or data_format)
    return Conv2DGradResult(*_call.outputs())


@_wrapper.compiled
def conv1d(
    input: ArrayLike,
    filter: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    scale: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int = 1,
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCL",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Convolution: `fuse_activation(conv(input, filter) * scale + bias + residual)`. `paddings`
    has one value for all sides, one for each axis, or low and high for each axis, and may be
    negative. `filter_format` is OIHW, HWIO or any other order of those letters.
    `precision=\"highest\"` rules out Winograd's algorithm. `out_dtype` defaults to the input's.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.by_tap.forward, halide.winograd.forward,
    halide.depthwise.forward, halide.direct.forward, onednn.conv.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv1d"],
        implementation,
        input=input, filter=filter, bias=bias, residual=residual, scale=scale, strides=strides,
        paddings=paddings, padding_algorithm=padding_algorithm, dilations=dilations, groups=groups,
        filter_format=filter_format, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha,
        fuse_beta=fuse_beta, precision=precision, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


class Conv1DGradResult(_typing.NamedTuple):
    """The outputs of `conv1d_grad`; None where one does not apply."""

    out: jax.Array
    filter_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def input_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def conv1d_grad(
    input: ShapedTensor,
    filter: ShapedTensor,
    out_grad: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int = 1,
    filter_format: str = "OIHW",
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCL",
    out_format: str | None = None,
    implementation: str = "auto",
) -> Conv1DGradResult:
    """The gradients of `conv1d`.

    In `data_format`: input, out_grad, residual, out. In `out_format`, which defaults to it:
    input_grad, residual_grad.

    Implementations, in order of preference: halide.by_tap.backward_data,
    halide.winograd.backward_data, halide.depthwise.backward_data, halide.direct.backward_data,
    onednn.conv.backward_data, halide.by_group.backward_data, halide.winograd.backward_weights,
    halide.depthwise.backward_weights, halide.direct.backward_weights,
    onednn.conv.backward_weights, halide.by_group.backward_weights, halide.norm.channel_sums,
    xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv1d_grad"],
        implementation,
        input=input, filter=filter, out_grad=out_grad, bias=bias, residual=residual, out=out,
        strides=strides, paddings=paddings, padding_algorithm=padding_algorithm,
        dilations=dilations, groups=groups, filter_format=filter_format, precision=precision,
        out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("input_grad", CHANNELS_LAST, out_format or data_format)
    _call.to_layout("residual_grad", CHANNELS_LAST, out_format or data_format)
    return Conv1DGradResult(*_call.outputs())


@_wrapper.compiled
def conv3d(
    input: ArrayLike,
    filter: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    scale: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int = 1,
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCDHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Convolution: `fuse_activation(conv(input, filter) * scale + bias + residual)`. `paddings`
    has one value for all sides, one for each axis, or low and high for each axis, and may be
    negative. `filter_format` is OIHW, HWIO or any other order of those letters.
    `precision=\"highest\"` rules out Winograd's algorithm. `out_dtype` defaults to the input's.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.by_tap.forward, halide.winograd.forward,
    halide.depthwise.forward, halide.direct.forward, onednn.conv.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv3d"],
        implementation,
        input=input, filter=filter, bias=bias, residual=residual, scale=scale, strides=strides,
        paddings=paddings, padding_algorithm=padding_algorithm, dilations=dilations, groups=groups,
        filter_format=filter_format, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha,
        fuse_beta=fuse_beta, precision=precision, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


class Conv3DGradResult(_typing.NamedTuple):
    """The outputs of `conv3d_grad`; None where one does not apply."""

    out: jax.Array
    filter_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def input_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def conv3d_grad(
    input: ShapedTensor,
    filter: ShapedTensor,
    out_grad: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int = 1,
    filter_format: str = "OIHW",
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCDHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> Conv3DGradResult:
    """The gradients of `conv3d`.

    In `data_format`: input, out_grad, residual, out. In `out_format`, which defaults to it:
    input_grad, residual_grad.

    Implementations, in order of preference: halide.by_tap.backward_data,
    halide.winograd.backward_data, halide.depthwise.backward_data, halide.direct.backward_data,
    onednn.conv.backward_data, halide.by_group.backward_data, halide.winograd.backward_weights,
    halide.depthwise.backward_weights, halide.direct.backward_weights,
    onednn.conv.backward_weights, halide.by_group.backward_weights, halide.norm.channel_sums,
    xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv3d_grad"],
        implementation,
        input=input, filter=filter, out_grad=out_grad, bias=bias, residual=residual, out=out,
        strides=strides, paddings=paddings, padding_algorithm=padding_algorithm,
        dilations=dilations, groups=groups, filter_format=filter_format, precision=precision,
        out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("input_grad", CHANNELS_LAST, out_format or data_format)
    _call.to_layout("residual_grad", CHANNELS_LAST, out_format or data_format)
    return Conv3DGradResult(*_call.outputs())


@_wrapper.compiled
def depthwise_conv2d(
    input: ArrayLike,
    filter: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    scale: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int | None = None,
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`conv2d` with one group for each input channel, unless `groups` says otherwise.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.by_tap.forward, halide.winograd.forward,
    halide.depthwise.forward, halide.direct.forward, onednn.conv.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["depthwise_conv2d"],
        implementation,
        input=input, filter=filter, bias=bias, residual=residual, scale=scale, strides=strides,
        paddings=paddings, padding_algorithm=padding_algorithm, dilations=dilations, groups=groups,
        filter_format=filter_format, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha,
        fuse_beta=fuse_beta, precision=precision, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


class DepthwiseConv2DGradResult(_typing.NamedTuple):
    """The outputs of `depthwise_conv2d_grad`; None where one does not apply."""

    out: jax.Array
    filter_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def input_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def depthwise_conv2d_grad(
    input: ShapedTensor,
    filter: ShapedTensor,
    out_grad: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int | None = None,
    filter_format: str = "OIHW",
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> DepthwiseConv2DGradResult:
    """The gradients of `depthwise_conv2d`.

    In `data_format`: input, out_grad, residual, out. In `out_format`, which defaults to it:
    input_grad, residual_grad.

    Implementations, in order of preference: halide.by_tap.backward_data,
    halide.winograd.backward_data, halide.depthwise.backward_data, halide.direct.backward_data,
    onednn.conv.backward_data, halide.by_group.backward_data, halide.winograd.backward_weights,
    halide.depthwise.backward_weights, halide.direct.backward_weights,
    onednn.conv.backward_weights, halide.by_group.backward_weights, halide.norm.channel_sums,
    xla.
    """
    _call = _wrapper.Invocation(
        _OPS["depthwise_conv2d_grad"],
        implementation,
        input=input, filter=filter, out_grad=out_grad, bias=bias, residual=residual, out=out,
        strides=strides, paddings=paddings, padding_algorithm=padding_algorithm,
        dilations=dilations, groups=groups, filter_format=filter_format, precision=precision,
        out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("input_grad", CHANNELS_LAST, out_format or data_format)
    _call.to_layout("residual_grad", CHANNELS_LAST, out_format or data_format)
    return DepthwiseConv2DGradResult(*_call.outputs())


@_wrapper.compiled
def conv2d_transpose(
    x: ArrayLike,
    filter: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    scale: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    output_padding: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    dilations: _wrapper.Ints = (1,),
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Transposed convolution, the gradient of a convolution to its input, followed by the same
    post-ops. `filter` is that convolution's own: its O axis has the channels of `x`, and its I
    axis the output channels of one group. `output_padding` adds to the high end of each axis,
    and SAME padding multiplies each size by its stride.

    In `data_format`: x, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.by_tap.backward_data,
    halide.winograd.backward_data, halide.depthwise.backward_data, halide.direct.backward_data,
    onednn.conv.backward_data, halide.by_group.backward_data, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv2d_transpose"],
        implementation,
        x=x, filter=filter, bias=bias, residual=residual, scale=scale, strides=strides,
        paddings=paddings, output_padding=output_padding, padding_algorithm=padding_algorithm,
        groups=groups, dilations=dilations, filter_format=filter_format,
        fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
        precision=precision, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


class Conv2DTransposeGradResult(_typing.NamedTuple):
    """The outputs of `conv2d_transpose_grad`; None where one does not apply."""

    out: jax.Array
    filter_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def x_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def conv2d_transpose_grad(
    x: ShapedTensor,
    filter: ShapedTensor,
    out_grad: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    output_padding: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    dilations: _wrapper.Ints = (1,),
    filter_format: str = "OIHW",
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> Conv2DTransposeGradResult:
    """The gradients of `conv2d_transpose`.

    In `data_format`: x, out_grad, residual, out. In `out_format`, which defaults to it: x_grad,
    residual_grad.

    Implementations, in order of preference: halide.by_tap.forward, halide.winograd.forward,
    halide.depthwise.forward, halide.direct.forward, onednn.conv.forward,
    halide.winograd.backward_weights, halide.depthwise.backward_weights,
    halide.direct.backward_weights, onednn.conv.backward_weights,
    halide.by_group.backward_weights, halide.norm.channel_sums, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv2d_transpose_grad"],
        implementation,
        x=x, filter=filter, out_grad=out_grad, bias=bias, residual=residual, out=out,
        strides=strides, paddings=paddings, output_padding=output_padding,
        padding_algorithm=padding_algorithm, groups=groups, dilations=dilations,
        filter_format=filter_format, precision=precision, out_dtype=out_dtype,
        data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    _call.to_layout("residual_grad", CHANNELS_LAST, out_format or data_format)
    return Conv2DTransposeGradResult(*_call.outputs())


@_wrapper.compiled
def conv1d_transpose(
    x: ArrayLike,
    filter: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    scale: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    output_padding: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    dilations: _wrapper.Ints = (1,),
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCL",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Transposed convolution, the gradient of a convolution to its input, followed by the same
    post-ops. `filter` is that convolution's own: its O axis has the channels of `x`, and its I
    axis the output channels of one group. `output_padding` adds to the high end of each axis,
    and SAME padding multiplies each size by its stride.

    In `data_format`: x, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.by_tap.backward_data,
    halide.winograd.backward_data, halide.depthwise.backward_data, halide.direct.backward_data,
    onednn.conv.backward_data, halide.by_group.backward_data, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv1d_transpose"],
        implementation,
        x=x, filter=filter, bias=bias, residual=residual, scale=scale, strides=strides,
        paddings=paddings, output_padding=output_padding, padding_algorithm=padding_algorithm,
        groups=groups, dilations=dilations, filter_format=filter_format,
        fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
        precision=precision, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


class Conv1DTransposeGradResult(_typing.NamedTuple):
    """The outputs of `conv1d_transpose_grad`; None where one does not apply."""

    out: jax.Array
    filter_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def x_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def conv1d_transpose_grad(
    x: ShapedTensor,
    filter: ShapedTensor,
    out_grad: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    output_padding: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    dilations: _wrapper.Ints = (1,),
    filter_format: str = "OIHW",
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCL",
    out_format: str | None = None,
    implementation: str = "auto",
) -> Conv1DTransposeGradResult:
    """The gradients of `conv1d_transpose`.

    In `data_format`: x, out_grad, residual, out. In `out_format`, which defaults to it: x_grad,
    residual_grad.

    Implementations, in order of preference: halide.by_tap.forward, halide.winograd.forward,
    halide.depthwise.forward, halide.direct.forward, onednn.conv.forward,
    halide.winograd.backward_weights, halide.depthwise.backward_weights,
    halide.direct.backward_weights, onednn.conv.backward_weights,
    halide.by_group.backward_weights, halide.norm.channel_sums, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv1d_transpose_grad"],
        implementation,
        x=x, filter=filter, out_grad=out_grad, bias=bias, residual=residual, out=out,
        strides=strides, paddings=paddings, output_padding=output_padding,
        padding_algorithm=padding_algorithm, groups=groups, dilations=dilations,
        filter_format=filter_format, precision=precision, out_dtype=out_dtype,
        data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    _call.to_layout("residual_grad", CHANNELS_LAST, out_format or data_format)
    return Conv1DTransposeGradResult(*_call.outputs())


@_wrapper.compiled
def conv3d_transpose(
    x: ArrayLike,
    filter: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    scale: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    output_padding: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    dilations: _wrapper.Ints = (1,),
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCDHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Transposed convolution, the gradient of a convolution to its input, followed by the same
    post-ops. `filter` is that convolution's own: its O axis has the channels of `x`, and its I
    axis the output channels of one group. `output_padding` adds to the high end of each axis,
    and SAME padding multiplies each size by its stride.

    In `data_format`: x, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.by_tap.backward_data,
    halide.winograd.backward_data, halide.depthwise.backward_data, halide.direct.backward_data,
    onednn.conv.backward_data, halide.by_group.backward_data, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv3d_transpose"],
        implementation,
        x=x, filter=filter, bias=bias, residual=residual, scale=scale, strides=strides,
        paddings=paddings, output_padding=output_padding, padding_algorithm=padding_algorithm,
        groups=groups, dilations=dilations, filter_format=filter_format,
        fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
        precision=precision, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


class Conv3DTransposeGradResult(_typing.NamedTuple):
    """The outputs of `conv3d_transpose_grad`; None where one does not apply."""

    out: jax.Array
    filter_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def x_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def conv3d_transpose_grad(
    x: ShapedTensor,
    filter: ShapedTensor,
    out_grad: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    output_padding: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    dilations: _wrapper.Ints = (1,),
    filter_format: str = "OIHW",
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    data_format: str = "NCDHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> Conv3DTransposeGradResult:
    """The gradients of `conv3d_transpose`.

    In `data_format`: x, out_grad, residual, out. In `out_format`, which defaults to it: x_grad,
    residual_grad.

    Implementations, in order of preference: halide.by_tap.forward, halide.winograd.forward,
    halide.depthwise.forward, halide.direct.forward, onednn.conv.forward,
    halide.winograd.backward_weights, halide.depthwise.backward_weights,
    halide.direct.backward_weights, onednn.conv.backward_weights,
    halide.by_group.backward_weights, halide.norm.channel_sums, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["conv3d_transpose_grad"],
        implementation,
        x=x, filter=filter, out_grad=out_grad, bias=bias, residual=residual, out=out,
        strides=strides, paddings=paddings, output_padding=output_padding,
        padding_algorithm=padding_algorithm, groups=groups, dilations=dilations,
        filter_format=filter_format, precision=precision, out_dtype=out_dtype,
        data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    _call.to_layout("residual_grad", CHANNELS_LAST, out_format or data_format)
    return Conv3DTransposeGradResult(*_call.outputs())


@_wrapper.compiled
def inverted_residual(
    input: ArrayLike,
    expand_filter: ArrayLike,
    depthwise_filter: ArrayLike,
    filter: ArrayLike,
    expand_bias: OptionalTensor = None,
    depthwise_bias: OptionalTensor = None,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    expand_scale: OptionalTensor = None,
    depthwise_scale: OptionalTensor = None,
    scale: OptionalTensor = None,
    *,
    expand_strides: _wrapper.Ints = (1,),
    expand_paddings: _wrapper.Ints = (0,),
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    dilations: _wrapper.Ints = (1,),
    min: float = 0.0,
    max: float = 6.0,
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    precision: str | jax.lax.Precision = "",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """MobileNet's block: three convolutions whose wide tensors stay in cache. The first, by
    `expand_filter`, and the second, which is depthwise, each apply their own scale and bias and
    then clip to `min` and `max`. The third is 1x1, and takes the post-ops of `conv2d`.
    `accelerate` and `freeze` find this block themselves. Here its gradients run on XLA, so
    train through those.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.inverted_residual.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["inverted_residual"],
        implementation,
        input=input, expand_filter=expand_filter, depthwise_filter=depthwise_filter, filter=filter,
        expand_bias=expand_bias, depthwise_bias=depthwise_bias, bias=bias, residual=residual,
        expand_scale=expand_scale, depthwise_scale=depthwise_scale, scale=scale,
        expand_strides=expand_strides, expand_paddings=expand_paddings, strides=strides,
        paddings=paddings, dilations=dilations, min=min, max=max, filter_format=filter_format,
        fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
        precision=precision, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def reorder(
    x: ArrayLike,
    *,
    data_format: str = "NCHW",
    out_dtype: jax.typing.DTypeLike = "",
    out_format: str | None = None,
    channels: int | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Converts `x` from `data_format` to `out_format`, either of which may be blocked, and to
    `out_dtype`. Integer types get the nearest value in their range.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["reorder"],
        implementation,
        x=x, data_format=data_format, out_dtype=out_dtype, channels=channels,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def shuffle_channel(
    x: ArrayLike,
    *,
    group: int = 1,
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Cuts the channels into `group` groups, and takes one from each group in turn.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["shuffle_channel"],
        implementation,
        x=x, group=group, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def concat(
    x: ArrayLike,
    y: ArrayLike,
    *,
    implementation: str = "auto",
) -> jax.Array:
    """`x` and then `y` along their last axis.

    Implementations, in order of preference: halide.pointwise.concatenate, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["concat"],
        implementation,
        x=x, y=y,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def matmul(
    x: ArrayLike,
    y: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    scale: OptionalTensor = None,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    implementation: str = "auto",
) -> jax.Array:
    """`fuse_activation(x @ y * scale + bias + residual)`, with NumPy's rules for ranks and batch
    axes. `scale` and `bias` have one value for each column of the result.

    Implementations, in order of preference: halide.linear.forward, onednn.linear.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["matmul"],
        implementation,
        x=x, y=y, bias=bias, residual=residual, scale=scale, transpose_x=transpose_x,
        transpose_y=transpose_y, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha,
        fuse_beta=fuse_beta, precision=precision, out_dtype=out_dtype,
    )
    _call.run()
    return _call.outputs()[0]


class MatmulGradResult(_typing.NamedTuple):
    """The outputs of `matmul_grad`; None where one does not apply."""

    out: jax.Array
    y_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def x_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def matmul_grad(
    x: ArrayLike,
    y: ArrayLike,
    out_grad: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    implementation: str = "auto",
) -> MatmulGradResult:
    """The gradients of `matmul`.

    Implementations, in order of preference: halide.linear.backward_x, onednn.linear.backward_x,
    halide.linear.backward_y, onednn.linear.backward_y, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["matmul_grad"],
        implementation,
        x=x, y=y, out_grad=out_grad, bias=bias, residual=residual, out=out, transpose_x=transpose_x,
        transpose_y=transpose_y, precision=precision, out_dtype=out_dtype,
    )
    _call.run()
    return MatmulGradResult(*_call.outputs())


@_wrapper.compiled
def fc(
    input: ArrayLike,
    w: ArrayLike,
    bias: OptionalTensor = None,
    *,
    in_num_col_dims: int = 1,
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    implementation: str = "auto",
) -> jax.Array:
    """A fully connected layer: `matmul` of the matrix `w` and `input`, whose axes from
    `in_num_col_dims` on are flattened into one.

    Implementations, in order of preference: halide.linear.forward, onednn.linear.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["fc"],
        implementation,
        input=input, w=w, bias=bias, in_num_col_dims=in_num_col_dims,
        fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
        precision=precision, out_dtype=out_dtype,
    )
    _call.run()
    return _call.outputs()[0]


class FcGradResult(_typing.NamedTuple):
    """The outputs of `fc_grad`; None where one does not apply."""

    out: jax.Array
    w_grad: jax.Array | None
    bias_grad: jax.Array | None

    @property
    def input_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def fc_grad(
    input: ArrayLike,
    w: ArrayLike,
    out_grad: ArrayLike,
    bias: OptionalTensor = None,
    out: OptionalTensor = None,
    *,
    in_num_col_dims: int = 1,
    precision: str | jax.lax.Precision = "",
    out_dtype: jax.typing.DTypeLike = "",
    implementation: str = "auto",
) -> FcGradResult:
    """The gradients of `fc`.

    Implementations, in order of preference: halide.linear.backward_x, onednn.linear.backward_x,
    halide.linear.backward_y, onednn.linear.backward_y, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["fc_grad"],
        implementation,
        input=input, w=w, out_grad=out_grad, bias=bias, out=out, in_num_col_dims=in_num_col_dims,
        precision=precision, out_dtype=out_dtype,
    )
    _call.run()
    return FcGradResult(*_call.outputs())


class BatchNormResult(_typing.NamedTuple):
    """The outputs of `batch_norm`; None where one does not apply."""

    out: jax.Array
    mean_out: jax.Array | None
    variance_out: jax.Array | None
    saved_mean: jax.Array | None
    saved_variance: jax.Array | None


@_wrapper.compiled
def batch_norm(
    x: ArrayLike,
    mean: OptionalTensor = None,
    variance: OptionalTensor = None,
    scale: OptionalTensor = None,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    *,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    data_format: str = "NCHW",
    use_global_stats: bool = False,
    fuse_with_relu: bool = False,
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "",
    out_format: str | None = None,
    channels: int | None = None,
    implementation: str = "auto",
) -> BatchNormResult:
    """Normalises each channel by the batch's statistics, or by the given ones if `is_test` or
    `use_global_stats` is set; then adds `residual` and applies the activation. `saved_mean` and
    `saved_variance` are the statistics used, the variance biased. `mean_out` and `variance_out`
    are `momentum * running + (1 - momentum) * batch`.

    In `data_format`: x, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: onednn.norm.forward, halide.norm.forward,
    gpu.norm.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["batch_norm"],
        implementation,
        x=x, mean=mean, variance=variance, scale=scale, bias=bias, residual=residual,
        is_test=is_test, momentum=momentum, epsilon=epsilon, data_format=data_format,
        use_global_stats=use_global_stats, fuse_with_relu=fuse_with_relu,
        fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
        out_dtype=out_dtype, channels=channels,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return BatchNormResult(*_call.outputs())


class BatchNormGradResult(_typing.NamedTuple):
    """The outputs of `batch_norm_grad`; None where one does not apply."""

    out: jax.Array
    scale_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def x_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def batch_norm_grad(
    x: ArrayLike,
    out_grad: ArrayLike,
    mean: OptionalTensor = None,
    variance: OptionalTensor = None,
    scale: OptionalTensor = None,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    saved_mean: OptionalTensor = None,
    saved_variance: OptionalTensor = None,
    *,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    data_format: str = "NCHW",
    use_global_stats: bool = False,
    fuse_with_relu: bool = False,
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "",
    out_format: str | None = None,
    channels: int | None = None,
    implementation: str = "auto",
) -> BatchNormGradResult:
    """The gradients of `batch_norm`.

    In `data_format`: x, out_grad, residual, out. In `out_format`, which defaults to it: x_grad,
    residual_grad.

    Implementations, in order of preference: halide.norm.backward, onednn.norm.backward,
    gpu.norm.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["batch_norm_grad"],
        implementation,
        x=x, out_grad=out_grad, mean=mean, variance=variance, scale=scale, bias=bias,
        residual=residual, out=out, saved_mean=saved_mean, saved_variance=saved_variance,
        is_test=is_test, momentum=momentum, epsilon=epsilon, data_format=data_format,
        use_global_stats=use_global_stats, fuse_with_relu=fuse_with_relu,
        fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
        out_dtype=out_dtype, channels=channels,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    _call.to_layout("residual_grad", CHANNELS_LAST, out_format or data_format)
    return BatchNormGradResult(*_call.outputs())


class GroupNormResult(_typing.NamedTuple):
    """The outputs of `group_norm`; None where one does not apply."""

    out: jax.Array
    saved_mean: jax.Array | None
    saved_variance: jax.Array | None


@_wrapper.compiled
def group_norm(
    x: ArrayLike,
    scale: OptionalTensor = None,
    bias: OptionalTensor = None,
    mean: OptionalTensor = None,
    variance: OptionalTensor = None,
    residual: OptionalTensor = None,
    *,
    epsilon: float = 1e-05,
    groups: int,
    data_format: str = "NCHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "",
    out_format: str | None = None,
    channels: int | None = None,
    implementation: str = "auto",
) -> GroupNormResult:
    """Normalises each sample's groups of channels, then adds `residual` and applies the
    activation. `mean` and `variance`, of shape (batch, groups), replace the statistics of `x`
    if given. `x` and `out_dtype` may also be int8 or uint8.

    In `data_format`: x, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: onednn.norm.forward, halide.norm.forward,
    gpu.norm.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["group_norm"],
        implementation,
        x=x, scale=scale, bias=bias, mean=mean, variance=variance, residual=residual,
        epsilon=epsilon, groups=groups, data_format=data_format, fuse_activation=fuse_activation,
        fuse_alpha=fuse_alpha, fuse_beta=fuse_beta, out_dtype=out_dtype, channels=channels,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return GroupNormResult(*_call.outputs())


class GroupNormGradResult(_typing.NamedTuple):
    """The outputs of `group_norm_grad`; None where one does not apply."""

    out: jax.Array
    scale_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def x_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def group_norm_grad(
    x: ArrayLike,
    out_grad: ArrayLike,
    scale: OptionalTensor = None,
    bias: OptionalTensor = None,
    mean: OptionalTensor = None,
    variance: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    saved_mean: OptionalTensor = None,
    saved_variance: OptionalTensor = None,
    *,
    epsilon: float = 1e-05,
    groups: int,
    data_format: str = "NCHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "",
    out_format: str | None = None,
    channels: int | None = None,
    implementation: str = "auto",
) -> GroupNormGradResult:
    """The gradients of `group_norm`.

    In `data_format`: x, out_grad, residual, out. In `out_format`, which defaults to it: x_grad,
    residual_grad.

    Implementations, in order of preference: halide.norm.backward, onednn.norm.backward,
    gpu.norm.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["group_norm_grad"],
        implementation,
        x=x, out_grad=out_grad, scale=scale, bias=bias, mean=mean, variance=variance,
        residual=residual, out=out, saved_mean=saved_mean, saved_variance=saved_variance,
        epsilon=epsilon, groups=groups, data_format=data_format, fuse_activation=fuse_activation,
        fuse_alpha=fuse_alpha, fuse_beta=fuse_beta, out_dtype=out_dtype, channels=channels,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    _call.to_layout("residual_grad", CHANNELS_LAST, out_format or data_format)
    return GroupNormGradResult(*_call.outputs())


class InstanceNormResult(_typing.NamedTuple):
    """The outputs of `instance_norm`; None where one does not apply."""

    out: jax.Array
    saved_mean: jax.Array | None
    saved_variance: jax.Array | None


@_wrapper.compiled
def instance_norm(
    x: ArrayLike,
    scale: OptionalTensor = None,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    *,
    epsilon: float = 1e-05,
    data_format: str = "NCHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "",
    out_format: str | None = None,
    channels: int | None = None,
    implementation: str = "auto",
) -> InstanceNormResult:
    """`group_norm` with one group for each channel.

    In `data_format`: x, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: onednn.norm.forward, halide.norm.forward,
    gpu.norm.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["instance_norm"],
        implementation,
        x=x, scale=scale, bias=bias, residual=residual, epsilon=epsilon, data_format=data_format,
        fuse_activation=fuse_activation, fuse_alpha=fuse_alpha, fuse_beta=fuse_beta,
        out_dtype=out_dtype, channels=channels,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return InstanceNormResult(*_call.outputs())


class InstanceNormGradResult(_typing.NamedTuple):
    """The outputs of `instance_norm_grad`; None where one does not apply."""

    out: jax.Array
    scale_grad: jax.Array | None
    bias_grad: jax.Array | None
    residual_grad: jax.Array | None

    @property
    def x_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def instance_norm_grad(
    x: ArrayLike,
    out_grad: ArrayLike,
    scale: OptionalTensor = None,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    out: OptionalTensor = None,
    saved_mean: OptionalTensor = None,
    saved_variance: OptionalTensor = None,
    *,
    epsilon: float = 1e-05,
    data_format: str = "NCHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "",
    out_format: str | None = None,
    channels: int | None = None,
    implementation: str = "auto",
) -> InstanceNormGradResult:
    """The gradients of `instance_norm`.

    In `data_format`: x, out_grad, residual, out. In `out_format`, which defaults to it: x_grad,
    residual_grad.

    Implementations, in order of preference: halide.norm.backward, onednn.norm.backward,
    gpu.norm.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["instance_norm_grad"],
        implementation,
        x=x, out_grad=out_grad, scale=scale, bias=bias, residual=residual, out=out,
        saved_mean=saved_mean, saved_variance=saved_variance, epsilon=epsilon,
        data_format=data_format, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha,
        fuse_beta=fuse_beta, out_dtype=out_dtype, channels=channels,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    _call.to_layout("residual_grad", CHANNELS_LAST, out_format or data_format)
    return InstanceNormGradResult(*_call.outputs())


class LayerNormResult(_typing.NamedTuple):
    """The outputs of `layer_norm`; None where one does not apply."""

    out: jax.Array
    mean: jax.Array | None
    variance: jax.Array | None


@_wrapper.compiled
def layer_norm(
    x: ArrayLike,
    scale: OptionalTensor = None,
    bias: OptionalTensor = None,
    *,
    epsilon: float = 1e-05,
    begin_norm_axis: int = -1,
    out_dtype: jax.typing.DTypeLike = "",
    implementation: str = "auto",
) -> LayerNormResult:
    """Normalises over the axes from `begin_norm_axis` on. `scale` and `bias` have the shape of
    those axes, or are flat. `mean` and the biased `variance` have the shape of the axes before
    them.

    Implementations, in order of preference: halide.norm.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["layer_norm"],
        implementation,
        x=x, scale=scale, bias=bias, epsilon=epsilon, begin_norm_axis=begin_norm_axis,
        out_dtype=out_dtype,
    )
    _call.run()
    return LayerNormResult(*_call.outputs())


class LayerNormGradResult(_typing.NamedTuple):
    """The outputs of `layer_norm_grad`; None where one does not apply."""

    out: jax.Array
    scale_grad: jax.Array | None
    bias_grad: jax.Array | None

    @property
    def x_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def layer_norm_grad(
    x: ArrayLike,
    out_grad: ArrayLike,
    scale: OptionalTensor = None,
    bias: OptionalTensor = None,
    out: OptionalTensor = None,
    mean: OptionalTensor = None,
    variance: OptionalTensor = None,
    *,
    epsilon: float = 1e-05,
    begin_norm_axis: int = -1,
    out_dtype: jax.typing.DTypeLike = "",
    implementation: str = "auto",
) -> LayerNormGradResult:
    """The gradients of `layer_norm`.

    Implementations, in order of preference: halide.norm.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["layer_norm_grad"],
        implementation,
        x=x, out_grad=out_grad, scale=scale, bias=bias, out=out, mean=mean, variance=variance,
        epsilon=epsilon, begin_norm_axis=begin_norm_axis, out_dtype=out_dtype,
    )
    _call.run()
    return LayerNormGradResult(*_call.outputs())


class RmsNormResult(_typing.NamedTuple):
    """The outputs of `rms_norm`; None where one does not apply."""

    out: jax.Array
    inverse_rms: jax.Array | None


@_wrapper.compiled
def rms_norm(
    x: ArrayLike,
    scale: OptionalTensor = None,
    *,
    epsilon: float = 1e-05,
    begin_norm_axis: int = -1,
    out_dtype: jax.typing.DTypeLike = "",
    implementation: str = "auto",
) -> RmsNormResult:
    """`x * inverse_rms * scale`, where `inverse_rms` is `1 / sqrt(mean(x ** 2) + epsilon)` over
    the axes from `begin_norm_axis` on. `scale` has the shape of those axes, or is flat.

    Implementations, in order of preference: halide.rms_norm.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["rms_norm"],
        implementation,
        x=x, scale=scale, epsilon=epsilon, begin_norm_axis=begin_norm_axis, out_dtype=out_dtype,
    )
    _call.run()
    return RmsNormResult(*_call.outputs())


class RmsNormGradResult(_typing.NamedTuple):
    """The outputs of `rms_norm_grad`; None where one does not apply."""

    out: jax.Array
    scale_grad: jax.Array | None

    @property
    def x_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def rms_norm_grad(
    x: ArrayLike,
    out_grad: ArrayLike,
    scale: OptionalTensor = None,
    out: OptionalTensor = None,
    inverse_rms: OptionalTensor = None,
    *,
    epsilon: float = 1e-05,
    begin_norm_axis: int = -1,
    out_dtype: jax.typing.DTypeLike = "",
    implementation: str = "auto",
) -> RmsNormGradResult:
    """The gradients of `rms_norm`.

    Implementations, in order of preference: halide.rms_norm.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["rms_norm_grad"],
        implementation,
        x=x, out_grad=out_grad, scale=scale, out=out, inverse_rms=inverse_rms, epsilon=epsilon,
        begin_norm_axis=begin_norm_axis, out_dtype=out_dtype,
    )
    _call.run()
    return RmsNormGradResult(*_call.outputs())


@_wrapper.compiled
def lrn(
    x: ArrayLike,
    *,
    n: int = 5,
    k: float = 2.0,
    alpha: float = 0.0001,
    beta: float = 0.75,
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Local response normalisation: `x / (k + alpha * s) ** beta`, where `s` sums the squares of
    `n` neighbouring channels. As in Paddle's op, `alpha` is not divided by `n`.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: onednn.lrn_forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["lrn"],
        implementation,
        x=x, n=n, k=k, alpha=alpha, beta=beta, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def lrn_grad(
    x: ArrayLike,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    n: int = 5,
    k: float = 2.0,
    alpha: float = 0.0001,
    beta: float = 0.75,
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `lrn`.

    In `data_format`: x, out_grad, out. In `out_format`, which defaults to it: x_grad.

    Implementations, in order of preference: onednn.lrn_backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["lrn_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, n=n, k=k, alpha=alpha, beta=beta, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def pool2d(
    x: ArrayLike,
    *,
    kernel_size: _wrapper.Ints | None = None,
    strides: _wrapper.Ints | None = None,
    paddings: _wrapper.Ints = (0,),
    ceil_mode: bool = False,
    exclusive: bool = True,
    pooling_type: str = "max",
    global_pooling: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Max or average pooling. `strides` default to `kernel_size`. A maximum keeps NaN. An average
    leaves padding out of its divisor if `exclusive`, and always leaves out what `ceil_mode`
    adds.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.pool.forward, onednn.pool.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["pool2d"],
        implementation,
        x=x, kernel_size=kernel_size, strides=strides, paddings=paddings, ceil_mode=ceil_mode,
        exclusive=exclusive, pooling_type=pooling_type, global_pooling=global_pooling,
        padding_algorithm=padding_algorithm, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def pool2d_grad(
    x: ShapedTensor,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    kernel_size: _wrapper.Ints | None = None,
    strides: _wrapper.Ints | None = None,
    paddings: _wrapper.Ints = (0,),
    ceil_mode: bool = False,
    exclusive: bool = True,
    pooling_type: str = "max",
    global_pooling: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `pool2d`.

    In `data_format`: x, out_grad, out. In `out_format`, which defaults to it: x_grad.

    Implementations, in order of preference: halide.pool.backward, onednn.pool.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["pool2d_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, kernel_size=kernel_size, strides=strides,
        paddings=paddings, ceil_mode=ceil_mode, exclusive=exclusive, pooling_type=pooling_type,
        global_pooling=global_pooling, padding_algorithm=padding_algorithm, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def pool1d(
    x: ArrayLike,
    *,
    kernel_size: _wrapper.Ints | None = None,
    strides: _wrapper.Ints | None = None,
    paddings: _wrapper.Ints = (0,),
    ceil_mode: bool = False,
    exclusive: bool = True,
    pooling_type: str = "max",
    global_pooling: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCL",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Max or average pooling. `strides` default to `kernel_size`. A maximum keeps NaN. An average
    leaves padding out of its divisor if `exclusive`, and always leaves out what `ceil_mode`
    adds.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.pool.forward, onednn.pool.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["pool1d"],
        implementation,
        x=x, kernel_size=kernel_size, strides=strides, paddings=paddings, ceil_mode=ceil_mode,
        exclusive=exclusive, pooling_type=pooling_type, global_pooling=global_pooling,
        padding_algorithm=padding_algorithm, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def pool1d_grad(
    x: ShapedTensor,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    kernel_size: _wrapper.Ints | None = None,
    strides: _wrapper.Ints | None = None,
    paddings: _wrapper.Ints = (0,),
    ceil_mode: bool = False,
    exclusive: bool = True,
    pooling_type: str = "max",
    global_pooling: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCL",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `pool1d`.

    In `data_format`: x, out_grad, out. In `out_format`, which defaults to it: x_grad.

    Implementations, in order of preference: halide.pool.backward, onednn.pool.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["pool1d_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, kernel_size=kernel_size, strides=strides,
        paddings=paddings, ceil_mode=ceil_mode, exclusive=exclusive, pooling_type=pooling_type,
        global_pooling=global_pooling, padding_algorithm=padding_algorithm, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def pool3d(
    x: ArrayLike,
    *,
    kernel_size: _wrapper.Ints | None = None,
    strides: _wrapper.Ints | None = None,
    paddings: _wrapper.Ints = (0,),
    ceil_mode: bool = False,
    exclusive: bool = True,
    pooling_type: str = "max",
    global_pooling: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCDHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Max or average pooling. `strides` default to `kernel_size`. A maximum keeps NaN. An average
    leaves padding out of its divisor if `exclusive`, and always leaves out what `ceil_mode`
    adds.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.pool.forward, onednn.pool.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["pool3d"],
        implementation,
        x=x, kernel_size=kernel_size, strides=strides, paddings=paddings, ceil_mode=ceil_mode,
        exclusive=exclusive, pooling_type=pooling_type, global_pooling=global_pooling,
        padding_algorithm=padding_algorithm, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def pool3d_grad(
    x: ShapedTensor,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    kernel_size: _wrapper.Ints | None = None,
    strides: _wrapper.Ints | None = None,
    paddings: _wrapper.Ints = (0,),
    ceil_mode: bool = False,
    exclusive: bool = True,
    pooling_type: str = "max",
    global_pooling: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCDHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `pool3d`.

    In `data_format`: x, out_grad, out. In `out_format`, which defaults to it: x_grad.

    Implementations, in order of preference: halide.pool.backward, onednn.pool.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["pool3d_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, kernel_size=kernel_size, strides=strides,
        paddings=paddings, ceil_mode=ceil_mode, exclusive=exclusive, pooling_type=pooling_type,
        global_pooling=global_pooling, padding_algorithm=padding_algorithm, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def adaptive_pool2d(
    x: ArrayLike,
    *,
    output_size: _wrapper.Ints,
    pooling_type: str = "avg",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Max or average pooling to `output_size`. Of n positions pooled to m, output i takes those
    from `floor(i * n / m)` up to `ceil((i + 1) * n / m)`.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.pool.forward, onednn.pool.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["adaptive_pool2d"],
        implementation,
        x=x, output_size=output_size, pooling_type=pooling_type, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def adaptive_pool2d_grad(
    x: ShapedTensor,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    output_size: _wrapper.Ints,
    pooling_type: str = "avg",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `adaptive_pool2d`.

    In `data_format`: x, out_grad, out. In `out_format`, which defaults to it: x_grad.

    Implementations, in order of preference: halide.pool.backward, onednn.pool.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["adaptive_pool2d_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, output_size=output_size, pooling_type=pooling_type,
        data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def adaptive_pool1d(
    x: ArrayLike,
    *,
    output_size: _wrapper.Ints,
    pooling_type: str = "avg",
    data_format: str = "NCL",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Max or average pooling to `output_size`. Of n positions pooled to m, output i takes those
    from `floor(i * n / m)` up to `ceil((i + 1) * n / m)`.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.pool.forward, onednn.pool.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["adaptive_pool1d"],
        implementation,
        x=x, output_size=output_size, pooling_type=pooling_type, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def adaptive_pool1d_grad(
    x: ShapedTensor,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    output_size: _wrapper.Ints,
    pooling_type: str = "avg",
    data_format: str = "NCL",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `adaptive_pool1d`.

    In `data_format`: x, out_grad, out. In `out_format`, which defaults to it: x_grad.

    Implementations, in order of preference: halide.pool.backward, onednn.pool.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["adaptive_pool1d_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, output_size=output_size, pooling_type=pooling_type,
        data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def adaptive_pool3d(
    x: ArrayLike,
    *,
    output_size: _wrapper.Ints,
    pooling_type: str = "avg",
    data_format: str = "NCDHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Max or average pooling to `output_size`. Of n positions pooled to m, output i takes those
    from `floor(i * n / m)` up to `ceil((i + 1) * n / m)`.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.pool.forward, onednn.pool.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["adaptive_pool3d"],
        implementation,
        x=x, output_size=output_size, pooling_type=pooling_type, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def adaptive_pool3d_grad(
    x: ShapedTensor,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    output_size: _wrapper.Ints,
    pooling_type: str = "avg",
    data_format: str = "NCDHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `adaptive_pool3d`.

    In `data_format`: x, out_grad, out. In `out_format`, which defaults to it: x_grad.

    Implementations, in order of preference: halide.pool.backward, onednn.pool.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["adaptive_pool3d_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, output_size=output_size, pooling_type=pooling_type,
        data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def quantize(
    x: ArrayLike,
    scale: ArrayLike,
    zero_point: OptionalTensor = None,
    *,
    axis: int = 1,
    out_dtype: jax.typing.DTypeLike = "int8",
    implementation: str = "auto",
) -> jax.Array:
    """`round(x / scale) + zero_point` as `out_dtype`, which is int8 or uint8. Ties go to even,
    values out of range saturate, and NaN becomes 0. `scale` and `zero_point` have one value, or
    one for each position along `axis`.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["quantize"],
        implementation,
        x=x, scale=scale, zero_point=zero_point, axis=axis, out_dtype=out_dtype,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def dequantize(
    x: ArrayLike,
    scale: ArrayLike,
    zero_point: OptionalTensor = None,
    *,
    axis: int = 1,
    out_dtype: jax.typing.DTypeLike = "float32",
    implementation: str = "auto",
) -> jax.Array:
    """`(x - zero_point) * scale` as `out_dtype`: the inverse of `quantize`.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["dequantize"],
        implementation,
        x=x, scale=scale, zero_point=zero_point, axis=axis, out_dtype=out_dtype,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def requantize(
    x: ArrayLike,
    scale: ArrayLike,
    out_scale: ArrayLike,
    zero_point: OptionalTensor = None,
    out_zero_point: OptionalTensor = None,
    *,
    axis: int = 1,
    out_dtype: jax.typing.DTypeLike = "int8",
    implementation: str = "auto",
) -> jax.Array:
    """`dequantize` by `scale` and `zero_point`, then `quantize` by `out_scale` and
    `out_zero_point`.

    Implementations, in order of preference: xla.
    """
    _call = _wrapper.Invocation(
        _OPS["requantize"],
        implementation,
        x=x, scale=scale, out_scale=out_scale, zero_point=zero_point, out_zero_point=out_zero_point,
        axis=axis, out_dtype=out_dtype,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def quantized_conv2d(
    input: ArrayLike,
    filter: ArrayLike,
    input_scale: ArrayLike,
    filter_scale: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    input_zero_point: OptionalTensor = None,
    filter_zero_point: OptionalTensor = None,
    out_scale: OptionalTensor = None,
    out_zero_point: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int = 1,
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "float32",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`conv2d` of an int8 or uint8 `input` and an int8 `filter`, summed exactly. `filter_scale`
    and `filter_zero_point` have one value, or one for each output channel; the other scales and
    zero points have one. `bias` and `residual` are real values. An integer `out_dtype` is
    quantized by `out_scale` and `out_zero_point`, after the activation.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: onednn.quantized.convolution, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["quantized_conv2d"],
        implementation,
        input=input, filter=filter, input_scale=input_scale, filter_scale=filter_scale, bias=bias,
        residual=residual, input_zero_point=input_zero_point, filter_zero_point=filter_zero_point,
        out_scale=out_scale, out_zero_point=out_zero_point, strides=strides, paddings=paddings,
        padding_algorithm=padding_algorithm, dilations=dilations, groups=groups,
        filter_format=filter_format, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha,
        fuse_beta=fuse_beta, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def quantized_conv1d(
    input: ArrayLike,
    filter: ArrayLike,
    input_scale: ArrayLike,
    filter_scale: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    input_zero_point: OptionalTensor = None,
    filter_zero_point: OptionalTensor = None,
    out_scale: OptionalTensor = None,
    out_zero_point: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int = 1,
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "float32",
    data_format: str = "NCL",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`conv2d` of an int8 or uint8 `input` and an int8 `filter`, summed exactly. `filter_scale`
    and `filter_zero_point` have one value, or one for each output channel; the other scales and
    zero points have one. `bias` and `residual` are real values. An integer `out_dtype` is
    quantized by `out_scale` and `out_zero_point`, after the activation.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: onednn.quantized.convolution, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["quantized_conv1d"],
        implementation,
        input=input, filter=filter, input_scale=input_scale, filter_scale=filter_scale, bias=bias,
        residual=residual, input_zero_point=input_zero_point, filter_zero_point=filter_zero_point,
        out_scale=out_scale, out_zero_point=out_zero_point, strides=strides, paddings=paddings,
        padding_algorithm=padding_algorithm, dilations=dilations, groups=groups,
        filter_format=filter_format, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha,
        fuse_beta=fuse_beta, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def quantized_conv3d(
    input: ArrayLike,
    filter: ArrayLike,
    input_scale: ArrayLike,
    filter_scale: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    input_zero_point: OptionalTensor = None,
    filter_zero_point: OptionalTensor = None,
    out_scale: OptionalTensor = None,
    out_zero_point: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    dilations: _wrapper.Ints = (1,),
    groups: int = 1,
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "float32",
    data_format: str = "NCDHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`conv2d` of an int8 or uint8 `input` and an int8 `filter`, summed exactly. `filter_scale`
    and `filter_zero_point` have one value, or one for each output channel; the other scales and
    zero points have one. `bias` and `residual` are real values. An integer `out_dtype` is
    quantized by `out_scale` and `out_zero_point`, after the activation.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: onednn.quantized.convolution, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["quantized_conv3d"],
        implementation,
        input=input, filter=filter, input_scale=input_scale, filter_scale=filter_scale, bias=bias,
        residual=residual, input_zero_point=input_zero_point, filter_zero_point=filter_zero_point,
        out_scale=out_scale, out_zero_point=out_zero_point, strides=strides, paddings=paddings,
        padding_algorithm=padding_algorithm, dilations=dilations, groups=groups,
        filter_format=filter_format, fuse_activation=fuse_activation, fuse_alpha=fuse_alpha,
        fuse_beta=fuse_beta, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def quantized_conv2d_transpose(
    input: ArrayLike,
    filter: ArrayLike,
    input_scale: ArrayLike,
    filter_scale: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    input_zero_point: OptionalTensor = None,
    filter_zero_point: OptionalTensor = None,
    out_scale: OptionalTensor = None,
    out_zero_point: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    output_padding: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    dilations: _wrapper.Ints = (1,),
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "float32",
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`conv2d_transpose` with the types, scales and zero points of `quantized_conv2d`.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: onednn.quantized.deconvolution, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["quantized_conv2d_transpose"],
        implementation,
        input=input, filter=filter, input_scale=input_scale, filter_scale=filter_scale, bias=bias,
        residual=residual, input_zero_point=input_zero_point, filter_zero_point=filter_zero_point,
        out_scale=out_scale, out_zero_point=out_zero_point, strides=strides, paddings=paddings,
        output_padding=output_padding, padding_algorithm=padding_algorithm, groups=groups,
        dilations=dilations, filter_format=filter_format, fuse_activation=fuse_activation,
        fuse_alpha=fuse_alpha, fuse_beta=fuse_beta, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def quantized_conv1d_transpose(
    input: ArrayLike,
    filter: ArrayLike,
    input_scale: ArrayLike,
    filter_scale: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    input_zero_point: OptionalTensor = None,
    filter_zero_point: OptionalTensor = None,
    out_scale: OptionalTensor = None,
    out_zero_point: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    output_padding: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    dilations: _wrapper.Ints = (1,),
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "float32",
    data_format: str = "NCL",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`conv2d_transpose` with the types, scales and zero points of `quantized_conv2d`.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: onednn.quantized.deconvolution, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["quantized_conv1d_transpose"],
        implementation,
        input=input, filter=filter, input_scale=input_scale, filter_scale=filter_scale, bias=bias,
        residual=residual, input_zero_point=input_zero_point, filter_zero_point=filter_zero_point,
        out_scale=out_scale, out_zero_point=out_zero_point, strides=strides, paddings=paddings,
        output_padding=output_padding, padding_algorithm=padding_algorithm, groups=groups,
        dilations=dilations, filter_format=filter_format, fuse_activation=fuse_activation,
        fuse_alpha=fuse_alpha, fuse_beta=fuse_beta, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def quantized_conv3d_transpose(
    input: ArrayLike,
    filter: ArrayLike,
    input_scale: ArrayLike,
    filter_scale: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    input_zero_point: OptionalTensor = None,
    filter_zero_point: OptionalTensor = None,
    out_scale: OptionalTensor = None,
    out_zero_point: OptionalTensor = None,
    *,
    strides: _wrapper.Ints = (1,),
    paddings: _wrapper.Ints = (0,),
    output_padding: _wrapper.Ints = (0,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    dilations: _wrapper.Ints = (1,),
    filter_format: str = "OIHW",
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "float32",
    data_format: str = "NCDHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """`conv2d_transpose` with the types, scales and zero points of `quantized_conv2d`.

    In `data_format`: input, residual. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: onednn.quantized.deconvolution, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["quantized_conv3d_transpose"],
        implementation,
        input=input, filter=filter, input_scale=input_scale, filter_scale=filter_scale, bias=bias,
        residual=residual, input_zero_point=input_zero_point, filter_zero_point=filter_zero_point,
        out_scale=out_scale, out_zero_point=out_zero_point, strides=strides, paddings=paddings,
        output_padding=output_padding, padding_algorithm=padding_algorithm, groups=groups,
        dilations=dilations, filter_format=filter_format, fuse_activation=fuse_activation,
        fuse_alpha=fuse_alpha, fuse_beta=fuse_beta, out_dtype=out_dtype, data_format=data_format,
    )
    _call.to_layout("input", data_format, CHANNELS_LAST)
    _call.to_layout("residual", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def quantized_matmul(
    x: ArrayLike,
    y: ArrayLike,
    x_scale: ArrayLike,
    y_scale: ArrayLike,
    bias: OptionalTensor = None,
    residual: OptionalTensor = None,
    x_zero_point: OptionalTensor = None,
    y_zero_point: OptionalTensor = None,
    out_scale: OptionalTensor = None,
    out_zero_point: OptionalTensor = None,
    *,
    transpose_y: bool = False,
    fuse_activation: str = "",
    fuse_alpha: float | None = None,
    fuse_beta: float | None = None,
    out_dtype: jax.typing.DTypeLike = "float32",
    implementation: str = "auto",
) -> jax.Array:
    """`matmul` of an int8 or uint8 `x` and an int8 `y`, summed exactly. Scales, zero points and
    post-ops are those of `quantized_conv2d`, with columns for channels.

    Implementations, in order of preference: onednn.quantized.matmul, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["quantized_matmul"],
        implementation,
        x=x, y=y, x_scale=x_scale, y_scale=y_scale, bias=bias, residual=residual,
        x_zero_point=x_zero_point, y_zero_point=y_zero_point, out_scale=out_scale,
        out_zero_point=out_zero_point, transpose_y=transpose_y, fuse_activation=fuse_activation,
        fuse_alpha=fuse_alpha, fuse_beta=fuse_beta, out_dtype=out_dtype,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def bilinear_interp(
    x: ArrayLike,
    *,
    out_h: int | None = None,
    out_w: int | None = None,
    scale: float | _abc.Sequence[float] = (),
    align_corners: bool = True,
    align_mode: int = 1,
    dense: bool = False,
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Resizes an image to `out_h` by `out_w`, or by the factors in `scale`. With `align_corners`
    the corner pixels' centres stay in place. Without it, `align_mode=0` keeps the image's edges
    in place, as `jax.image.resize` and PyTorch do, and `align_mode=1` the first pixel's centre.
    `dense` multiplies each axis by a matrix, as `jax.image.resize` does. The numbers are the
    same, but a NaN or an infinity makes the rest of its image NaN.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.resize.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["bilinear_interp"],
        implementation,
        x=x, out_h=out_h, out_w=out_w, scale=scale, align_corners=align_corners,
        align_mode=align_mode, dense=dense, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def bilinear_interp_grad(
    x: ShapedTensor,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    out_h: int | None = None,
    out_w: int | None = None,
    scale: float | _abc.Sequence[float] = (),
    align_corners: bool = True,
    align_mode: int = 1,
    dense: bool = False,
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `bilinear_interp`.

    In `data_format`: x, out_grad, out. In `out_format`, which defaults to it: x_grad.

    Implementations, in order of preference: halide.resize.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["bilinear_interp_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, out_h=out_h, out_w=out_w, scale=scale,
        align_corners=align_corners, align_mode=align_mode, dense=dense, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def nearest_interp(
    x: ArrayLike,
    *,
    out_h: int | None = None,
    out_w: int | None = None,
    scale: float | _abc.Sequence[float] = (),
    align_corners: bool = True,
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """Resizes an image to `out_h` by `out_w`, or by the factors in `scale`, by copying pixels.
    With `align_corners` each takes the nearest pixel, and without it the one at or before its
    position.

    In `data_format`: x. In `out_format`, which defaults to it: out.

    Implementations, in order of preference: halide.resize.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["nearest_interp"],
        implementation,
        x=x, out_h=out_h, out_w=out_w, scale=scale, align_corners=align_corners,
        data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.run()
    _call.to_layout("out", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


@_wrapper.compiled
def nearest_interp_grad(
    x: ShapedTensor,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    out_h: int | None = None,
    out_w: int | None = None,
    scale: float | _abc.Sequence[float] = (),
    align_corners: bool = True,
    data_format: str = "NCHW",
    out_format: str | None = None,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `nearest_interp`.

    In `data_format`: x, out_grad, out. In `out_format`, which defaults to it: x_grad.

    Implementations, in order of preference: halide.resize.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["nearest_interp_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, out_h=out_h, out_w=out_w, scale=scale,
        align_corners=align_corners, data_format=data_format,
    )
    _call.to_layout("x", data_format, CHANNELS_LAST)
    _call.to_layout("out_grad", data_format, CHANNELS_LAST)
    _call.to_layout("out", data_format, CHANNELS_LAST)  # skipped when absent
    _call.run()
    _call.to_layout("x_grad", CHANNELS_LAST, out_format or data_format)
    return _call.outputs()[0]


class LstmResult(_typing.NamedTuple):
    """The outputs of `lstm`; None where one does not apply."""

    out: jax.Array
    final_h: jax.Array | None
    final_c: jax.Array | None


@_wrapper.compiled
def lstm(
    x: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: OptionalTensor = None,
    bias_hh: OptionalTensor = None,
    weight_ih_stacked: OptionalTensor = None,
    initial_h: OptionalTensor = None,
    initial_c: OptionalTensor = None,
    sequence_length: OptionalTensor = None,
    *,
    time_major: bool = False,
    implementation: str = "auto",
) -> LstmResult:
    """Stacked LSTM layers on `x` of shape (batch, steps, inputs), or (steps, batch, inputs) if
    `time_major`. `weight_hh` is (layers, directions, 4 * hidden, hidden), with gates in the
    order input, forget, cell, output; two directions make it bidirectional. `weight_ih` is the
    first layer's (directions, 4 * hidden, inputs), and `weight_ih_stacked` the later layers'
    (layers - 1, directions, 4 * hidden, directions * hidden). Biases are (layers, directions, 4
    * hidden), and states (layers, directions, batch, hidden). Past a sample's
    `sequence_length`, its output is zero and its state stands still.

    Implementations, in order of preference: onednn.rnn.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["lstm"],
        implementation,
        x=x, weight_ih=weight_ih, weight_hh=weight_hh, bias_ih=bias_ih, bias_hh=bias_hh,
        weight_ih_stacked=weight_ih_stacked, initial_h=initial_h, initial_c=initial_c,
        sequence_length=sequence_length, time_major=time_major,
    )
    _call.run()
    return LstmResult(*_call.outputs())


class GruResult(_typing.NamedTuple):
    """The outputs of `gru`; None where one does not apply."""

    out: jax.Array
    final_h: jax.Array | None


@_wrapper.compiled
def gru(
    x: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: OptionalTensor = None,
    bias_hh: OptionalTensor = None,
    weight_ih_stacked: OptionalTensor = None,
    initial_h: OptionalTensor = None,
    sequence_length: OptionalTensor = None,
    *,
    time_major: bool = False,
    implementation: str = "auto",
) -> GruResult:
    """Stacked GRU layers, with the tensors of `lstm` but three gates: reset, update, candidate.
    The reset gate multiplies the hidden state's product and bias, as in `paddle.nn.GRU` and
    cuDNN.

    Implementations, in order of preference: onednn.rnn.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["gru"],
        implementation,
        x=x, weight_ih=weight_ih, weight_hh=weight_hh, bias_ih=bias_ih, bias_hh=bias_hh,
        weight_ih_stacked=weight_ih_stacked, initial_h=initial_h, sequence_length=sequence_length,
        time_major=time_major,
    )
    _call.run()
    return GruResult(*_call.outputs())


@_wrapper.compiled
def softmax(
    x: ArrayLike,
    *,
    axis: int = -1,
    implementation: str = "auto",
) -> jax.Array:
    """`exp(x)` divided by its sum along `axis`.

    Implementations, in order of preference: halide.softmax.forward, onednn.softmax.forward,
    xla.
    """
    _call = _wrapper.Invocation(
        _OPS["softmax"],
        implementation,
        x=x, axis=axis,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def softmax_grad(
    x: ArrayLike,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    axis: int = -1,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `softmax`.

    Implementations, in order of preference: halide.softmax.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["softmax_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, axis=axis,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def log_softmax(
    x: ArrayLike,
    *,
    axis: int = -1,
    implementation: str = "auto",
) -> jax.Array:
    """The logarithm of `softmax`, without its underflow.

    Implementations, in order of preference: halide.softmax.forward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["log_softmax"],
        implementation,
        x=x, axis=axis,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def log_softmax_grad(
    x: ArrayLike,
    out_grad: ArrayLike,
    out: OptionalTensor = None,
    *,
    axis: int = -1,
    implementation: str = "auto",
) -> jax.Array:
    """The gradients of `log_softmax`.

    Implementations, in order of preference: halide.softmax.backward, xla.
    """
    _call = _wrapper.Invocation(
        _OPS["log_softmax_grad"],
        implementation,
        x=x, out_grad=out_grad, out=out, axis=axis,
    )
    _call.run()
    return _call.outputs()[0]


@_wrapper.compiled
def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    mask: OptionalTensor = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    implementation: str = "auto",
) -> jax.Array:
    """`softmax(query @ key.T * scale) @ value` for each head, as `jax.nn.dot_product_attention`
    computes it. Tensors are (batch, length, heads, depth), and `key` and `value` may have fewer
    heads. `mask` broadcasts to (batch, heads, queries, keys) and is true where a query may
    look. With `is_causal`, query i looks at keys 0 to i. `scale` defaults to `1 / sqrt(depth)`.

    Implementations, in order of preference: onednn.attention.forward, gpu.attention.forward,
    xla.
    """
    _call = _wrapper.Invocation(
        _OPS["scaled_dot_product_attention"],
        implementation,
        query=query, key=key, value=value, mask=mask, scale=scale, is_causal=is_causal,
    )
    _call.run()
    return _call.outputs()[0]


class ScaledDotProductAttentionGradResult(_typing.NamedTuple):
    """The outputs of `scaled_dot_product_attention_grad`; None where one does not apply."""

    out: jax.Array
    key_grad: jax.Array | None
    value_grad: jax.Array | None

    @property
    def query_grad(self) -> jax.Array:
        return self.out


@_wrapper.compiled
def scaled_dot_product_attention_grad(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    out_grad: ArrayLike,
    mask: OptionalTensor = None,
    out: OptionalTensor = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    implementation: str = "auto",
) -> ScaledDotProductAttentionGradResult:
    """The gradients of `scaled_dot_product_attention`.

    Implementations, in order of preference: onednn.attention.backward, gpu.attention.backward,
    xla.
    """
    _call = _wrapper.Invocation(
        _OPS["scaled_dot_product_attention_grad"],
        implementation,
        query=query, key=key, value=value, out_grad=out_grad, mask=mask, out=out, scale=scale,
        is_causal=is_causal,
    )
    _call.run()
    return ScaledDotProductAttentionGradResult(*_call.outputs())
