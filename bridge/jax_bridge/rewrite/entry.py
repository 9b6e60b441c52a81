"""`accelerate`."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import jax

from ..op import Library
from . import passes
from .arguments import Signature, Skeleton, Updates

_P = ParamSpec("_P")
_R = TypeVar("_R")


@dataclass(frozen=True)
class Traced:
    """A call as a program from its arguments' arrays to its result's."""

    program: Any
    skeleton: Skeleton  # of the result, and of the leaves stored in the arguments
    updates: Updates


def trace(fn: Callable[..., Any], signature: Signature, arrays: Sequence[Any]) -> Traced:
    """Traces `fn` on a signature of `(args, kwargs)`."""
    found: list[Any] = []

    def flat(*tracers: Any) -> list[Any]:
        result, updates, stored = signature.call(lambda call: fn(*call[0], **call[1]), tracers)
        skeleton, outputs = Skeleton.of((result, stored))
        found.extend((skeleton, updates))
        return outputs

    # The custom rule gives the same derivative, and would hide a softmax from its neighbours.
    with jax.softmax_custom_jvp(False):
        return Traced(jax.make_jaxpr(flat)(*arrays), *found)


def accelerate(fn: Callable[_P, _R]) -> Callable[_P, _R]:
    """`fn` with its convolutions, norms, pools and matrix products rewritten to fused ops.

    The result takes and returns the same pytrees, has the same derivatives, and goes under any
    JAX transformation. Like `jax.jit`, it traces `fn` once for each set of array types; all
    arguments that are not arrays are static.

    >>> step = jax.jit(jax.grad(accelerate(loss)))
    """
    if not callable(fn):
        raise TypeError(f"accelerate takes a function, got {type(fn).__name__}")

    def fused(signature: Signature, generation: int, arrays: Sequence[Any]) -> Any:
        traced = trace(fn, signature, arrays)
        outputs = passes.rewrite(traced.program.jaxpr, traced.program.consts, (), arrays)
        return traced.skeleton, traced.updates, outputs

    fused.__name__ = getattr(fn, "__name__", type(fn).__name__)
    cached = jax.jit(fused, static_argnums=(0, 1))

    @functools.wraps(fn, updated=())
    def accelerated(*args: _P.args, **kwargs: _P.kwargs) -> Any:
        signature, arrays = Signature.of((args, kwargs))
        try:
            run = cached if signature.is_hashable() else fused
            skeleton, updates, outputs = run(signature, Library.generation, arrays)
            result, stored = skeleton.build(outputs)
            updates.apply(signature, stored)
            return result
        finally:
            signature.nodes.clear()

    return accelerated
