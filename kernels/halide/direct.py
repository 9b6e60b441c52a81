"""Convolutions of any window, stride and dilation as one matrix product, with fused post-ops."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arguments import Convolution, SourceGradient, WeightsGradient
from ..runtime.plan import Plan, kernel
from ..runtime.records import Window
from ..runtime.tensor import Decline, Tensor
from . import direct_blocking as blocking
from . import epilogue, panels, pipeline
from .costs import ceil_divide
from .tasks import ELEMENTS_PER_TASK

#: Weights that more strips than this read are worth copying into panels on every call.
_STRIPS_TO_PACK = 16
_PADDED = "oneDNN skips the many taps that fall on padding"


@kernel
def forward(plan: Plan, conv: Convolution) -> None:
    _check(plan, conv, conv.dst)
    plan.prefer(blocking.skipping(conv) == 1, _PADDED)
    patches = _patches(plan, conv.src, conv.window, conv.dst.shape[2:])
    with epilogue.fused(plan, conv.post_ops, conv.dst, _pixels) as finish:
        _multiply(plan, patches, conv.weights, conv.dst, conv.dst, finish)


@kernel
def backward_data(plan: Plan, conv: SourceGradient) -> None:
    """Positions that are a whole number of strides apart form a phase.

    Each phase is reached by evenly spaced taps of the window, and so is a convolution of stride 1
    with those taps.
    """
    diff_src, weights, diff_dst, window = conv.src, conv.weights, conv.dst, conv.window
    _check(plan, conv, diff_src)
    plan.prefer(max(window.strides) > 1 or blocking.skipping(conv.mirrored()) == 1, _PADDED)
    axes = [_phases(*values) for values in zip(diff_src.shape[2:], *window[:4], strict=True)]
    plan.prefer(math.prod(map(len, axes)) <= 64, "so large a stride takes too many steps")
    low = [max(0, *(-phase.first for phase in axis)) for axis in axes]
    sizes = [max(1, *(phase.end for phase in axis)) for axis in axes]
    padded = _padded(plan, diff_dst, low, sizes)
    with epilogue.fused(plan, conv.post_ops, diff_src, _pixels) as finish:
        for phases in itertools.product(*axes):
            part = diff_src[:, :, *(phase.positions for phase in phases)]
            mirrored = weights.swapaxes(0, 1)[:, :, *(phase.taps for phase in phases)]
            starts = (slice(p.first + m, None) for p, m in zip(phases, low, strict=True))
            steps = [1] * len(phases), [phase.spacing for phase in phases]
            patches = _windows(padded[:, :, *starts], part.shape[2:], mirrored.shape[2:], *steps)
            _multiply(plan, patches, mirrored, part, diff_src, finish)


@kernel
def backward_weights(plan: Plan, conv: WeightsGradient) -> None:
    if conv.dst.shape[1] < plan.target.lanes and max(conv.window.strides) == conv.groups == 1:
        conv = conv.mirrored()  # whose vectors run along the source's channels
    src, diff_weights, diff_dst, window = conv.src, conv.weights, conv.dst, conv.window
    _check(plan, conv, diff_dst)
    patches, diff = _patches(plan, src, window, diff_dst.shape[2:]), _pixels(diff_dst)
    memory = panels.flat(patches)
    corners, runs, length = _runs(patches, memory)
    pixels, channels = diff.shape
    best = min(blocking.gradients(plan, pixels, len(runs), length, channels), default=None)
    if not best:
        raise Decline("too few channels in a row of the window")
    places = panels.cover(length, best.block.rows, len(runs))
    starts = np.add.outer(runs, np.arange(length)).ravel()[places[:: best.block.rows]]
    with panels.summed(plan, diff_weights, best.block, places, best.parts) as dst:
        pipeline.add(
            plan,
            f"direct.{best.way}_{best.block.name}",
            src=memory,
            diff=diff,
            dst=dst,
            starts=plan.literal(starts, "int32"),
            **_offsets(plan, "sources", corners, memory, best.chunk_size),
            turns=best.turns,
            chunks=best.chunks,
            strips=best.strips,
            panels=best.panels,
            **panels.lookahead(
                plan,
                pixels,
                best.chunk_size,
                best.turns * best.strips * best.panels,
                best.turns,
                src=memory if best.strips == len(starts) and _is_stream(patches, memory) else None,
                diff=diff if best.panels == dst.shape[1] else None,
            ),
        )


def _check(plan: Plan, conv: Convolution, across: Tensor) -> None:
    """Vectors run along the channels of `across`."""
    plan.require(not conv.window.is_vast, "the window has too many taps")
    plan.require(conv.groups == 1, "no grouped version")
    plan.require(conv.src.ndim <= 5, "no more than 3 spatial axes")
    plan.require_float32(conv.src, conv.weights, conv.dst)
    lanes = plan.target.lanes
    plan.require(across.shape[1] >= lanes, f"fewer than {lanes} channels do not fill a vector")
    plan.require(
        conv.src.channels_last().is_dense and conv.dst.channels_last().is_dense,
        "channels must be last in memory",
    )


class _Phase(NamedTuple):
    """Along one axis: positions of the source, and the results and taps that they sum over."""

    positions: slice
    taps: slice  # in the order of the results that they meet
    first: int  # the first result that the first position meets; it may be padding
    spacing: int  # between the results that one position meets
    end: int  # after the last result that any position meets


def _phases(length: int, size: int, stride: int, dilation: int, low: int) -> list[_Phase]:
    phases = []
    common = math.gcd(stride, dilation)
    spacing = dilation // common
    for start in range(min(stride, length)):
        positions = slice(start, None, stride)
        if taps := [tap for tap in range(size) if (start + low - tap * dilation) % stride == 0]:
            first = (start + low - taps[-1] * dilation) // stride
            end = first + ceil_divide(length - start, stride) + (len(taps) - 1) * spacing
            mirror = slice(taps[-1], None, -(stride // common))
            phases.append(_Phase(positions, mirror, first, spacing, end))
        else:
            phases.append(_Phase(positions, slice(0), 0, spacing, 0))
    return phases


def _pixels(image: Tensor) -> Tensor:
    return image.channels_last().reshape((-1, image.shape[1]))


def _padded(plan: Plan, image: Tensor, low: Sequence[int], ends: Sequence[int]) -> Tensor:
    """The positions from `-low` up to `ends` of an image, with zeros outside it."""
    batch, channels, *sizes = image.shape
    if not any(low) and all(end <= size for end, size in zip(ends, sizes, strict=True)):
        return image
    grown = [m + max(end, size) for m, end, size in zip(low, ends, sizes, strict=True)]
    padded = plan.image(batch, channels, *grown)

    def lines(tensor: Tensor) -> Tensor:
        return tensor.channels_last().reshape((batch, *(1, 1, *tensor.shape[2:-1])[-2:], -1))

    front, top, left = (0, 0, *low)[-3:]
    pipeline.add(
        plan,
        "direct.pad",
        src=lines(image),
        dst=lines(padded),
        front=front,
        top=top,
        left=left * channels,
        lines_per_task=ceil_divide(ELEMENTS_PER_TASK, grown[-1] * channels),
    )
    return padded


def _windows(
    image: Tensor,
    positions: Sequence[int],
    size: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Tensor:
    """An overlapping view (N, *positions, *size, C) of windows that start at an image's corner."""
    batch, channel, *spatial = image.strides
    steps = [a * b for a, b in zip(spatial * 2, (*strides, *dilations), strict=True)]
    shape = (image.shape[0], *positions, *size, image.shape[1])
    return replace(image, shape=shape, strides=(batch, *steps, channel))


