"""Times a seeded sample of op calls against the faster of stock JAX and PyTorch. Linux only.

    python -m scripts.sweep --seed 1 --budget 240 --match 'conv3d.*gradients'

Prints the cases from slowest to fastest, then means and overheads. Exits with status 1 if a result
agrees with neither rival. `python -m scripts.sweep.models` times whole models.
"""

import argparse
import ctypes
import itertools
import re
import sys
import time
from pathlib import Path

import jax

from scripts.benchmark.cache import REPOSITORY

from . import overheads, report, sampling, timing

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def _keep_freed_memory() -> None:
    """Otherwise page faults on fresh results, which all three contenders pay, hide the ops."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_ARENA_MAX, 1)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=240, help="seconds")
    parser.add_argument("--match", default="", help="only cases that match this expression")
    parser.add_argument("--sample-only", action="store_true", help="skip the reported shapes")
    parser.add_argument("--lists", type=Path, default=REPOSITORY.parent / "shared/data/benchdnn")
    options = parser.parse_args()
    _keep_freed_memory()
    deadline, results = time.monotonic() + options.budget, []
    reported = () if options.sample_only else sampling.reported()
    for case in itertools.chain(reported, sampling.sample(options.seed, options.lists)):
        if time.monotonic() > deadline:
            break
        if re.search(options.match, str(case)):
            results.append(timing.measure(case))
            print(report.row(results[-1]), file=sys.stderr)
            if len(results) % 50 == 0:
                jax.clear_caches()
    results.sort(key=lambda result: result.ratio)
    print(report.HEADER, *map(report.row, results), "", *report.summary(results), "", sep="\n")
    if not options.match:
        for name, seconds in overheads.eager_calls().items():
            print(f"- {name}: {1e6 * seconds:.1f} µs a call")
        print(f"- importing adds {1e3 * overheads.import_seconds():.0f} ms to JAX's own import")
    return int(not all(result.is_right for result in results))


if __name__ == "__main__":
    sys.exit(main())
