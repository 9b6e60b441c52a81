"""Runs one cell: start every contender, check its results, then time them in turns."""

import dataclasses
import math
import random
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from tqdm import tqdm

from scripts.benchmark import machine
from scripts.benchmark.contenders import REFERENCE, Contender, find
from scripts.benchmark.networks import NETWORKS
from scripts.benchmark.process import ContenderError, Worker
from scripts.benchmark.results import Entry, Row
from scripts.benchmark.workload import Arrays, Cell, weights_file

# Rounding flips a few ReLUs and pooling choices, which moves some correct gradients by over 1%.
_TOLERANCE = {"inference": 1e-4, "training": 1e-1}
_TURN_SECONDS = 0.15
# A contender this many times slower than the fastest is timed for this many rounds only.
_FAR_BEHIND, _ROUNDS_WHEN_FAR_BEHIND = 3, 3


def run(cell: Cell, contenders: Sequence[Contender], rounds: int, logs: Path, bar: tqdm) -> Row:
    """Advances `bar` by one for each contender, and by one for each round."""
    weights_file(NETWORKS[cell.network])  # Made here, so that the workers only read it.
    with ExitStack() as stack:
        contest = _Contest(cell, logs, stack)
        row = Row(cell, contest.prepare(contenders, bar))
        for number in range(rounds):
            contest.time_round(row, number)
            bar.update()
    return row


def relative_error(actual: Arrays, expected: Arrays) -> float:
    """The worst array's relative L2 error, or infinity if the arrays cannot be compared.

    Some gradients are zero but for rounding, so small arrays are measured against a floor.
    """
    if {n: a.shape for n, a in actual.items()} != {n: a.shape for n, a in expected.items()}:
        return math.inf
    norms = {name: float(np.linalg.norm(array)) for name, array in expected.items()}
    floor = 1e-3 * max(norms.values())
    errors = [np.linalg.norm(actual[n] - expected[n]) / max(norms[n], floor) for n in expected]
    return float(np.max(errors)) if np.isfinite(errors).all() else math.inf


class _Contest:
    def __init__(self, cell: Cell, logs: Path, stack: ExitStack) -> None:
        self._cell, self._logs, self._stack = cell, logs, stack
        self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._workers: dict[str, Worker] = {}
        # Shut down after the workers are closed, so that an interrupt does not wait for them.
        self._pool = ThreadPoolExecutor(machine.cores())
        stack.callback(self._pool.shutdown, cancel_futures=True)

    def prepare(self, contenders: Sequence[Contender], bar: tqdm) -> list[Entry]:
        """Compiles side by side, as nothing is being timed yet."""
        reference = find(REFERENCE, self._cell.mode)
        starters = {each.name: each for each in (reference, *contenders)}
        jobs = {}
        # Peers come last in the list and compile the longest, so they start first.
        for name, contender in reversed(starters.items()):
            worker = Worker(contender.environment, self._logs / f"{self._cell}-{name}.log")
            self._stack.callback(worker.close)
            self._workers[name] = worker
            jobs[name] = self._pool.submit(self._start, contender)
        for contender in reversed(contenders):
            jobs[contender.name].result()
            bar.update()

        entries = [jobs[contender.name].result() for contender in contenders]
        stock = jobs[REFERENCE].result()
        for entry in entries:
            if entry.status == "ok":
                with self._recording_failure(entry):
                    self._check(entry, stock)
        return entries

    def time_round(self, row: Row, number: int) -> None:
        entries = list(row.timed.values())
        if entries and number >= _ROUNDS_WHEN_FAR_BEHIND:
            limit = _FAR_BEHIND * min(entry.median_ms for entry in entries)
            essential = row.fastest_peer
            entries = [each for each in entries if each.median_ms < limit or each is essential]
        random.Random(number).shuffle(entries)
        for entry in entries:
            with self._recording_failure(entry):
                worker = self._workers[entry.name]
                entry.rounds_ms.append(worker.call("measure", seconds=_TURN_SECONDS))

    def _start(self, contender: Contender) -> Entry:
        entry = Entry(contender.name, contender.label, contender.team)
        if missing := contender.missing():
            self._workers[entry.name].close()
            entry.status, entry.reason = "skipped", f"not installed: {', '.join(missing)}"
            return entry
        with self._recording_failure(entry):
            entry.peak_mib = self._workers[entry.name].call(
                "prepare",
                setup=contender.setup,
                cell=dataclasses.asdict(self._cell),
                results=str(self._results(entry)),
            )
        return entry

    def _check(self, entry: Entry, stock: Entry) -> None:
        if stock.status != "ok":
            raise ContenderError(f"cannot be checked, as stock JAX failed: {stock.reason}")
        with np.load(self._results(entry)) as actual, np.load(self._results(stock)) as expected:
            error = relative_error(dict(actual), dict(expected))
        tolerance = _TOLERANCE[self._cell.mode]
        if error > tolerance:
            raise ContenderError(f"differs from stock JAX by {error:.1e} (limit {tolerance:.0e})")
        entry.error = error

    def _results(self, entry: Entry) -> Path:
        return self._scratch / f"{entry.name}.npz"

    @contextmanager
    def _recording_failure(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except ContenderError as error:
            entry.status, entry.reason = "failed", str(error)
            self._workers[entry.name].close()
