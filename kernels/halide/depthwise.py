"""Depthwise convolution and its two gradients."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..runtime.arguments import Convolution, SourceGradient, WeightsGradient
from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import depthwise_spans as spans
from . import epilogue, pipeline, slabs, taps, tasks
from .depthwise_tiles import CORRELATIONS, ROWS_AT_ONCE, WINDOWS

#: Rounding errors grow with the length of a part's float32 sums; at this one they are near 1e-6.
_MOST_TILES_PER_PART = 256
#: A part has at least this many pixels for each sum that it writes.
_PIXELS_PER_WEIGHT = 16
#: The sums of one task leave most of a 32 KiB first-level cache to the data.
_SUMS_PER_TASK = 3072


@kernel
def forward(plan: Plan, conv: Convolution) -> None:
    _check(plan, conv)
    if slabs.are_needed(conv):
        return slabs.run(plan, forward, conv, "dst")
    src, dst, window = conv.src, conv.dst, conv.window
    tables = taps.gathered(window, src.shape[2:], dst.shape[2:])
    phases = spans.forward(window, src.shape[-1], dst.shape[-1])
    _correlate(plan, conv, src, dst, tables, phases)


@kernel
def backward_data(plan: Plan, conv: SourceGradient) -> None:
    _check(plan, conv)
    if slabs.are_needed(conv):
        return slabs.run(plan, backward_data, conv, "src")
    diff_src, diff_dst, window = conv.src, conv.dst, conv.window
    tables = taps.scattered(window, diff_src.shape[2:], diff_dst.shape[2:])
    phases = spans.backward(window, diff_src.shape[-1], diff_dst.shape[-1])
    _correlate(plan, conv, diff_dst, diff_src, tables, phases)


@kernel
def backward_weights(plan: Plan, conv: WeightsGradient) -> None:
    _check(plan, conv)
    if slabs.are_needed(conv):
        return slabs.run(plan, backward_weights, conv, "weights")
    src, diff_dst, window, groups = conv.src, conv.dst, conv.window, conv.groups
    rows, columns = taps.gathered(window, src.shape[2:], diff_dst.shape[2:])
    phases = spans.forward(window, src.shape[-1], diff_dst.shape[-1])
    source, given = taps.image(src), taps.image(diff_dst)
    starts = np.arange(source.shape[0])[:, None, None] * source.shape[1]
    all_rows = np.concatenate(np.where(rows.sources >= 0, rows.sources + starts, -1))
    source = source.reshape((1, -1, *source.shape[2:]))
    given = given.reshape((1, -1, *given.shape[2:]))

    pieces = spans.cut(plan, phases, given, WINDOWS, overlap=False)
    width = plan.target.lanes if any(span.phase for span in pieces) else _width(plan, groups)
    shape = all_rows.shape[1], window.size[-1], math.ceil(groups / width), width
    grids = [_Grid(plan, len(all_rows), span, shape) for span in pieces]
    sums, used = plan.scratch((sum(grid.parts for grid in grids), *shape)), 0
    for span, grid in zip(pieces, grids, strict=True):
        if span.phase:
            name, values = _strip(span.phase, span.tile, source)
        else:
            table = plan.literal(columns.sources[span.written], "int32")
            name, values = f"any_{width}", {"src": source[0], "columns": table}
        pipeline.add(
            plan,
            f"depthwise.weight_sums_{name}",
            rows=plan.literal(all_rows, "int32"),
            sums=sums[used : used + grid.parts].reshape((*grid.shape, *shape)),
            channels=groups,
            tiles=span.tiles,
            **_flat("diff_dst", spans.columns(given, span.written)),
            **grid.sizes,
            **values,
        )
        used += grid.parts
    _add_up(plan, sums, _by_place(conv.weights))


def _add_up(plan: Plan, sums: Tensor, wanted: Tensor) -> None:
    """`wanted` = the total of (parts, rows, columns, blocks, width), whose last block overlaps."""
    parts, rows, columns, blocks, width = sums.shape
    sums = sums.reshape((parts, rows * columns, -1))
    dense = wanted if wanted.is_dense else plan.scratch(wanted.shape)
    out = dense.reshape((rows * columns, -1))
    rest = out.shape[1] % width
    for chosen in [slice(out.shape[1] - rest)] + [slice(-rest, None)] * bool(rest):
        sizes = tasks.sizes(plan, sums[..., chosen].size, places=rows * columns, blocks=blocks)
        pipeline.add(plan, "depthwise.total", sums=sums[..., chosen], out=out[:, chosen], **sizes)
    if dense != wanted:
        pipeline.add(plan, "depthwise.copy", src=dense, dst=wanted)


class _Grid:
    """The parts and tasks that sum a span to weights of (rows, columns, blocks, width)."""

    def __init__(self, plan: Plan, rows: int, span: spans.Span, weights: tuple[int, ...]) -> None:
        tiles, tile = span.tiles, span.tile
        places, (blocks, width) = weights[0] * weights[1], weights[2:]
        slices = math.ceil(blocks / max(1, _SUMS_PER_TASK // (places * width)))
        wanted = tasks.count(plan, rows * tiles * tile * blocks * width * weights[0])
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


def _check(plan: Plan, conv: Convolution) -> None:
    plan.require(conv.is_depthwise, "not one filter for each channel")
    plan.require(conv.src.ndim <= 5, "more than three spatial axes")
    plan.require_float32(conv.src, conv.weights, conv.dst)
    plan.prefer(conv.groups >= plan.target.lanes, "too few channels to fill a vector")


def _width(plan: Plan, channels: int) -> int:
    """For the pipelines that read columns from a table, whose cost four vectors can share."""
    return tasks.widest((4 * plan.target.lanes, plan.target.lanes, 1), channels)


def _by_place(weights: Tensor) -> Tensor:
    """(C, 1, *window) as (depth, height, width, C)."""
    moved = weights[:, 0].transpose((*range(1, weights.ndim - 1), 0))
    return moved[(None,) * (4 - moved.ndim)]


def _packed(plan: Plan, weights: Tensor) -> Tensor:
    """The weights as a dense (rows, columns, C)."""
    given = _by_place(weights)
    dense = given if given.is_dense else plan.scratch(given.shape)
    if dense != given:
        pipeline.add(plan, "depthwise.copy", src=given, dst=dense)
    return dense.reshape((-1, *dense.shape[2:]))


def _flat(name: str, image: Tensor) -> dict[str, Any]:
    """(N, rows, columns, C) as the run of memory that holds it, and its strides."""
    steps = {f"{name}_{axis}_step": step for axis, step in zip("nyx", image.strides, strict=False)}
    length = 1 + int(np.dot(np.subtract(image.shape, 1), image.strides))
    return {name: replace(image, shape=(length,), strides=(1,)), **steps}


def _strip(phase: spans.Phase, tile: int, image: Tensor) -> tuple[str, dict[str, Any]]:
    """The end of the name of a tiled pipeline, and how it reads the source."""
    values = _flat("src", spans.columns(image, phase.read))
    values |= {"padding": phase.low, "src_columns": len(phase.read)}
    return f"{len(phase.places)}_{phase.stride}_{tile}", values


def _correlate(
    plan: Plan,
    conv: Convolution,
    src: Tensor,
    dst: Tensor,
    tables: taps.Tables,
    phases: list[spans.Phase],
) -> None:
    weights, window, post_ops = _packed(plan, conv.weights), conv.window, conv.post_ops
    rows, columns = tables
    image = taps.image(dst)
    pieces = spans.cut(plan, phases, image, CORRELATIONS, overlap=True)
    tiled = sum(len(span.written) for span in pieces if span.phase)
    plan.prefer(
        2 * tiled >= image.shape[2] or max(window.dilations) > 1 or min(window.low) < 0,
        "no tile fits this dense window",
    )
    with epilogue.fused(plan, post_ops, dst, taps.image) as finish:
        images = {"dst": image, "residual": finish.pop("residual")}
        for span in pieces:
            width = plan.target.lanes if span.phase else _width(plan, image.shape[3])
            views = {key: spans.columns(each, span.written) for key, each in images.items()}
            shape = views["dst"].shape
            if span.phase:
                name, values = _strip(span.phase, span.tile, taps.image(src))
                values |= _flat("dst", views["dst"]) | _flat("residual", views["residual"])
                values |= {"samples": shape[0], "columns": shape[2], "plain": not any(post_ops)}
                values["weights"] = spans.columns(weights, span.phase.places)
            else:
                name, values = f"any_{width}", {"src": taps.image(src), "weights": weights, **views}
                values["columns"] = plan.literal(columns.sources[span.written], "int32")
                values["column_places"] = plan.literal(columns.places[span.written], "int32")
            padding = (0, 0), (0, -rows.sources.shape[1] % ROWS_AT_ONCE if span.phase else 0)
            for key, table in zip(("rows", "row_places"), rows, strict=True):
                values[key] = plan.literal(np.pad(table, padding, constant_values=-1), "int32")
            work = math.prod(shape) * weights.shape[0]
            sizes = tasks.of_image(plan, work, shape, width, span.tile)
            pipeline.add(plan, f"depthwise.correlate_{name}", **sizes, **values, **finish)
