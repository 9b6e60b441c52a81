"""Runs jit-compiled JAX models on the fastest kernels.

Names load on first use, so `jax_bridge.spec` and `jax_bridge.generator` work without JAX.
"""

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import ops
    from .explanation import explain
    from .exporting import export
    from .freezing import freeze
    from .layout import Uninitialized, to_layout
    from .loading import load
    from .rewrite import accelerate
    from .spec import SpecError

__all__ = [
    "SpecError", "Uninitialized", "accelerate", "explain", "export", "freeze", "load", "ops",
    "to_layout",
]  # fmt: skip

_HOMES = {
    "SpecError": "spec",
    "Uninitialized": "layout",
    "accelerate": "rewrite",
    "explain": "explanation",
    "export": "exporting",
    "freeze": "freezing",
    "load": "loading",
    "to_layout": "layout",
}

if not Path(__file__).with_name("kernels").exists():
    # A source tree keeps `kernels` and `op_specs` at its root; a wheel keeps them here.
    __path__.append(str(Path(__file__).parents[2]))

if importlib.util.find_spec("jax"):
    # Exported and cached programs need the custom call before any other name is used.
    importlib.import_module(".kernels.runtime.xla", __name__).register()


def _load(name: str) -> Any:
    if name == "ops":
        return importlib.import_module(".ops", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted(__all__)
