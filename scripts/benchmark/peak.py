"""Measures the float32 arithmetic limit of the machine, which bounds direct convolution."""

import ctypes
import shutil
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

# BLAS libraries can be far from the limit on CPUs newer than they are, so this loop finds it.
_FMA_LOOP = """
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#define CHAINS 12  // Enough to hide the latency, and few enough for 16 registers.
typedef float vector __attribute__((vector_size(4 * LANES)));

// Returns the number of FLOPs done.
double fma_loop(long steps) {
  volatile float opaque = 0.5f;
  vector factor = (vector){0} + opaque, chains[CHAINS];
  for (int c = 0; c < CHAINS; c++) chains[c] = factor * opaque;
  for (long step = 0; step < steps; step++)
#pragma GCC unroll 16
    for (int c = 0; c < CHAINS; c++) chains[c] = chains[c] * factor + factor;
  for (int c = 0; c < CHAINS; c++)
    for (int lane = 0; lane < LANES; lane++) opaque = chains[c][lane];
  return 2.0 * LANES * CHAINS * steps;
}
"""


def fma_gflops(threads: int, steps: int = 20_000_000) -> float | None:
    """The rate of multiply-adds on registers, or None without a C compiler."""
    if not shutil.which("cc"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder) / "fma.so")
        options = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(
            ["cc", *options, "-o", library, "-xc", "-"], input=_FMA_LOOP, text=True, check=True
        )
        loop = ctypes.CDLL(library).fma_loop
    loop.argtypes, loop.restype = [ctypes.c_long], ctypes.c_double
    with ThreadPoolExecutor(threads) as pool:
        seconds = _best_seconds(lambda: list(pool.map(loop, [steps] * threads)))
    return threads * steps * loop(1) / seconds / 1e9


def gemm_gflops(size: int = 2048) -> float:
    """The rate of a large matmul in NumPy's BLAS."""
    a, b, out = np.ones((3, size, size), np.float32)
    return 2 * size**3 / _best_seconds(lambda: np.matmul(a, b, out=out)) / 1e9


def _best_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=15))
