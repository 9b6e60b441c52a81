"""`explain`: prints `jax_bridge.explain` for a function that is named on the command line."""

import os
import pkgutil
import sys
from collections.abc import Sequence

import numpy as np
from absl import app

from ..explanation import explain


def run(name: str, inputs: Sequence[str], *, profile: bool) -> int:
    """`inputs` are shapes. With none, the named function returns `(fn, *args)`."""
    sys.path.insert(0, os.getcwd())
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise app.UsageError(f"cannot find {name!r}, given as MODULE:FUNCTION: {error}") from None
    if inputs:
        arguments = [_random(text) for text in inputs]
    else:
        try:
            function, *arguments = function()
        except TypeError as error:
            raise app.UsageError(
                f"give {name} its --input shapes, or have it return (fn, *args): {error}"
            ) from None
    print(explain(function, *arguments, profile=profile))
    return 0


def _random(text: str) -> np.ndarray:
    sizes, _, dtype = text.partition(":")
    try:
        shape = [int(size) for size in sizes.replace(",", "x").split("x") if size]
        return np.asarray(np.random.default_rng(0).random(shape), dtype or "float32")
    except (TypeError, ValueError):
        raise app.UsageError(f"write --input as 8x224x224x3 or 8x16:int32, not {text!r}") from None
