"""Depthwise convolution and its two gradients. See `kernels/onednn/conv.py` for the arguments."""

import math
from typing import Any

import numpy as np

from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps, Window
from ..runtime.tensor import Tensor
from . import depthwise_spans as spans
from . import epilogue, pipeline, taps, tasks
from .depthwise_tiles import CORRELATIONS, WINDOWS

#: A part's float32 sums take at most this many additions, which keeps their error near 1e-6.
_MOST_TILES_PER_PART = 1024
#: A part has at least this many pixels for each sum that it writes.
_PIXELS_PER_WEIGHT = 16
#: The sums of one task leave most of a 32 KiB first-level cache to the data.
_SUMS_PER_TASK = 3072


@kernel
def forward(
    plan: Plan,
    *,
    src: Tensor,
    weights: Tensor,
    dst: Tensor,
    window: Window,
    groups: int,
    exact: bool,
    post_ops: PostOps,
) -> None:
    """`dst = post_ops(conv(src, weights))`."""
    _check(plan, groups, src, weights, dst)
    tables = taps.gathered(window, src.shape[2:], dst.shape[2:])
    phases = spans.forward(window, src.shape[-1], dst.shape[-1])
    _correlate(plan, src, weights, dst, tables, phases, post_ops)


@kernel
def backward_data(
    plan: Plan,
    *,
    diff_src: Tensor,
    weights: Tensor,
    diff_dst: Tensor,
    window: Window,
    groups: int,
    exact: bool,
    post_ops: PostOps,
) -> None:
    """`diff_src = post_ops(the gradient of conv to its source)`."""
    _check(plan, groups, diff_src, weights, diff_dst)
    tables = taps.scattered(window, diff_src.shape[2:], diff_dst.shape[2:])
    phases = spans.backward(window, diff_src.shape[-1], diff_dst.shape[-1])
    _correlate(plan, diff_dst, weights, diff_src, tables, phases, post_ops)


@kernel
def backward_weights(
    plan: Plan,
    *,
    src: Tensor,
    diff_weights: Tensor,
    diff_dst: Tensor,
    window: Window,
    groups: int,
    exact: bool,
) -> None:
    """`diff_weights = the gradient of conv to its weights`."""
    _check(plan, groups, src, diff_weights, diff_dst)
    rows, columns = taps.gathered(window, src.shape[2:], diff_dst.shape[2:])
    phases = spans.forward(window, src.shape[-1], diff_dst.shape[-1])
    source, given = taps.image(src), taps.image(diff_dst)
    starts = np.arange(source.shape[0])[:, None, None] * source.shape[1]
    all_rows = np.where(rows.sources >= 0, rows.sources + starts, -1).reshape(
        -1, rows.sources.shape[1]
    )
    source = source.reshape((1, -1, *source.shape[2:]))
    given = given.reshape((-1, *given.shape[2:]))

    wanted = _by_place(diff_weights)
    shape = all_rows.shape[1], window.size[-1], groups
    pieces = spans.cut(phases, given.shape[1], WINDOWS, overlap=False)
    grids = [_Grid(plan, span.tiled(given), shape) for span in pieces]
    sums, used = plan.scratch((sum(grid.parts for grid in grids), math.prod(shape))), 0
    for span, grid in zip(pieces, grids, strict=True):
        name, values = _source(span, source)
        if not span.phase:
            values["columns"] = plan.literal(columns.sources[span.written], "int32")
        pipeline.add(
            plan,
            f"depthwise.weight_sums_{name}",
            diff_dst=span.tiled(given),
            rows=plan.literal(all_rows, "int32"),
            sums=sums[used : used + grid.parts].reshape((*grid.shape, *shape)),
            **grid.sizes,
            **values,
        )
        used += grid.parts
    out = wanted if wanted.is_dense else plan.scratch(wanted.shape)
    sizes = tasks.sizes(plan, sums.size, blocks=math.ceil(out.size / plan.target.lanes))
    pipeline.add(plan, "depthwise.total", sums=sums, out=out.reshape((-1,)), **sizes)
    if out != wanted:
        pipeline.add(plan, "depthwise.copy", src=out, dst=wanted)


