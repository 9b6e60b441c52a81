"""What jax-bridge costs before it computes anything."""

import subprocess
import sys

import jax
import jax.numpy as jnp

from jax_bridge import ops

from .timing import race

_IMPORT = """
import time, jax
start = time.perf_counter()
from jax_bridge import accelerate, freeze, ops
print(time.perf_counter() - start)
"""


def eager_calls() -> dict[str, float]:
    """Seconds for calls on tensors too small to matter. The first is the jitted `jnp` call."""
    x, filter = jnp.ones((1, 2, 2, 2)), jnp.ones((2, 2, 1, 1))
    jitted = jax.jit(jnp.add)
    calls = {
        "jitted jnp.add": lambda: jitted(x, x).block_until_ready(),
        "ops.add": lambda: ops.add(x, x).block_until_ready(),
        "ops.softmax": lambda: ops.softmax(x, axis=1).block_until_ready(),
        "ops.conv2d": lambda: ops.conv2d(
            x, filter, strides=(1, 1), fuse_activation="relu"
        ).block_until_ready(),
    }
    for call in calls.values():
        call()
    return race(calls)


def import_seconds() -> float:
    """What importing the ops and the rewriter adds to JAX's import, at best of three."""
    runs = (subprocess.check_output([sys.executable, "-c", _IMPORT]) for _ in range(3))
    return min(map(float, runs))
