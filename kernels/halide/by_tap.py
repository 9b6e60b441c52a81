"""Convolutions that multiply each source pixel by all taps at once, and then add up the products.

The taps of a window fill the vectors that a result's few channels would leave empty. No product is
spent on padding either.
"""

import math

import numpy as np

from ..onednn.primitive import copy
from ..runtime.arguments import Convolution, SourceGradient
from ..runtime.plan import Plan, kernel
from ..runtime.products import as_convolution
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import direct, epilogue, pipeline, taps, tasks
from .costs import FAR, ceil_divide

#: Vector multiplications that take as long as finding one product and adding it.
_ADDITION = 6
#: How many times fewer multiplications Winograd's algorithm may need.
_WINOGRAD = 2.5
#: Floats of scratch that any call may take.
_SMALL = 1 << 24


@kernel
def forward(plan: Plan, conv: Convolution) -> None:
    src, dst = conv.src, conv.dst
    _check(plan, conv, src, dst, math.prod(conv.window.size))
    tables = taps.gathered(conv.window, src.shape[2:], dst.shape[2:])
    _convolve(plan, src, conv.weights, dst, tables, conv.post_ops)


@kernel
def backward_data(plan: Plan, conv: SourceGradient) -> None:
    src, dst, window = conv.dst, conv.src, conv.window
    _check(plan, conv, src, dst, math.prod(window.size) / math.prod(window.strides))
    tables = taps.scattered(window, dst.shape[2:], src.shape[2:])
    _convolve(plan, src, conv.weights.swapaxes(0, 1), dst, tables, conv.post_ops)


def _check(plan: Plan, conv: Convolution, src: Tensor, dst: Tensor, reach: float) -> None:
    """Compares the work with that of summing `reach` taps for each pixel of `dst`."""
    plan.require(conv.groups == 1, "no grouped version")
    plan.require(not conv.window.is_vast, "the window has too many taps")
    lanes, inputs, outputs = plan.target.lanes, src.shape[1], dst.shape[1]
    terms = dst.size / outputs * reach * ceil_divide(outputs, lanes)
    vectors = src.size / inputs * ceil_divide(conv.weights.size // inputs, lanes)
    cost = vectors * (inputs + 2 * FAR * lanes) + terms * _ADDITION
    cost += 0 if conv.weights.is_constant else 2 * conv.weights.size
    margin = _WINOGRAD if min(inputs, outputs) >= lanes else 1.2
    plan.require(cost * margin < terms * inputs, "summing whole windows takes less work")
    room = max(_SMALL, 4 * (src.size + dst.size))
    plan.require(vectors * lanes <= room, "the products would take too much memory")
    plan.require_float32(src, conv.weights, dst)
    plan.prefer(terms * inputs >= tasks.ELEMENTS_PER_TASK, "so little work suits a single step")


def _convolve(
    plan: Plan, src: Tensor, weights: Tensor, dst: Tensor, tables: taps.Tables, post_ops: PostOps
) -> None:
    """`weights` is (the channels of `dst`, those of `src`, *window)."""
    outputs, inputs, *window = weights.shape
    lanes, used = plan.target.lanes, weights.size // inputs
    pitch = max(used, lanes)  # columns past those used need no values
    matrix = plan.scratch((inputs, pitch), frozen=weights.is_constant)
    by_tap = weights.transpose((*range(1, weights.ndim), 0))
    copy(plan, by_tap, matrix[:, :used].reshape(by_tap.shape))
    pixels = src.channels_last().reshape((-1, inputs))
    memory = plan.scratch((pixels.shape[0] * pitch + lanes,))
    products = memory[:-lanes].reshape((-1, pitch))
    direct.forward(plan, as_convolution(pixels, matrix, products, PostOps()))

    def offsets(table: taps.Taps, source_step: int, place_step: int) -> Tensor:
        found = table.sources * source_step + table.places * place_step
        return plan.literal(np.where(table.sources >= 0, found, -1), "int32")

    image = taps.image(dst)
    with epilogue.fused(plan, post_ops, dst, taps.image) as finish:
        pipeline.add(
            plan,
            "by_tap.total",
            src=memory,
            dst=image,
            rows=offsets(tables[0], src.shape[-1] * pitch, window[-1] * outputs),
            columns=offsets(tables[1], pitch, outputs),
            step=products.size // src.shape[0],
            **tasks.of_image(plan, memory.size + dst.size * lanes // outputs, image.shape, lanes),
            **finish,
        )
