"""Caches stay bounded, nothing leaks, and a process ends cleanly however it ends."""

import gc
import re
import signal

import jax
import numpy as np
import pytest
from jax_bridge.kernels.runtime import cache, call, compiled

from jax_bridge import freeze, ops
from scripts import soak

from .processes import finish, python, start
from .support import normal

PRELUDE = """
import functools, itertools, resource, threading
import jax, jax.numpy as jnp, numpy as np
from jax_bridge import ops

x, w = jnp.ones((2, 48, 48, 32)), jnp.ones((32, 32, 3, 3))
step = jax.jit(lambda x: ops.conv2d(
    ops.conv2d(x, w, data_format="NHWC", paddings=1, implementation="onednn"),
    w, data_format="NHWC", paddings=1, fuse_activation="tanh"))
want = np.asarray(step(x))
"""


def test_many_shapes_evict_plans_but_no_live_program_loses_its_own(monkeypatch):
    monkeypatch.setattr(cache, "CAPACITY", 8)
    readings = soak.shapes(100)
    assert len(cache.entries()) <= 8
    assert readings[-1] - readings[1] < 8 << 20


def test_calls_leak_nothing():
    count = 20_000
    assert soak.calls(count) < 16 * count  # less than the smallest allocation for each


def test_packed_weights_go_with_their_frozen_function():
    gc.collect()
    before = compiled.packed_bytes()
    frozen = freeze(lambda w, x: ops.conv2d(x, w), normal(48, 48, 3, 3, seed=5))
    frozen(normal(1, 48, 8, 8)).block_until_ready()
    assert compiled.packed_bytes() > before
    del frozen
    gc.collect()
    assert compiled.packed_bytes() <= before


@pytest.mark.parametrize("error", [MemoryError, ValueError])
def test_a_failure_while_planning_is_an_exception_and_is_not_remembered(error, monkeypatch):
    x = np.ones((1, 8, 7, 11 + len(error.__name__)), np.float32)
    program = jax.jit(lambda x: ops.pool2d(x, kernel_size=1)).lower(x).compile()

    def fail(*arguments):
        raise error("while planning")

    with monkeypatch.context() as patch:
        patch.setattr(call, "plan", fail)
        with pytest.raises(Exception, match=f"jax-bridge: {error.__name__}: while planning"):
            program(x).block_until_ready()
    np.testing.assert_array_equal(program(x), x)


def test_ctrl_c_interrupts_and_leaves_the_library_usable():
    program = """
import os, signal, time
from jax_bridge.kernels.runtime import cache

def interrupted(work):
    try:
        work()
        time.sleep(60)
    except KeyboardInterrupt:
        print("interrupted", np.array_equal(step(x), want), flush=True)

def run_for_ever():
    print("running", flush=True)
    while True:
        step(x).block_until_ready()

def plan_under_a_signal(*arguments):
    cache._plan = plan
    os.kill(os.getpid(), signal.SIGINT)
    return plan(*arguments)

signal.signal(signal.SIGINT, signal.default_int_handler)
interrupted(run_for_ever)
pool = lambda: ops.pool2d(np.ones((1, 8, 2, 2), "f"), kernel_size=2).block_until_ready()
plan, cache._plan = cache._plan, plan_under_a_signal
interrupted(pool)
print(pool().sum())
"""
    process = start("-c", PRELUDE + program)
    assert process.stdout.readline() == "running\n", finish(process)
    process.send_signal(signal.SIGINT)
    assert finish(process) == "interrupted True\n" * 2 + "8.0\n"


def test_running_out_of_memory_is_an_exception():
    program = """
large = jax.device_put(np.ones((1, 2048, 2048, 16), np.float16))  # runs on a float32 copy
options = {"data_format": "NHWC", "kernel_size": 64, "implementation": "halide"}
pool = jax.jit(functools.partial(ops.pool2d, **options)).lower(large).compile()
limits = resource.getrlimit(resource.RLIMIT_AS)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20), limits[1]))
try:
    pool(large).block_until_ready()
except jax.errors.JaxRuntimeError as error:
    print(error, np.array_equal(step(x), want))
resource.setrlimit(resource.RLIMIT_AS, limits)
print(int(pool(large).min()))
"""
    printed = python("-c", PRELUDE + program)
    assert re.fullmatch(r".*jax-bridge: out of memory for \d+ bytes of scratch True\n1\n", printed)


@pytest.mark.parametrize(
    "work",
    [
        "for _ in range(30): x = step(x)",
        "y = jax.jit(lambda x: ops.pool2d(step(step(x)), kernel_size=2))(x)",
        "y = jax.jit(lambda x: jax.lax.fori_loop(0, 200, lambda _, x: step(x), x))(x)",
    ],
    ids=["queued", "not yet planned", "in a long loop"],
)
def test_exit_with_work_in_flight(work):
    process = start("-c", f"{PRELUDE}{work}\nraise SystemExit(7)")
    _, errors = process.communicate(timeout=300)
    assert (process.returncode, errors) == (7, "")
