"""Widening for arithmetic, and narrowing for storage."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

_STORED = ("bfloat16", "float16", "float32", "float64", "int8", "uint8")


def widen(x: Any) -> Any:
    """`x` as float32, unless it is wider or absent."""
    return None if x is None else x.astype(_wide(x.dtype))


def stored(out_dtype: str, default: Any) -> Any:
    """The dtype that an `out_dtype` attribute asks for."""
    if out_dtype and out_dtype not in _STORED:
        raise ValueError(f"out_dtype must be one of {', '.join(_STORED)}, got {out_dtype!r}")
    return jnp.dtype(out_dtype or default)


def cast(x: jax.Array, dtype: Any) -> jax.Array:
    """`x` as `dtype`. An integer type gets the nearest value in its range, ties going to even."""
    if jnp.issubdtype(dtype, jnp.integer):
        x = jnp.clip(jnp.round(widen(x)), jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)
    return x.astype(dtype)


def accumulate(
    dtype: Any, product: Callable[..., jax.Array], x: jax.Array, y: jax.Array, *settings: Any
) -> jax.Array:
    """`product(x, y, *settings)` in float32 or wider, on its way to becoming `dtype`.

    Accelerators keep 16-bit operands where the result has their type: their matrix units sum in
    float32, and would run float32 operands at half the speed or less.
    """

    def wide(x: jax.Array, y: jax.Array) -> jax.Array:
        return product(widen(x), widen(y), *settings)

    def narrow(x: jax.Array, y: jax.Array) -> jax.Array:
        return widen(product(x, y, *settings))

    if x.dtype != dtype or x.dtype == _wide(x.dtype):
        return wide(x, y)
    return lax.platform_dependent(x, y, cpu=wide, default=narrow)


def _wide(dtype: Any) -> Any:
    return dtype if dtype == jnp.float64 else jnp.float32
