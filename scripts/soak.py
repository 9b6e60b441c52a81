"""Long runs: `python -m scripts.soak threads|shapes|calls [AMOUNT]`. A fault is an error."""

import argparse
import ctypes
import faulthandler
import functools
import gc
import itertools
import mmap
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax_bridge.kernels.runtime import cache

from jax_bridge import freeze, ops

THREADS = 8
BRANCHES = 64
#: A round that takes this many seconds longer than it should is a deadlock.
_PATIENCE = 300
_SHAPES_PER_PROGRAM = 20


def _normal(*shape: int, seed: int = 0) -> jax.Array:
    return jax.device_put(np.random.default_rng(seed).standard_normal(shape, np.float32))


def _block(w: jax.Array, x: jax.Array, implementation: str = "auto") -> jax.Array:
    y = ops.conv2d(x, w, paddings=1, data_format="NHWC", implementation=implementation)
    y = ops.batch_norm(y, fuse_with_relu=True, data_format="NHWC").out
    return ops.pool2d(y, kernel_size=2, data_format="NHWC")


def _branches(w: jax.Array, x: jax.Array) -> list[jax.Array]:
    """Calls that XLA may run side by side, each with parallel loops of its own."""
    kernels = itertools.cycle(["halide.direct", "onednn"])
    return [
        ops.conv2d(x, w[index], paddings=1, data_format="NHWC", implementation=next(kernels))
        for index in range(BRANCHES)
    ]


def _convolve_each(w: jax.Array, images: list[jax.Array]) -> list[jax.Array]:
    kernels = itertools.cycle(["halide.winograd", "halide.direct", "onednn"])
    return [ops.conv2d(x, w, data_format="NHWC", implementation=next(kernels)) for x in images]


def threads(rounds: int, seconds: float = 0, pause: float = 0) -> int:
    """Each thread calls shared functions and one of its own. Returns the number of calls.

    They go on for `rounds` and for `seconds`, with a `pause` before each round. The first round
    races to make the plans.
    """
    w, x = _normal(32, 32, 3, 3), _normal(2, 24, 24, 32)
    gradient = jax.grad(lambda w, x: jnp.sum(_block(w, x) ** 2))
    shared: list[Callable[[], Any]] = [
        functools.partial(jax.jit(gradient), w, x),
        functools.partial(jax.jit(functools.partial(_block, implementation="onednn")), w, x),
        functools.partial(freeze(_block, w), x),
        functools.partial(jax.jit(_branches), _normal(BRANCHES, 16, 32, 3, 3), x[:1, :12, :12]),
    ]
    own = [
        functools.partial(jax.jit(_block), w, _normal(1, 16 + each, 20, 32, seed=each))
        for each in range(THREADS)
    ]
    first: dict[Callable[[], Any], list[bytes]] = {}
    deadline = time.monotonic() + seconds

    def work(mine: Callable[[], Any]) -> int:
        done = 0
        while done < rounds or time.monotonic() < deadline:
            time.sleep(pause and pause - time.monotonic() % pause)  # all threads wake together
            for function in (*shared, mine):
                result = [np.asarray(each).tobytes() for each in jax.tree.leaves(function())]
                assert first.setdefault(function, result) == result, "results differ between calls"
            done += 1
        return done * (len(shared) + 1)

    faulthandler.dump_traceback_later(seconds + _PATIENCE, exit=True)
    with ThreadPoolExecutor(THREADS) as pool:
        count = sum(pool.map(work, own))
    faulthandler.cancel_dump_traceback_later()
    return count


def shapes(count: int) -> list[int]:
    """Runs `count` distinct shapes and drops their programs.

    Returns the bytes in use after each fifth. One program stays alive throughout, and must still
    give its result at the end.
    """
    w, x = _normal(16, 16, 3, 3), _normal(1, 8, 8, 16)
    kept = jax.jit(_block).lower(w, x).compile()
    before, readings = np.asarray(kept(w, x)), []
    for part in np.array_split(np.arange(count), 5):
        for numbers in np.array_split(part, -(-len(part) // _SHAPES_PER_PROGRAM)):
            images = [np.ones((1, 3 + n % 71, 3 + n // 71, 16), np.float32) for n in numbers]
            jax.block_until_ready(jax.jit(_convolve_each)(w, images))
            assert len(cache.entries()) <= cache.CAPACITY, "the cache of plans outgrew its bound"
        jax.clear_caches()
        readings.append(resident_bytes())
    assert np.array_equal(kept(w, x), before), "a live program lost its plan"
    return readings


def calls(count: int) -> int:
    """Returns how many bytes `count` calls of a oneDNN and Halide program have left behind."""
    w, x = _normal(8, 8, 3, 3), _normal(1, 4, 4, 8)
    program = jax.jit(functools.partial(_block, implementation="onednn"))
    readings = []
    for times in (count // 10, count):
        for _ in range(times):
            program(w, x).block_until_ready()
        readings.append(resident_bytes())
    return readings[1] - readings[0]


def resident_bytes() -> int:
    """The process's memory, once what is free has gone back to the system."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=["threads", "shapes", "calls"])
    parser.add_argument("amount", type=int, nargs="?", help="seconds, shapes or calls")
    parser.add_argument("--pause", type=float, default=0, help="seconds between rounds of threads")
    options = parser.parse_args()
    if options.run == "threads":
        count = threads(3, 600 if options.amount is None else options.amount, options.pause)
        print(f"{count} calls from {THREADS} threads gave identical results")
    elif options.run == "shapes":
        print("MiB after each fifth:", *(each >> 20 for each in shapes(options.amount or 5000)))
    else:
        print(f"{calls(options.amount or 100_000)} bytes were left behind")


if __name__ == "__main__":
    main()
