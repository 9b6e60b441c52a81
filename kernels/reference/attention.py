"""Scaled dot-product attention on (batch, length, heads, depth) tensors."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .dtypes import widen


def checked_scale(query: Any, key: Any, value: Any, mask: Any, scale: float | None) -> float:
    """The factor for the scores, if the shapes fit one another."""
    batch, queries, heads, depth = query.shape
    if key.ndim != 4 or (key.shape[0], key.shape[3]) != (batch, depth) or heads % key.shape[2]:
        raise ValueError(
            f"key must have shape ({batch}, keys, a divisor of {heads}, {depth}), got {key.shape}"
        )
    if value.shape[:-1] != key.shape[:-1]:
        raise ValueError(f"value must have shape {(*key.shape[:-1], 'depth')}, got {value.shape}")
    scores = batch, heads, queries, key.shape[1]
    sizes = zip(() if mask is None else mask.shape[::-1], scores[::-1], strict=False)
    if mask is not None and (mask.ndim > 4 or any(have not in (1, want) for have, want in sizes)):
        raise ValueError(f"mask must broadcast to shape {scores}, got {mask.shape}")
    return 1 / math.sqrt(depth) if scale is None else scale


def forward(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    mask: jax.Array | None,
    scale: float,
    is_causal: bool,
) -> jax.Array:
    """A masked score is very negative but finite, so a query that sees no key averages them all."""
    group = query.shape[2] // key.shape[2]
    key, value = (jnp.repeat(each, group, axis=2) for each in (key, value))
    wide = widen(query).dtype
    scores = jnp.einsum("bqhd,bkhd->bhqk", query, key, preferred_element_type=wide) * scale
    for allowed in (mask, jnp.tri(query.shape[1], key.shape[1], dtype=bool) if is_causal else None):
        if allowed is not None:
            allowed = lax.broadcast_to_rank(allowed, 4)
            scores = jnp.where(allowed, scores, -0.7 * jnp.finfo(wide).max)
    weights = jax.nn.softmax(scores).astype(value.dtype)
    out = jnp.einsum("bhqk,bkhd->bqhd", weights, value, preferred_element_type=wide)
    return out.astype(query.dtype)
