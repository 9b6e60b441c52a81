"""The custom call, as JAX sees it."""

import ctypes
from collections.abc import Sequence
from typing import Any

import jax

from . import cache, call


def register() -> None:
    """Makes the custom call known to XLA, without starting a backend."""
    capsule = jax.ffi.pycapsule(ctypes.c_void_p(cache.handler()))
    jax.ffi.register_ffi_target(call.TARGET, capsule, platform="cpu")


def custom_call(
    text: str, operands: Sequence[jax.Array], results: Sequence[Any]
) -> list[jax.Array]:
    """Runs the call `text` on row-major operands. `results` gives shapes and dtypes."""
    return list(jax.ffi.ffi_call(call.TARGET, results)(*operands, call=text))
