"""What jax-bridge costs before it computes anything."""

import subprocess
import sys
import tempfile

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
    x, filter = jnp.ones((1, 4, 2, 2)), jnp.ones((4, 4, 1, 1))  # the convolution runs on a kernel
    add = jax.jit(jnp.add)
    convolve = jax.jit(lambda x, w: ops.conv2d(x, w, strides=(1, 1), fuse_activation="relu"))
    frozen = freeze(lambda w, x: x + w, x)
    calls = {
        "jitted jnp.add": lambda: add(x, x).block_until_ready(),
        "eager ops.add": lambda: ops.add(x, x).block_until_ready(),
        "eager ops.softmax": lambda: ops.softmax(x, axis=1).block_until_ready(),
        "jitted ops.conv2d": lambda: convolve(x, filter).block_until_ready(),
        "eager ops.conv2d": lambda: ops.conv2d(
            x, filter, strides=(1, 1), fuse_activation="relu"
        ).block_until_ready(),
        "frozen addition": lambda: frozen(x).block_until_ready(),
    }
    for call in calls.values():
        call()
    return race(calls)


def import_seconds() -> float:
    """What the ops and the rewriter add to JAX's import, with bytecode cached as on installing."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-X", f"pycache_prefix={folder}", "-c", _IMPORT]
        return min(float(subprocess.check_output(command)) for _ in range(4))
