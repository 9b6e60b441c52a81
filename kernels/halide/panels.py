"""The memory that `pipelines.gemm` reads and writes: weights as panels, and flat streams."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ..runtime.plan import Plan
from ..runtime.tensor import Tensor
from . import pipeline
from .blocks import Block
from .costs import can_prefetch, ceil_divide, room
from .tasks import ELEMENTS_PER_TASK

#: Floats in a cache line.
_LINE = 16


def flat(tensor: Tensor) -> Tensor:
    """All the memory from a tensor's lowest address to its highest, as one axis."""
    spans = [stride * (size - 1) for stride, size in zip(tensor.strides, tensor.shape, strict=True)]
    start = tensor.offset + sum(span for span in spans if span < 0)
    return replace(tensor, shape=(sum(map(abs, spans)) + 1,), strides=(1,), offset=start)


def offsets(tensor: Tensor, within: Tensor) -> np.ndarray:
    """Where each element of `tensor` lies in the flat tensor `within`, in row-major order."""
    found = np.array(tensor.offset - within.offset)
    for size, stride in zip(tensor.shape, tensor.strides, strict=True):
        found = np.add.outer(found, np.arange(size) * stride)
    return found.ravel()


def lookahead(
    plan: Plan,
    units: int,
    batch: int,
    turns: int,
    loop: int,
    lead: float = 0,
    cold: bool = False,
    **streams: Tensor | None,
) -> dict[str, Tensor | float]:
    """The arguments of `pipelines.gemm.Lookahead`, for tensors that hold `units` units of work.

    A `batch` of units takes `turns` turns, of loops that are `loop` turns long. Tensors that are
    absent or too large per batch are not fetched. Nor are small ones, unless they are `cold`: the
    step before will have left them in cache.
    """
    values: dict[str, Tensor | float] = {}
    for name, tensor in streams.items():
        memory = flat(tensor or plan.literal([0]))
        pitch = memory.size / units
        if (memory.size <= room(plan) and not cold) or not can_prefetch(plan, pitch * batch):
            pitch = 0
        rate = min(_LINE, math.ceil(pitch * batch / turns), (memory.size - 1) // loop)
        values[f"{name}_stream"], values[f"{name}_pitch"] = memory, pitch
        values[f"{name}_lead"], values[f"{name}_rate"] = int(lead * pitch), rate
    return values


def in_place(weights: Tensor, block: Block) -> Tensor | None:
    """(O, I, *window) weights seen as (panel, *window, I, vector, lane), if they lie that way."""
    is_hwio = weights.transpose((*range(2, weights.ndim), 1, 0)).is_dense
    if not is_hwio or weights.shape[0] % block.columns:
        return None
    cut = weights.reshape((-1, block.vectors, block.lanes, *weights.shape[1:]))
    return cut.transpose((0, *range(4, cut.ndim), 3, 1, 2))


def pack(plan: Plan, weights: Tensor, block: Block, taps_inside: bool = False) -> Tensor:
    """Copies (O, I, *window) weights to (panel, *window, I, vector, lane).

    That is their order in memory, unless `taps_inside` puts the window after I.
    """
    channels, depth, *window = weights.shape
    if taps_inside and window and weights[0].is_dense:  # then it is one long row to transpose
        packed = pack(plan, weights.reshape((channels, -1)), block)
        packed = packed.reshape((-1, depth, *window, block.vectors, block.lanes))
        return packed.transpose((0, *range(2, weights.ndim), 1, -2, -1))
    count = ceil_divide(channels, block.columns)
    taps, row = math.prod(window), (block.vectors, block.lanes)
    if taps_inside:
        packed = plan.scratch((count, depth, taps, *row)).swapaxes(1, 2)
    else:
        packed = plan.scratch((count, taps, depth, *row))
    src = flat(weights)
    k_stride, c_stride = weights.strides[:2]
    pipeline.add(
        plan,
        "panels.pack_transposed" if c_stride == 1 and depth >= block.lanes else "panels.pack",
        src=src,
        taps=plan.literal(offsets(weights[0, 0], src), "int32"),
        channels=channels,
        k_stride=k_stride,
        c_stride=c_stride,
        vectors=block.vectors,
        dst=packed,
    )
    return packed.reshape((count, *window, depth, *row))


@contextmanager
def summed(
    plan: Plan, diff_weights: Tensor, block: Block, places: np.ndarray, parts: int
) -> Iterator[Tensor]:
    """Yields (part, panel, row, vector, lane) for a pipeline to fill, and then sums the parts.

    `places` says where each row belongs, counting through (*window, I) in row-major order.
    """
    channels = diff_weights.shape[0]
    shape = (parts, ceil_divide(channels, block.columns), len(places), block.vectors, block.lanes)
    is_whole = math.prod(shape) == diff_weights.size and (np.diff(places) == 1).all()
    if is_whole and (plain := in_place(diff_weights, block)):
        yield plain.reshape(shape)
        return
    partial = plan.scratch(shape)
    yield partial
    dst = flat(diff_weights)
    addresses = offsets(diff_weights.channels_last()[0], dst)[places]
    rows, k_stride = np.argsort(addresses, kind="stable"), diff_weights.strides[0]
    rows = rows[np.searchsorted(addresses[rows], addresses[rows])]  # repeats may round differently
    least = 1 if k_stride == 1 else 8 * _LINE  # so that tasks seldom share a cache line
    pipeline.add(
        plan,
        "panels.unpack" if k_stride == 1 else "panels.unpack_transposed",
        src=partial,
        rows=plan.literal(rows, "int32"),
        places=plan.literal(addresses[rows], "int32"),
        channels=channels,
        k_stride=k_stride,
        rows_per_task=max(least, ceil_divide(ELEMENTS_PER_TASK, parts * channels)),
        dst=dst,
    )


def cover(length: int, width: int, runs: int) -> np.ndarray:
    """Positions in `runs` runs of `length`, each cut into pieces of `width` as `gemm` cuts them."""
    starts = np.minimum(np.arange(0, length, width), length - width)
    return (np.arange(runs)[:, None, None] * length + starts[:, None] + np.arange(width)).ravel()