def _patches(plan: Plan, src: Tensor, window: Window, positions: Sequence[int]) -> Tensor:
    """The windows of a source, padded where they reach outside it."""
    sizes = src.shape[2:]
    ends = [a + b for a, b in zip(sizes, window.overhang(sizes, tuple(positions)), strict=True)]
    padded = _padded(plan, src, [max(low, 0) for low in window.low], ends)
    corner = padded[:, :, *(slice(max(-low, 0), None) for low in window.low)]
    return _windows(corner, positions, window.size, window.strides, window.dilations)


def _runs(patches: Tensor, memory: Tensor) -> tuple[Tensor, np.ndarray, int]:
    """Each window's first element, how far from it each contiguous run starts, and their length."""
    rank = patches.ndim // 2 - 1
    corners = patches[..., *[0] * (rank + 1)]
    one = patches[*[0] * (rank + 1)]
    one = one.reshape((*one.shape[:-2], -1)) if one[*[0] * (rank - 1)].is_dense else one
    return corners, panels.offsets(one[..., 0], memory), one.shape[-1]


def _is_stream(patches: Tensor, memory: Tensor) -> bool:
    """Whether windows read most of the memory that they span."""
    return 2 * patches.size > memory.size


def _offsets(
    plan: Plan, name: str, corners: Tensor, memory: Tensor, ahead: int, unit: int = 1
) -> dict[str, Tensor | int]:
    """The table of where (N, *positions) pixels lie in memory, for `pipelines.direct._Offsets`.

    Past the last pixel, it repeats that one.
    """
    with suppress(Decline):  # evenly spaced pixels have a period of one
        corners = corners.reshape((-1,))
    one, step = panels.offsets(corners[0], memory) // unit, corners.strides[0] // unit
    periods, phases = np.divmod(np.arange(len(one) + ahead).clip(max=corners.size - 1), len(one))
    table = plan.literal(one[phases] + periods * step, "int32")
    return {name: table, f"{name}_period": len(one), f"{name}_step": step}


