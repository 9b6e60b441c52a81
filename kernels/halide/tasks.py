"""Cuts the result of a memory-bound pipeline into tasks. See `kernels/pipelines/tasks.py`."""

import math
from collections.abc import Sequence

from ..runtime.plan import Plan
from ..targets import TARGETS

#: A task of this many elements takes several times as long as handing it to a thread.
ELEMENTS_PER_TASK = 16384
#: Enough to even out threads that start late; few enough that each streams a long stretch.
_TASKS_PER_THREAD = 4
#: A kernel that is alone in its call must accept it on every CPU, since programs are exported.
MOST_LANES = max(target.lanes for family in TARGETS.values() for target in family)


def count(plan: Plan, elements: int) -> int:
    """How many tasks should share work that touches this many elements."""
    most = _TASKS_PER_THREAD * plan.threads if plan.threads > 1 else 1
    return max(1, min(most, elements // ELEMENTS_PER_TASK))


def sizes(plan: Plan, elements: int, **loops: int) -> dict[str, int]:
    """A `NAME_per_task` argument for each loop, given by its length, the outermost first."""
    wanted, result = count(plan, elements), {}
    for name, length in loops.items():
        size = math.ceil(length / wanted)
        result[f"{name}_per_task"] = size
        wanted = max(1, round(wanted / math.ceil(length / size)))
    return result


def widest(widths: Sequence[int], channels: int) -> int:
    """The widest vector that the channels fill. The last vector overlaps the one before it."""
    return max(width for width in widths if width <= channels)


def of_image(
    plan: Plan, elements: int, shape: Sequence[int], width: int, tile: int = 1
) -> dict[str, int]:
    """`sizes` for (N, rows, columns, C), written `tile` columns by `width` channels at a time."""
    samples, rows, columns, channels = shape
    tiles, blocks = math.ceil(columns / tile), math.ceil(channels / width)
    return sizes(plan, elements, samples=samples, rows=rows, columns=tiles, blocks=blocks)
