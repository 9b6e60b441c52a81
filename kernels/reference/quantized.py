"""Ops on 8-bit integers. A value q stands for `(q - zero_point) * scale`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ..runtime.records import Window
from . import conv as convolution
from .dtypes import cast, stored, widen

_Optional = jax.Array | None


def byte_type(name: str, dtype: Any) -> Any:
    """`dtype`, if it is int8 or uint8."""
    if str(dtype) not in ("int8", "uint8"):
        raise TypeError(f"{name} must be int8 or uint8, got {dtype}")
    return jnp.dtype(dtype)


def check_along(x: Any, axis: int, **parameters: Any) -> None:
    """Each parameter must have one value, or one for each position along an axis of `x`."""
    for name, each in parameters.items():
        if each is not None and each.shape:
            if not -x.ndim <= axis < x.ndim:
                raise ValueError(f"axis must be an axis of shape {x.shape}, got {axis}")
            _check_channels(name, each, x.shape[axis])


def check(
    names: tuple[str, str],
    x: Any,
    channels: int,
    scale: Any,
    zero_point: Any,
    out_scale: Any,
    out_zero_point: Any,
    out_dtype: str,
) -> Any:
    """The dtype of a product's result, if the types, scales and zero points fit."""
    byte_type(names[0], x.dtype)
    _check_channels(f"{names[1]}_scale", scale, channels)
    _check_channels(f"{names[1]}_zero_point", zero_point, channels)
    dtype = stored(out_dtype, "float32")
    if not jnp.issubdtype(dtype, jnp.integer) and (out_scale, out_zero_point) != (None, None):
        raise ValueError(f"out_scale and out_zero_point need an integer out_dtype, got {dtype}")
    return dtype


def quantize(
    x: jax.Array, scale: _Optional, zero_point: _Optional, axis: int, dtype: Any
) -> jax.Array:
    """Rounds before it adds the zero point, as ONNX does."""
    steps = jnp.round(widen(x) if scale is None else widen(x) / _along(scale, axis, x.ndim))
    return cast(steps if zero_point is None else steps + _along(zero_point, axis, x.ndim), dtype)


def dequantize(x: jax.Array, scale: jax.Array, zero_point: _Optional, axis: int) -> jax.Array:
    """The real values, in float32 or wider."""
    return _centred(x, zero_point, axis) * widen(_along(scale, axis, x.ndim))


def store(y: jax.Array, scale: _Optional, zero_point: _Optional, dtype: Any) -> jax.Array:
    """A product's result. The zero point is added before rounding, as oneDNN adds it."""
    y = y if scale is None else y / scale
    return cast(y if zero_point is None else y + zero_point, dtype)


def conv(
    x: jax.Array,
    filter: jax.Array,
    x_scale: jax.Array,
    filter_scale: jax.Array,
    x_zero_point: _Optional,
    filter_zero_point: _Optional,
    window: Window,
    groups: int,
    transposed: bool,
) -> jax.Array:
    """The real values of a convolution. Padding stands for real zeros."""
    if transposed and filter_zero_point is not None and filter_zero_point.ndim:
        by_group = filter_zero_point.reshape(groups, -1, *[1] * (x.ndim - 2))
        filter_zero_point = by_group.repeat(len(filter) // groups, axis=0)
    product = convolution.transposed if transposed else convolution.forward
    sums = _exactly(
        lambda x, filter: product(x, filter, window, groups, "highest"),
        _centred(x, x_zero_point, 1),
        _centred(filter, filter_zero_point, 0),
    )
    return sums * (x_scale * _along(filter_scale, 1, x.ndim))


def matmul(
    x: jax.Array,
    y: jax.Array,
    x_scale: jax.Array,
    y_scale: jax.Array,
    x_zero_point: _Optional,
    y_zero_point: _Optional,
) -> jax.Array:
    """The real values of a matrix product."""
    sums = _exactly(
        lambda x, y: jnp.matmul(x, y, precision="highest"),
        _centred(x, x_zero_point, -1),
        _centred(y, y_zero_point, -1),
    )
    return sums * (x_scale * _along(y_scale, -1, sums.ndim))


def _exactly(product: Callable[..., jax.Array], x: jax.Array, y: jax.Array) -> jax.Array:
    """Sums in int32 on the CPU. GPUs have no int32 convolution; float32 is exact up to 2**24."""
    return lax.platform_dependent(
        x,
        y,
        cpu=lambda x, y: widen(product(x, y)),
        default=lambda x, y: product(widen(x), widen(y)),
    )


def _centred(x: jax.Array, zero_point: _Optional, axis: int) -> jax.Array:
    x = x.astype(jnp.int32)
    return x if zero_point is None else x - _along(zero_point, axis, x.ndim).astype(jnp.int32)


def _along(values: jax.Array, axis: int, rank: int) -> jax.Array:
    """A vector, laid along an axis."""
    if values.ndim != 1:
        return values
    return values.reshape([-1 if each == axis % rank else 1 for each in range(rank)])


def _check_channels(name: str, values: Any, channels: int) -> None:
    if values is not None and values.shape not in ((), (channels,)):
        raise ValueError(f"{name} must have shape () or ({channels},), got {values.shape}")
