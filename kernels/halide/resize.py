"""Resizing images and its gradient, as weighted gathers. Tensors have channels last in memory.

Along each axis, the new pixel i lies at `(i + shift) * step - shift`, where `step` is a ratio.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import pipeline, pool, taps, tasks

_NEAREST = "floor", "round"
_Steps = Sequence[tuple[int, int]]
_Axes = Sequence[tuple[taps.Taps, np.ndarray]]


@kernel
def forward(
    plan: Plan, *, src: Tensor, dst: Tensor, steps: _Steps, rule: str, dense: bool = False
) -> None:
    """`rule` is "floor" or "round" for the nearest pixel, and "corner" or "centre" for a blend.

    With `dense`, NaN and infinity reach as far as in a product with each axis's matrix.
    """
    axes = rows, columns = _axes(plan, src, dst, steps, rule, dense)
    if rule in _NEAREST:
        return pool.copy(plan, taps.image(src), taps.image(dst), (rows[0], columns[0]))
    _apply(plan, src, dst, axes, dense)


@kernel
def backward(
    plan: Plan, *, diff_src: Tensor, diff_dst: Tensor, steps: _Steps, rule: str, dense: bool = False
) -> None:
    """`diff_src` = the gradient of `forward`."""
    inverses = []
    axes = _axes(plan, diff_src, diff_dst, steps, rule, dense)
    for (table, share), length in zip(axes, diff_src.shape[2:], strict=True):
        inverse = taps.inverse(table, length)
        inverses.append((inverse, share[inverse.sources, inverse.places]))
    _apply(plan, diff_dst, diff_src, inverses, dense)


def _apply(plan: Plan, src: Tensor, dst: Tensor, axes: _Axes, dense: bool) -> None:
    src, dst = taps.image(src), taps.image(dst)
    tables, shares = zip(*axes, strict=True)
    pool.weighted_sum(plan, src, dst, tables, *shares)
    if not dense:
        return
    (samples, height, _, channels), bits = src.shape, 8 * src.itemsize
    src, dst = (replace(each, dtype=f"uint{bits}") for each in (src, dst))
    faults = plan.scratch((samples, height, 2, channels), "int32")
    sizes = tasks.sizes(plan, src.size, samples=samples, rows=height)
    pipeline.add(plan, f"resize.faults_{bits}", src=src, dst=faults, **sizes)
    rows, columns = (plan.literal(_reach(each.sources), "int32") for each in tables)
    pipeline.add(plan, f"resize.spread_{bits}", faults=faults, rows=rows, columns=columns, dst=dst)


def _reach(sources: np.ndarray) -> np.ndarray:
    """The last position that each line of a table reads, and minus the first."""
    return np.stack([sources.max(1), -sources.min(1, where=sources >= 0, initial=2**30)], 1)


def _axes(plan: Plan, src: Tensor, dst: Tensor, steps: _Steps, rule: str, dense: bool) -> _Axes:
    """For each axis, the old pixels that each new one reads, and their weights."""
    pipeline.storage(plan, src, dst)
    plan.prefer(src.shape[1] >= 8, "too few channels to fill a vector")
    found = []
    for old, new, (rise, run) in zip(src.shape[2:], dst.shape[2:], steps, strict=True):
        # Python's integers keep positions exact, in units of 1 / (2 * run).
        at = (2 * np.arange(new, dtype=object) + (rule == "centre")) * rise
        at += {"centre": -run, "round": run}.get(rule, 0)
        below, share = (at // (2 * run)).astype(int), (at % (2 * run) / (2 * run)).astype(float)
        if rule in _NEAREST:
            sources, shares = below[:, None], np.ones((new, 1))
        else:
            sources, shares = (
                np.stack([below, below + (share > 0)], 1),
                np.stack([1 - share, share], 1),
            )
        sources = np.where((shares > 0) | (not dense), sources.clip(0, old - 1), -1)
        found.append((taps.Taps(sources, np.indices(shares.shape)[1]), shares))
    return found