def _multiply(
    plan: Plan,
    patches: Tensor,
    weights: Tensor,
    part: Tensor,
    dst: Tensor,
    finish: dict[str, Any],
) -> None:
    """`part = finish(patches times weights)`, where `part` is some of the pixels of `dst`."""
    plan.require(weights[0].size <= 2**18, "a float32 sum of so many products would round too much")
    channels, pixels, has_taps = dst.shape[1], part[:, 0].size, weights.size > 0
    if not has_taps:  # the product is zero, over no runs of these stand-ins
        zeros = plan.literal(np.zeros(channels))
        weights = zeros.reshape((channels, *[1] * (dst.ndim - 1)))
        patches = zeros[0].broadcast_to((*part[:, 0].shape, *weights.shape[1:]))
    memory = panels.flat(patches)
    corners, runs, length = _runs(patches, memory)
    best = min(blocking.products(plan, pixels, len(runs), length, channels))
    block = best.block
    is_brief = not weights.is_constant and pixels <= _STRIPS_TO_PACK * block.rows
    packed = (is_brief and panels.in_place(weights, block)) or plan.known.get((weights, block))
    packed = plan.known[weights, block] = packed or panels.pack(plan, weights, block)
    unroll = 1 if length % block.unroll else block.unroll
    reads = np.add.outer(runs, np.arange(0, length, unroll)).ravel()
    turns = len(reads)
    is_whole = part.size == dst.size and best.panels == packed.shape[0]
    ahead = best.bands * best.strips * block.rows
    pipeline.add(
        plan,
        f"direct.convolve_{block.name}_{unroll}",
        src=memory,
        weights=packed.reshape((-1, len(runs) * length, block.vectors, block.lanes)),
        dst=_pixels(dst),
        runs=plan.literal(reads, "int32"),
        turns=turns * has_taps,
        **_offsets(plan, "sources", corners, memory, ahead),
        **_offsets(plan, "targets", part[:, 0], panels.flat(dst), ahead, channels),
        pixels=max(pixels, block.rows),
        strips=best.strips,
        bands=best.bands,
        panels=best.panels,
        **finish,
        **panels.lookahead(
            plan,
            packed.shape[0],
            1,
            best.strips * turns,
            turns,
            cold=weights.is_constant,
            weights=packed if packed.is_dense else None,
        ),
        **panels.lookahead(
            plan,
            pixels,
            best.strips * block.rows,
            best.strips * best.panels * turns,
            turns,
            lead=part.shape[-1] if len(runs) > 1 else 0,
            src=memory if _is_stream(patches, memory) else None,
            dst=dst if is_whole else None,
            residual=finish["residual"] if is_whole else None,
        ),
    )
