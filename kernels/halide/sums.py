"""Per-channel sums over rows: first over parts of the rows in parallel, then over the parts."""

import math

from ..runtime.plan import Plan
from ..runtime.tensor import Tensor
from . import pipeline, tasks
from .epilogue import filled

#: A part's sums take as many bytes as four of its rows, so shorter parts would waste bandwidth.
_FEWEST_ROWS = 64
#: An outlier in a part's first row magnifies rounding errors, by up to the part's length.
_MOST_ROWS = 4096


def partial(
    plan: Plan,
    name: str,
    shape: tuple[int, ...],
    is_planar: bool = False,
    /,
    **values: Tensor | float,
) -> Tensor:
    """Appends a pipeline that sums two terms over (N, rows, C). Returns (N, parts, 2, C)."""
    samples, rows, channels = shape
    blocks = channels if is_planar else math.ceil(channels / plan.target.lanes)
    wanted = math.ceil(
        tasks.count(plan, math.prod(shape)) / (samples * (blocks if is_planar else 1))
    )
    length = min(max(math.ceil(rows / wanted), _FEWEST_ROWS), _MOST_ROWS, rows)
    parts = math.ceil(rows / length)
    sums = plan.scratch((samples, parts, 2, channels), "float64")
    loops = {"blocks": blocks, "parts": parts} if is_planar else {"parts": parts, "blocks": blocks}
    sizes = tasks.sizes(plan, math.prod(shape), samples=samples, **loops)
    pipeline.add(plan, name, sums=sums, rows_per_part=length, **sizes, **values)
    return sums


def total(
    plan: Plan, sums: Tensor, term: int, out: Tensor | None, weight: Tensor | None = None
) -> None:
    """`out`, if wanted, = one term of `sums` over parts and samples, times `weight` (N, C)."""
    if out:
        weight = weight or filled(plan, 1, (sums.shape[0], sums.shape[-1]))
        pipeline.add(plan, "norm.total", sums=sums[:, :, term], weight=weight, out=out)
