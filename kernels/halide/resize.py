"""Resizing images and its gradient, as weighted gathers. Tensors have channels last in memory.

Along each axis, the new pixel i lies at `(i + shift) * step - shift`, where `step` is a ratio.
"""

from collections.abc import Sequence

import numpy as np

from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import pool, taps

_Steps = Sequence[tuple[int, int]]


@kernel
def forward(plan: Plan, *, src: Tensor, dst: Tensor, steps: _Steps, rule: str) -> None:
    """`rule` is "floor" or "round" for the nearest pixel, and "corner" or "centre" for a blend."""
    tables, shares = zip(*_axes(plan, src, dst, steps, rule), strict=True)
    pool.weighted_sum(plan, taps.image(src), taps.image(dst), tables, *shares)


@kernel
def backward(plan: Plan, *, diff_src: Tensor, diff_dst: Tensor, steps: _Steps, rule: str) -> None:
    """`diff_src` = the gradient of `forward`."""
    tables, shares = [], []
    axes = _axes(plan, diff_src, diff_dst, steps, rule)
    for (table, share), length in zip(axes, diff_src.shape[2:], strict=True):
        tables.append(inverse := taps.inverse(table, length))
        shares.append(share[inverse.sources, inverse.places])
    pool.weighted_sum(
        plan, taps.image(diff_dst), taps.image(diff_src), (tables[0], tables[1]), *shares
    )


def _axes(
    plan: Plan, src: Tensor, dst: Tensor, steps: _Steps, rule: str
) -> list[tuple[taps.Taps, np.ndarray]]:
    """For each axis, the old pixels that each new one reads, and their weights."""
    plan.require_float32(src, dst)
    plan.prefer(src.shape[1] >= 8, "too few channels to fill a vector")
    found = []
    for old, new, (rise, run) in zip(src.shape[2:], dst.shape[2:], steps, strict=True):
        # Python's integers keep positions exact, in units of 1 / (2 * run).
        at = (2 * np.arange(new, dtype=object) + (rule == "centre")) * rise
        at += {"centre": -run, "round": run}.get(rule, 0)
        below, share = (at // (2 * run)).astype(int), (at % (2 * run) / (2 * run)).astype(float)
        if rule in ("floor", "round"):
            sources, shares = below[:, None], np.ones((new, 1))
        else:
            sources, shares = (
                np.stack([below, below + (share > 0)], 1),
                np.stack([1 - share, share], 1),
            )
        found.append((taps.Taps(sources.clip(0, old - 1), np.indices(shares.shape)[1]), shares))
    return found
