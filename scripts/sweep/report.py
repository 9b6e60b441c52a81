"""A sweep's results as Markdown."""

import statistics
from collections.abc import Callable, Iterator, Sequence

from .timing import Result

TARGET = 0.9
HEADER = "| Speed | jax-bridge, µs | Stock JAX | PyTorch | Case |\n|---|---|---|---|---|"
#: Where PyTorch takes less than this, the cost of calling any JAX program decides the ratio.
_SHORT_SECONDS = 50e-6

_GROUPS: dict[str, Callable[[Result], bool]] = {
    "All": lambda r: True,
    "Channels-first convolutions with gradients": lambda r: r.case.is_convolution_training,
    "Convolutions": lambda r: "conv" in r.case.problem.op,
    "Pools": lambda r: "pool" in r.case.problem.op,
    "Norms": lambda r: "norm" in r.case.problem.op,
    "Other ops": lambda r: not any(each in r.case.problem.op for each in ("conv", "pool", "norm")),
    "float32": lambda r: r.case.dtype == "float32",
    "bfloat16": lambda r: r.case.dtype == "bfloat16",
    "Channels first": lambda r: r.case.problem.has_layout and not r.case.channels_last,
    "Channels last": lambda r: r.case.channels_last,
    "Inside scan": lambda r: r.case.way == "scan",
    "PyTorch takes under 50 µs": lambda r: r.pytorch < _SHORT_SECONDS,
}


def row(result: Result) -> str:
    times = (f"{1e6 * each:.0f}" for each in (result.bridge, result.stock, result.pytorch))
    wrong = "" if result.is_right else f" WRONG by {result.error:.1e}"
    return f"| {result.ratio:.2f}x | {' | '.join(times)} | {result.case}{wrong} |"


def summary(results: Sequence[Result]) -> Iterator[str]:
    """Geometric means of the speed over the faster rival, and over stock JAX alone."""
    yield f"| Cases | Count | Mean | Under {TARGET}x | Over stock JAX | Under {TARGET}x of it |"
    yield "|---" * 6 + "|"
    for name, belongs in _GROUPS.items():
        if group := list(filter(belongs, results)):
            columns = [each.ratio for each in group], [each.stock / each.bridge for each in group]
            cells = (
                f"{statistics.geometric_mean(ratios):.2f}x | {sum(r < TARGET for r in ratios)}"
                for ratios in columns
            )
            yield f"| {name} | {len(group)} | {' | '.join(cells)} |"
