"""XLA's large buffers are kept between runs, within a bound, and go back when they lie idle."""

from .processes import python

PRELUDE = """
import os, resource, time
import jax, jax.numpy as jnp, numpy as np
from jax_bridge import ops
from scripts.soak import resident_bytes

MIB = 1 << 20
fill = jax.jit(lambda value, size: jnp.full(size * MIB // 4, value, jnp.float32), static_argnums=1)

def run_a_kernel():
    ops.pool2d(jnp.ones((1, 16, 8, 8)), kernel_size=2, implementation="halide").block_until_ready()

def faults_in_a_run():
    counts = []
    for _ in range(8):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        fill(1.0, 128).block_until_ready()
        counts.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    return min(counts)
"""
HUGE_PAGES = 64


def test_runs_fault_in_no_pages_once_a_kernel_has_run():
    program = "print(faults_in_a_run()); run_a_kernel(); print(faults_in_a_run())"
    before, after = map(int, python("-c", PRELUDE + program).split())
    assert before >= HUGE_PAGES > 8 * after


def test_it_can_be_turned_off():
    program = "run_a_kernel(); print(faults_in_a_run())"
    assert int(python("-c", PRELUDE + program, JAX_BRIDGE_RECYCLE="0")) >= HUGE_PAGES


def test_kept_memory_is_bounded_and_goes_back():
    program = """
run_a_kernel()
sizes = range(100, 112)
programs = [fill.lower(1.0, size).compile() for size in sizes]
start = resident_bytes()
for each in programs:
    each(1.0).block_until_ready()
    assert resident_bytes() - start < 3 * max(sizes) * MIB  # XLA may free one a little late
deadline = time.monotonic() + 60
while resident_bytes() - start > 40 * MIB:
    assert time.monotonic() < deadline, "idle blocks were not freed"
    time.sleep(0.1)
"""
    python("-c", PRELUDE + program)


def test_live_arrays_keep_their_values_across_threads_and_a_fork():
    program = """
from concurrent.futures import ThreadPoolExecutor

def churn(thread):
    live = {}
    for turn in range(100):
        value = float(1000 * thread + turn)
        live[turn % 7] = value, np.asarray(fill(value, 1 + turn % 2))
        assert all((array == value).all() for value, array in live.values())

run_a_kernel()
with ThreadPoolExecutor(4) as pool:
    list(pool.map(churn, range(4)))
inherited = fill(2.0, 8).block_until_ready()
if not (child := os.fork()):
    del inherited
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0 and (np.asarray(inherited) == 2).all()
"""
    python("-c", PRELUDE + program)
