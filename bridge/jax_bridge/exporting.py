"""Exports programs that hold the custom call."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from .kernels.runtime.call import TARGET


def export(
    fn: Callable[..., Any], *args: Any, platforms: Sequence[str] | None = None, **kwargs: Any
) -> jax.export.Exported:
    """`jax.export.export` for a function that uses jax-bridge.

    The result runs in any process that has imported `jax_bridge`, which chooses and packs for its
    own CPU. Arguments may be `jax.ShapeDtypeStruct`s, with a symbolic batch too.

    >>> blob = export(freeze(model, weights), images).serialize()
    >>> jax.export.deserialize(blob).call(images)
    """
    if not callable(fn):
        raise TypeError(f"export takes a function and its arguments, got {type(fn).__name__}")
    allowed = [jax.export.DisabledSafetyCheck.custom_call(TARGET)]
    jitted = fn if isinstance(fn, jax.stages.Wrapped) else jax.jit(fn)
    return jax.export.export(jitted, platforms=platforms, disabled_checks=allowed)(*args, **kwargs)
