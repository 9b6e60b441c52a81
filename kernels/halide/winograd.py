"""3x3 convolutions by Winograd's F(4x4, 3x3), which takes a quarter of the multiplications.

The arguments are those of `onednn.conv`.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps, Window
from ..runtime.tensor import Tensor
from . import epilogue, panels, pipeline
from .blocks import Block, blocks
from .panels import ceil_divide, shares

_TILE, _POINTS = 4, 6
#: With fewer channels the transforms cost more than the multiplications they save.
_LEAST_CHANNELS = 16
FORCE = None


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
    _check(plan, src, weights, dst, window, groups, exact)
    _convolve(plan, src, weights, dst, window.low, post_ops)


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
    """`diff_src = post_ops(the gradient of conv to its source)`: a conv with mirrored weights."""
    _check(plan, diff_src, weights, diff_dst, window, groups, exact)
    mirrored = weights.swapaxes(0, 1)[:, :, ::-1, ::-1]
    _convolve(plan, diff_dst, mirrored, diff_src, [2 - low for low in window.low], post_ops)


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
    _check(plan, src, diff_weights, diff_dst, window, groups, exact)
    block, depth = blocks(plan.target, "winograd_gradient")[0], src.shape[1]
    block, parts, size, gs, ps = FORCE or (
        block,
        2,
        64,
        min(4, ceil_divide(depth, 16)),
        ceil_divide(diff_dst.shape[1], block.columns),
    )
    chunks = ceil_divide(_tiles(diff_dst), parts * size)
    size = ceil_divide(_tiles(diff_dst), parts * chunks)
    places = panels.cover(depth, block.lanes, 9)
    with panels.summed(plan, diff_weights, block, places, parts) as dst:
        pipeline.add(
            plan,
            f"winograd_gradient.sum_{block.name}",
            src=src.channels_last(),
            diff=diff_dst.channels_last(),
            dst=dst.reshape((*dst.shape[:2], 3, 3, -1, *dst.shape[3:])),
            top=window.low[0],
            left=window.low[1],
            chunk_size=size,
            chunks=chunks,
            groups=gs,
            panels=ps,
        )


def _check(
    plan: Plan, src: Tensor, weights: Tensor, dst: Tensor, window: Window, groups: int, exact: bool
) -> None:
    plan.require(not exact, "Winograd rounds more than the highest precision allows")
    plan.require(
        (window.size, window.strides, window.dilations, groups) == ((3, 3), (1, 1), (1, 1), 1),
        "Winograd takes 3x3 windows without stride, dilation or groups",
    )
    plan.require(
        min(weights.shape[:2]) >= _LEAST_CHANNELS,
        f"Winograd takes {_LEAST_CHANNELS} or more channels in and out",
    )
    plan.require_float32(src, weights, dst)
    plan.require(src.strides[1] == dst.strides[1] == 1, "channels must be last in memory")


def _tiles(dst: Tensor) -> int:
    return dst.shape[0] * math.prod(ceil_divide(size, _TILE) for size in dst.shape[2:])


class _Blocking(NamedTuple):
    """How `pipelines.winograd.convolve` is to cut the work."""

    cycles: float
    fused: bool
    block: Block
    strips: int
    panels: int
    groups: int


def _blockings(plan: Plan, weights: Tensor, tiles: int) -> Iterator[_Blocking]:
    lanes = plan.target.lanes
    groups = ceil_divide(weights.shape[1], lanes)
    fused = tiles <= 32
    block = blocks(plan.target, "winograd")[0]
    count = ceil_divide(weights.shape[0], block.columns)
    strips = next(shares(ceil_divide(tiles, block.rows), 8 if fused else 3))
    yield _Blocking(
        0, fused, block, strips, ceil_divide(count, 2) if fused else count, 2 if fused else groups
    )


def _convolve(
    plan: Plan, src: Tensor, weights: Tensor, dst: Tensor, low: list[int], post_ops: PostOps
) -> None:
    best = FORCE or min(_blockings(plan, weights, _tiles(dst)))
    block, name = best.block, "winograd_fused" if best.fused else "winograd"
    plain = None if best.fused and weights.is_constant else panels.in_place(weights, block)
    plain = plain or panels.pack(plan, weights, block)
    values = {} if best.fused else {"filters": _transform(plan, plain)}
    with epilogue.fused(plan, post_ops, dst, Tensor.channels_last) as finish:
        pipeline.add(
            plan,
            f"winograd.{name}_{block.name}",
            src=src.channels_last(),
            weights=plain,
            dst=dst.channels_last(),
            top=low[0],
            left=low[1],
            strips=best.strips,
            panels=best.panels,
            groups=best.groups,
            **values,
            **finish,
        )


def _transform(plan: Plan, weights: Tensor) -> Tensor:
    """All the points of weights in panels, each point of each panel in one run of memory."""
    count, _, _, depth, vectors, lanes = weights.shape
    rows = ceil_divide(depth, lanes) * lanes + 1  # an odd stride spreads the points over a cache
    points = plan.scratch((count, _POINTS, _POINTS, rows, vectors, lanes))[:, :, :, :-1]
    filters = points.reshape((*points.shape[:3], -1, lanes, vectors, lanes))
    filters = filters.transpose((0, 3, 4, 5, 1, 2, 6))
    pipeline.add(plan, "winograd.filters", weights=weights, dst=filters)
    return filters
