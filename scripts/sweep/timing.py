"""Checks and times the steps of one case."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from scripts.benchmark.contest import relative_error

from .problem import Case
from .steps import Steps

_TOLERANCE = {"float32": 1e-4, "bfloat16": 5e-2}
_TURN_SECONDS = 0.008
#: For each round, how many times slower than the fastest a step may be and still get a turn. A
#: first turn can be several times too slow, while the heap grows.
_FAR_BEHIND = (math.inf, 20, 3)


@dataclass(frozen=True)
class Result:
    """Seconds for each call. The error is from the closer of the two rivals."""

    case: Case
    bridge: float
    stock: float
    error: float
    pytorch: float = math.inf

    @property
    def ratio(self) -> float:
        """The speed of jax-bridge over that of the faster rival."""
        return min(self.stock, self.pytorch) / self.bridge

    @property
    def is_right(self) -> bool:
        return self.error <= _TOLERANCE[self.case.dtype]


def measure(case: Case) -> Result:
    made = Steps(case)
    steps = {"bridge": made.bridge(), "stock": made.stock(), "pytorch": made.pytorch()}
    try:
        steps["pytorch"].run()
    except NotImplementedError:  # It lacks some ops in bfloat16.
        del steps["pytorch"]
    ours, *theirs = (step.read(step.run()) for step in steps.values())
    error = min(relative_error(ours, each) for each in theirs)
    return Result(case, error=error, **race({name: step.run for name, step in steps.items()}))


def race(runs: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    """Each function's seconds: the median call of its best turn."""
    best = dict.fromkeys(runs, math.inf)
    for factor in _FAR_BEHIND:
        limit = factor * min(best.values())
        for name, run in runs.items():
            if best[name] <= limit or best[name] < _TURN_SECONDS:
                best[name] = min(best[name], _turn(run))
    return best


def _turn(run: Callable[[], Any]) -> float:
    time.sleep(_TURN_SECONDS / 2)  # The threads of the last contender spin for a while.
    calls: list[float] = []
    spent = 0.0
    while spent < _TURN_SECONDS or (len(calls) < 3 and spent < 8 * _TURN_SECONDS):
        start = time.perf_counter()
        run()
        calls.append(time.perf_counter() - start)
        spent += calls[-1]
    return statistics.median_low(calls[1:] or calls)
