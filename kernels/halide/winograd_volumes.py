"""A 3-D convolution as a 2-D one: the planes that a window spans become more input channels."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..runtime.plan import Plan
from ..runtime.records import Window
from ..runtime.tensor import Tensor
from . import epilogue, pipeline
from .costs import ceil_divide
from .tasks import ELEMENTS_PER_TASK


def as_images(volume: Tensor) -> Tensor:
    """(N, C, D, H, W) seen as (N * D, C, H, W)."""
    return volume.swapaxes(1, 2).reshape((-1, volume.shape[1], *volume.shape[3:]))


def stacked_source(plan: Plan, src: Tensor, window: Window, count: int) -> Tensor:
    """(N * count, taps * C, H, W): for each of `count` planes of results, the planes it reads."""
    taps, stride, dilation, low, _ = (field[0] for field in window)
    batch, channels, depth, height, width = src.shape
    if (taps, stride, low, count) == (1, 1, 0, depth):
        return as_images(src)
    planes = src.channels_last().reshape((batch, depth, -1, channels))
    stack = plan.scratch((batch, count, height * width, taps, channels))
    for tap in range(taps):
        offset, part = tap * dilation - low, stack[..., tap, :]
        first = max(0, ceil_divide(-offset, stride))
        end = max(first, min(count, ceil_divide(depth - offset, stride)))
        for outside in (part[:, :first], part[:, end:]):
            if outside.size:
                _copy(plan, epilogue.filled(plan, 0, outside.shape), outside)
        if first < end:
            inside = planes[:, first * stride + offset :: stride][:, : end - first]
            _copy(plan, inside, part[:, first:end])
    return stack.reshape((-1, height, width, taps * channels)).channels_first()


def stacked_weights(plan: Plan, weights: Tensor) -> Tensor:
    """(O, I, taps, H, W) weights as (O, taps * I, H, W)."""
    spread, stacked = _stack(plan, weights)
    if spread != weights:
        _copy(plan, weights, spread)
    return stacked


@contextmanager
def stacked_gradient(plan: Plan, diff_weights: Tensor) -> Iterator[Tensor]:
    """Yields (O, taps * I, H, W) for a kernel to write, and then moves it to `diff_weights`."""
    spread, stacked = _stack(plan, diff_weights)
    yield stacked
    if spread != diff_weights:
        _copy(plan, spread, diff_weights)


def _stack(plan: Plan, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The same memory as (O, I, taps, H, W) and as (O, taps * I, H, W)."""
    outputs, inputs, taps, height, width = weights.shape
    if taps == 1:
        return weights, weights[:, :, 0]
    memory = plan.scratch((height, width, taps, inputs, outputs))
    stacked = memory.reshape((height, width, -1, outputs)).transpose((3, 2, 0, 1))
    return memory.transpose((4, 3, 2, 0, 1)), stacked


def _copy(plan: Plan, src: Tensor, dst: Tensor) -> None:
    src, dst = (each.transpose(dst.order)[(None,) * (5 - dst.ndim)] for each in (src, dst))
    per_task = ceil_divide(ELEMENTS_PER_TASK, dst.shape[-1])
    pipeline.add(plan, "panels.copy", src=src, dst=dst, rows_per_task=per_task)
