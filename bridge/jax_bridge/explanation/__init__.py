"""`explain`: what runs on which kernel, and why the rest does not."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..rewrite import accelerate
from ..rewrite.arguments import Skeleton
from . import rows
from .table import Explanation, Row

__all__ = ["Explanation", "Row", "explain"]


def explain(
    fn: Callable[..., Any], *args: Any, profile: bool = False, **kwargs: Any
) -> Explanation:
    """How `accelerate(fn)` runs on these arguments. `fn` may be accelerated or frozen already.

    With `profile`, each op is also timed alone, on random data of its shapes.

    >>> print(explain(model, weights, images))
    """
    if not callable(fn):
        raise TypeError(f"explain takes a function and its arguments, got {type(fn).__name__}")
    skeleton, arrays = Skeleton.of(jax.tree.map(_placeholder, (args, kwargs)))

    def flat(*tracers: Any) -> Any:
        positional, named = skeleton.build(tracers)
        return Skeleton.of(accelerate(fn)(*positional, **named))[1]

    traced = jax.make_jaxpr(flat)(*arrays)
    return Explanation(tuple(rows.of(traced.jaxpr, profile)))


def _placeholder(leaf: Any) -> Any:
    is_shape = isinstance(leaf, jax.ShapeDtypeStruct)
    return np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape) if is_shape else leaf
