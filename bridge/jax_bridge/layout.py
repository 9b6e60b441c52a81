"""Tensor layouts, and tensors that are not there."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, overload

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

from .spec import formats

__all__ = ["CHANNELS_FIRST", "CHANNELS_LAST", "ArrayLike", "Uninitialized", "to_layout"]

CHANNELS_FIRST, CHANNELS_LAST = "NCHW", "NHWC"


@jax.tree_util.register_static
@dataclass(frozen=True, init=False)
class Uninitialized:
    """A tensor with a shape and no storage. As a pytree it has no leaves, so it passes `jit`."""

    shape: tuple[int, ...]
    dtype: Any

    def __init__(self, shape: Sequence[int], dtype: DTypeLike = jnp.float32) -> None:
        object.__setattr__(self, "shape", tuple(shape))
        object.__setattr__(self, "dtype", jnp.dtype(dtype))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


ShapedTensor: TypeAlias = ArrayLike | Uninitialized
OptionalTensor: TypeAlias = ShapedTensor | None


def is_channels_last(layout: str, rank: int) -> bool:
    """Whether a layout, in any of its spellings, puts channels last. It must suit the rank."""
    if not isinstance(layout, str) or layout.upper() not in formats.PLAIN:
        raise ValueError(
            f"the layout must be one of {', '.join(formats.PLAIN)}, or blocked as nChw8c is, "
            f"got {layout!r}"
        )
    last, expected = formats.PLAIN[layout.upper()]
    if expected not in (None, rank) and rank > 2:
        raise ValueError(f"the layout {layout} is for rank {expected}, got rank {rank}")
    return last


def is_blocked(layout: str) -> bool:
    """Whether a layout keeps channels in blocks, as nChw8c does."""
    return isinstance(layout, str) and bool(formats.BLOCKED.fullmatch(layout))


@overload
def to_layout(x: None, src: str, dst: str, channels: int | None = None) -> None: ...
@overload
def to_layout(
    x: Uninitialized, src: str, dst: str, channels: int | None = None
) -> Uninitialized: ...
@overload
def to_layout(x: ArrayLike, src: str, dst: str, channels: int | None = None) -> jax.Array: ...
def to_layout(x: Any, src: str, dst: str, channels: int | None = None) -> Any:
    """Converts `x` from the layout `src` to the layout `dst`.

    Plain layouts are NCHW and NHWC, for any rank; NCW, NWC, NCL and NLC; NCDHW and NDHWC. Rank 2
    and below have no layout. `None` stays `None`, and `Uninitialized` has its shape changed.

    Blocked layouts are nCw8c, nChw16c, nCdhw16c and so on: arrays of shape (N, blocks, *spatial,
    block size), padded with zeros. To read one, say how many `channels` it holds.

    >>> to_layout(Uninitialized((8, 3, 32, 32)), "NCHW", "NHWC").shape
    (8, 32, 32, 3)
    """
    return convert(x, src, dst, channels, jax.lax.transpose)


def convert(x: Any, src: str, dst: str, channels: int | None, transpose: Callable[..., Any]) -> Any:
    """`to_layout`, with a choice of what moves the channels."""
    if x is not None and not isinstance(x, Uninitialized):
        x = jnp.asarray(x)
    if is_blocked(src):
        x, src = _shaped(_from_blocks, x, src, channels), CHANNELS_LAST
    if is_blocked(dst):
        return _shaped(_to_blocks, to_layout(x, src, CHANNELS_LAST), dst)
    rank = 0 if x is None else x.ndim
    if is_channels_last(src, rank) == is_channels_last(dst, rank) or rank < 3:
        return x
    to_last = is_channels_last(dst, rank)
    axes = (0, *range(2, rank), 1) if to_last else (0, rank - 1, *range(1, rank - 1))
    if isinstance(x, Uninitialized):
        return Uninitialized([x.shape[axis] for axis in axes], x.dtype)
    return transpose(x, axes)


def _shaped(convert: Callable[..., jax.Array], x: Any, *settings: Any) -> Any:
    """`convert(x, *settings)`, also for a tensor that is not there."""
    if not isinstance(x, Uninitialized):
        return None if x is None else convert(x, *settings)
    result = jax.eval_shape(lambda: convert(jnp.zeros(x.shape, x.dtype), *settings))
    return Uninitialized(result.shape, result.dtype)


def _blocking(layout: str) -> tuple[int, int]:
    """The rank of the plain tensor, and the channels in a block."""
    match = formats.BLOCKED.fullmatch(layout)
    assert match
    return 2 + len(match[1]), int(match[2])


def _to_blocks(x: jax.Array, layout: str) -> jax.Array:
    rank, size = _blocking(layout)
    if x.ndim != rank:
        raise ValueError(f"the layout {layout} is for rank {rank}, got rank {x.ndim}")
    padded = jnp.pad(x, [(0, 0)] * (rank - 1) + [(0, -x.shape[-1] % size)])
    return jnp.moveaxis(padded.reshape(*x.shape[:-1], padded.shape[-1] // size, size), -2, 1)


def _from_blocks(x: jax.Array, layout: str, channels: int | None) -> jax.Array:
    rank, size = _blocking(layout)
    if x.ndim != rank + 1 or x.shape[-1] != size:
        raise ValueError(
            f"the layout {layout} needs {rank + 1} axes, the last of size {size}, got {x.shape}"
        )
    room = x.shape[1] * size
    if channels is None or not room - size < channels <= room:
        raise ValueError(
            f"channels must be from {room - size + 1} to {room} for shape {x.shape} in {layout}, "
            f"got {channels}"
        )
    return jnp.moveaxis(x, 1, -2).reshape(x.shape[0], *x.shape[2:-1], room)[..., :channels]
