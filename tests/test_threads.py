"""The short form of `python -m scripts.soak threads`, and what kernels do to XLA's threads."""

import os
import time

import jax
import jax.numpy as jnp
import pytest

from jax_bridge import ops

from .processes import python
from .support import kernels_run


@pytest.mark.parametrize("pool", [1, 2, 16])
def test_eight_threads_and_64_branches_agree_and_finish(pool):
    printed = python("-m", "scripts.soak", "threads", 0, PJRT_NPROC=str(pool))
    assert printed == "120 calls from 8 threads gave identical results\n"


def test_helpers_that_change_cores_keep_their_affinity():
    x = jnp.ones((8, 32, 32, 32))
    step = jax.jit(lambda x: jnp.sin(ops.batch_norm(jnp.sin(x), data_format="NHWC").out))
    with kernels_run() as ran:
        for _ in range(200):
            step(x).block_until_ready()
    time.sleep(0.1)  # a helper may be in the middle of a move
    allowed = {frozenset(os.sched_getaffinity(int(each))) for each in os.listdir("/proc/self/task")}
    assert len(ran) == 200
    assert allowed == {frozenset(os.sched_getaffinity(0))}
