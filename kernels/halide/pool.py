"""Max and average pooling and their gradients, for any window in one to three dimensions."""

import functools
import math

import numpy as np

from ..runtime.arguments import Pooling, PoolingGradient
from ..runtime.plan import Plan, kernel
from ..runtime.records import Window
from ..runtime.tensor import Tensor
from . import pipeline, taps, tasks

#: Global pooling over more pixels than this goes in rounds. That gives every thread work however
#: few the channels, reads memory in order, and keeps float32 sums short.
_PIXELS_PER_ROUND = 64


@kernel
def forward(plan: Plan, pool: Pooling) -> None:
    src, dst, window = pool.src, pool.dst, pool.window
    _check(plan, pool.pooling_type, src, dst)
    inputs, outputs = src.shape[2:], dst.shape[2:]
    dense = window.size == window.extent and not any(window.low + window.high)
    if dense and window.size == inputs and math.prod(outputs) == 1:
        return _pool_globally(plan, taps.image(src), taps.image(dst), pool.pooling_type)
    plan.require(not window.is_vast, "the window has too many taps")
    tables = taps.gathered(window, inputs, outputs)
    if pool.pooling_type == "max":
        return _gather(plan, "maximum", taps.image(src), taps.image(dst), tables)
    rows, columns = _shares(plan, window, inputs, outputs, pool.exclusive)
    weighted_sum(plan, taps.image(src), taps.image(dst), tables, rows[:, None], columns[:, None])


@kernel
def backward(plan: Plan, pool: PoolingGradient) -> None:
    _check(plan, pool.pooling_type, pool.diff_src, pool.diff_dst, pool.src)
    geometry = pool.window, pool.diff_src.shape[2:], pool.diff_dst.shape[2:]
    tables = taps.scattered(*geometry)
    given, wanted = taps.image(pool.diff_dst), taps.image(pool.diff_src)
    if pool.pooling_type == "max":
        plan.require(pool.src, "the gradient of a maximum needs the source")
        assert pool.src
        chosen = plan.scratch(given.shape, "int32")
        _gather(plan, "first_maximum", taps.image(pool.src), chosen, taps.gathered(*geometry))
        return _gather(plan, "route", given, wanted, tables, chosen=chosen)
    plan.prefer(given.shape[-1] >= plan.target.lanes, "too few channels to fill a vector")
    rows, columns = _shares(plan, *geometry, pool.exclusive)
    weighted_sum(plan, given, wanted, tables, rows[tables[0].sources], columns[tables[1].sources])


def weighted_sum(
    plan: Plan, src: Tensor, dst: Tensor, tables: taps.Tables, *weights: np.ndarray | float
) -> None:
    """Appends sums of the taps of an image, given weights that broadcast to each table."""
    rows, columns = (
        plan.literal(np.broadcast_to(each, table.sources.shape))
        for each, table in zip(weights, tables, strict=True)
    )
    _gather(plan, "weighted_sum", src, dst, tables, row_weights=rows, column_weights=columns)


def copy(plan: Plan, src: Tensor, dst: Tensor, tables: taps.Tables) -> None:
    """Appends a copy of the one tap that each pixel has."""
    _gather(plan, "copy", src, dst, tables)


def _check(plan: Plan, pooling_type: str, *tensors: Tensor | None) -> None:
    plan.require(pooling_type in ("max", "avg"), f"no {pooling_type} pooling")
    pipeline.storage(plan, *tensors)


def _pool_globally(plan: Plan, src: Tensor, dst: Tensor, pooling_type: str) -> None:
    samples, channels = dst.shape[0], dst.shape[-1]
    src = src.reshape((samples, 1, -1, channels))
    share = 1 / src.shape[2]
    if src.shape[2] > _PIXELS_PER_ROUND:
        plan.require_float32(src)
    while src != dst:
        pixels = src.shape[2]
        size = min(pixels, _PIXELS_PER_ROUND)
        left = math.ceil(pixels / size)
        out = plan.scratch((samples, 1, left, channels)) if left > 1 else dst
        tables = taps.gathered(Window((size,), (size,), (1,), (0,), (0,)), (pixels,), (left,))
        if pooling_type == "max":
            _gather(plan, "maximum", src, out, tables)
        else:
            weighted_sum(plan, src, out, tables, 1.0, share)
        src, share = out, 1.0


def _shares(
    plan: Plan, window: Window, inputs: tuple[int, ...], outputs: tuple[int, ...], exclusive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One over each window's divisor, as a factor for its row and a factor for its column."""
    shares = []
    for axis, length in enumerate(inputs):
        at = taps.positions(window, axis, outputs[axis])
        low, high = (0, 0) if exclusive else (window.low[axis], window.high[axis])
        counts = ((at >= -low) & (at < length + high)).sum(axis=1)
        plan.require(counts.all(), "a window has nothing to average")
        shares.append(1 / counts)
    return functools.reduce(np.kron, shares[:-1], np.ones(1)), shares[-1]


def _gather(
    plan: Plan, name: str, src: Tensor, dst: Tensor, tables: taps.Tables, **values: Tensor
) -> None:
    lanes = plan.target.lanes
    width = tasks.widest((4 * lanes, lanes, lanes // 2, 4, 1), dst.shape[-1])
    pipeline.add(
        plan,
        f"pool.{name}_{src.dtype}_{width}",
        src=src,
        dst=dst,
        rows=plan.literal(tables[0].sources, "int32"),
        columns=plan.literal(tables[1].sources, "int32"),
        **tasks.of_image(plan, src.size + dst.size, dst.shape, width),
        **values,
    )