class _Grid:
    """The parts and tasks that sum (rows, tiles, tile, C) to weights of (rows, columns, C)."""

    def __init__(self, plan: Plan, data: Tensor, weights: tuple[int, int, int]) -> None:
        rows, tiles, tile, channels = data.shape
        places, lanes = weights[0] * weights[1], plan.target.lanes
        blocks = math.ceil(channels / lanes)
        slices = math.ceil(blocks / max(1, _SUMS_PER_TASK // (places * lanes)))
        wanted = tasks.count(plan, data.size * places // 4)
        length = max(math.ceil(rows * tiles * slices / wanted), _PIXELS_PER_WEIGHT * places // tile)
        length = min(length, _MOST_TILES_PER_PART)
        across, down = min(tiles, length), min(rows, math.ceil(length / tiles))
        self.shape = math.ceil(rows / down), math.ceil(tiles / across)
        self.parts = math.prod(self.shape)
        slices = max(slices, wanted // self.parts)
        self.sizes = {
            "tiles_per_part": across,
            "rows_per_part": down,
            "blocks_per_task": math.ceil(blocks / slices),
            "across_per_task": 1,
            "down_per_task": 1,
        }


def _check(plan: Plan, groups: int, src: Tensor, weights: Tensor, dst: Tensor) -> None:
    plan.require(src.shape[1] == dst.shape[1] == groups, "not one filter for each channel")
    plan.require(src.ndim <= 5, "more than three spatial axes")
    plan.require_float32(src, weights, dst)
    plan.prefer(groups >= plan.target.lanes, "too few channels to fill a vector")


def _by_place(weights: Tensor) -> Tensor:
    """(C, 1, *window) as (depth, height, width, C)."""
    moved = weights[:, 0].transpose((*range(1, weights.ndim - 1), 0))
    return moved[(None,) * (4 - moved.ndim)]


def _source(span: spans.Span, image: Tensor) -> tuple[str, dict[str, Any]]:
    """The end of the name of the pipeline for a span, and how it reads the source."""
    if not (phase := span.phase):
        return "any", {"src": image}
    values = {"src": spans.columns(image, phase.read), "first_column": -phase.low}
    return f"{len(phase.places)}_{phase.stride}_{span.tile}", values


def _correlate(
    plan: Plan,
    src: Tensor,
    weights: Tensor,
    dst: Tensor,
    tables: taps.Tables,
    phases: list[spans.Phase],
    post_ops: PostOps,
) -> None:
    weights, lanes = _by_place(weights), plan.target.lanes
    if not weights.is_dense:
        pipeline.add(
            plan, "depthwise.copy", src=weights, dst=(packed := plan.scratch(weights.shape))
        )
        weights = packed
    weights = weights.reshape((-1, *weights.shape[2:]))
    rows, columns = tables
    image, width = taps.image(dst), tasks.widest((lanes, 1), dst.shape[1])
    with epilogue.fused(plan, post_ops, dst, taps.image) as finish:
        images = {"dst": image, "residual": finish.pop("residual")}
        for span in spans.cut(
            phases if width > 1 else [], image.shape[2], CORRELATIONS, overlap=True
        ):
            name, values = _source(span, taps.image(src))
            if span.phase:
                values["weights"] = spans.columns(weights, span.phase.places)
                values |= {key: span.tiled(each) for key, each in images.items()}
            else:
                name += f"_{width}"
                values["weights"] = weights
                values["columns"] = plan.literal(columns.sources[span.written], "int32")
                values["column_places"] = plan.literal(columns.places[span.written], "int32")
                values |= {key: spans.columns(each, span.written) for key, each in images.items()}
            shape = spans.columns(image, span.written).shape
            work = math.prod(shape) * weights.shape[0]
            pipeline.add(
                plan,
                f"depthwise.correlate_{name}",
                rows=plan.literal(rows.sources, "int32"),
                row_places=plan.literal(rows.places, "int32"),
                **tasks.of_image(plan, work, shape, width, span.tile),
                **values,
                **finish,
            )
