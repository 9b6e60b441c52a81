"""What the planners of dense convolutions share: ways to cut work, and what each costs.

Costs are in cycles of one core that starts two vector FMAs in each. They only rank choices.
"""

import itertools
from collections.abc import Iterator

from ..runtime.plan import Plan
from .blocks import Block

#: To move one float from beyond the second-level cache, and to hand out one task.
FAR, _TASK = 0.35, 500
#: The floats that any first-level cache holds.
NEAREST = 8192
#: To wake the other threads and wait for them.
_FORK = 3000


def ceil_divide(number: int, divisor: int) -> int:
    return -(-number // divisor)


def share(count: int, most: float) -> int:
    """The size of the fewest even pieces of `count` things that hold at most `most`, or 1."""
    return ceil_divide(count, ceil_divide(count, max(1, int(most))))


def shares(count: int) -> Iterator[int]:
    """Sizes of even pieces of `count` things, from the whole down to 1."""
    size = count
    yield size
    while size > 1:
        yield (size := share(count, min(size - 1, size * 0.75)))


def cuts(plan: Plan, count: int, tasks: int) -> list[int]:
    """Sizes of pieces of `count` things that, times `tasks`, make a few tasks for each thread."""
    pieces = (ceil_divide(plan.threads * each, tasks) for each in (1, 2, 4, 8))
    return sorted({count, *(ceil_divide(count, each) for each in pieces)})


def room(plan: Plan) -> int:
    """How many floats stay in a core's own cache while other data streams through it."""
    return plan.cache_bytes // 4 * 5 // 8


def can_prefetch(plan: Plan, floats: float) -> bool:
    """Whether this much of one stream, fetched ahead, would still be in cache when it is used."""
    return floats <= room(plan) / 2


def step(block: Block) -> float:
    """One step of a block's sum. Its loads compete a little with its FMAs, and may outlast them."""
    fmas, loads = block.rows * block.vectors / 2, (block.rows + block.vectors) / 2
    return max(fmas, loads) + loads / 8


def overlapped(compute: float, memory: float) -> float:
    """Prefetching hides most of the shorter of the two."""
    return max(compute, memory) + min(compute, memory) / 4


def parallel(plan: Plan, tasks: int, cycles: float, tail: float = 0.15) -> float:
    """A loop of tasks. Threads drift apart, so it ends with a `tail`, a part of a task."""
    if min(tasks, plan.threads) == 1:
        return tasks * (cycles + _TASK)
    return (ceil_divide(tasks, plan.threads) + tail) * (cycles + _TASK) + _FORK


def rectangles(rows: int, columns: int) -> Iterator[tuple[int, int]]:
    """Sizes of pieces of a grid, halving each side in turn."""
    heights, widths = (
        sorted({ceil_divide(count, 2**times) for times in range(min(count.bit_length() + 1, 7))})
        for count in (rows, columns)
    )
    return itertools.product(heights, widths)


def summing(plan: Plan, size: int, parts: int, is_exact: bool) -> float:
    """`panels.summed`, which has nothing to do for one part of exactly the weights' shape."""
    return 0 if parts == 1 and is_exact else size * (parts + 1) * FAR / plan.threads + _FORK
