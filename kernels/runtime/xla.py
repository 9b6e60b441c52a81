"""The custom call, as JAX sees it."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import jax

from . import cache, call, native


@functools.cache
def register() -> str | None:
    """Makes the custom call known to XLA, without starting a backend.

    Returns why there are no CPU kernels, or None if there are.
    """
    if not native.is_built():
        return "this installation was built without CPU kernels"
    try:
        capsule = jax.ffi.pycapsule(ctypes.c_void_p(cache.handler()))
    except OSError as error:
        return f"the CPU kernels do not load ({error})"
    jax.ffi.register_ffi_target(call.TARGET, capsule, platform="cpu")
    return None


def custom_call(
    text: str, operands: Sequence[jax.Array], results: Sequence[Any]
) -> list[jax.Array]:
    """Runs the call `text` on row-major operands. `results` gives shapes and dtypes."""
    return list(jax.ffi.ffi_call(call.TARGET, results)(*operands, call=text))
