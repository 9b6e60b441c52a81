"""The process that holds one contender for one cell. It answers each JSON line with another."""

import ctypes
import gc
import importlib
import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from scripts.benchmark import machine
from scripts.benchmark.workload import Cell, Step, Workload


class Runner:
    """The requests that a worker serves."""

    step: Step

    def prepare(self, setup: str, cell: dict[str, Any], results: str) -> float:
        """Builds the step and saves its results. Returns its peak memory in MiB.

        That is the growth of the process over its size with only libraries and data loaded, so
        memory that a runtime keeps between calls counts, and a compiler's passing use does not.
        """
        module, function = setup.split(":")
        build = getattr(importlib.import_module(f"scripts.benchmark.runtimes.{module}"), function)
        workload = Workload.load(Cell(**cell))
        baseline = _reset_peak_memory()
        self.step = build(workload)
        self.step.run()
        _reset_peak_memory()
        result = self.step.run()
        peak = _mebibytes("VmHWM") - baseline
        np.savez(results, allow_pickle=False, **self.step.read(result))
        return peak

    def measure(self, seconds: float) -> float:
        """Calls the step for `seconds`, and at least once. Returns the median call in ms."""
        calls: list[float] = []
        while not calls or sum(calls) < seconds:
            start = time.perf_counter()
            self.step.run()
            calls.append(time.perf_counter() - start)
        # The first call finds the caches cold and the threads asleep.
        return 1e3 * statistics.median(calls[1:] or calls)


def _mebibytes(field: str) -> float:
    return int(machine.proc_fields("/proc/self/status")[field].split()[0]) / 1024


def _reset_peak_memory() -> float:
    """Hands freed memory back and restarts the high-water mark. Returns the resident MiB."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _mebibytes("VmRSS")


def serve(runner: Runner) -> None:
    # Runtimes print from native code, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(runner, method)(**arguments)), file=replies, flush=True)


if __name__ == "__main__":
    serve(Runner())
