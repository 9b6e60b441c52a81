"""What jax-bridge costs before it computes anything."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jax_bridge import freeze, ops

from .timing import race

_IMPORT = """
import sys, time
sys.dont_write_bytecode = False
import jax
start = time.perf_counter()
from jax_bridge import accelerate, freeze, ops
print(time.perf_counter() - start)
"""


def eager_calls() -> dict[str, float]:
    """Seconds for calls on tensors too small to matter. The first is the jitted `jnp` call."""
    x, filter = jnp.ones((1, 16, 2, 2)), jnp.ones((16, 16, 1, 1))
    add, frozen = jax.jit(jnp.add), freeze(lambda w, x: x + w, x)

    def convolve(family: str) -> Any:
        y = ops.conv2d(x, filter, fuse_activation="relu", implementation=family)
        return y.block_until_ready()

    calls: dict[str, Callable[[], Any]] = {
        "jitted jnp.add": lambda: add(x, x).block_until_ready(),
        "eager ops.add": lambda: ops.add(x, x).block_until_ready(),
        "eager ops.softmax": lambda: ops.softmax(x, axis=1).block_until_ready(),
        "frozen addition": lambda: frozen(x).block_until_ready(),
    }
    for family in "halide", "onednn":
        calls[f"eager ops.conv2d on {family}"] = functools.partial(convolve, family)
    for call in calls.values():
        call()
    return race(calls)


def import_seconds() -> float:
    """What the ops and the rewriter add to JAX's import, with bytecode cached as on installing."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-X", f"pycache_prefix={folder}", "-c", _IMPORT]
        return min(float(subprocess.check_output(command)) for _ in range(4))
