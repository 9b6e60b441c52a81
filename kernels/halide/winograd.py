"""Convolutions by Winograd's method, with as few as a quarter of the products.

It takes a window of any size with 3 or more taps along one axis at stride 1, or along two axes at
stride 2. The other axes may have any size, stride and dilation.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ..runtime.arguments import Convolution, SourceGradient, WeightsGradient
from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Decline, Tensor
from . import direct_blocking, epilogue, panels, pipeline
from . import winograd_blocking as blocking
from .winograd_schemes import GRADIENT_SCHEMES, SCHEMES, UNROLL, Scheme
from .winograd_tiling import Tiling, tilings

#: With fewer channels the transforms cost more than the multiplications they save.
_LEAST_CHANNELS = 16
_SLOWER = "the transforms would cost more than they save"


@kernel
def forward(plan: Plan, conv: Convolution) -> None:
    best = blocking.best_product(plan, _tilings(plan, conv, SCHEMES))
    if not best:
        raise Decline("a float32 sum of so many products would round too much")
    _prefer_to(plan, best.cycles / direct_blocking.skipping(conv), direct_blocking.products, conv)
    tiling, block = best.tiling, best.variant.block
    weights, dst = tiling.conv.weights, tiling.conv.dst
    if best.variant.place == "memory":
        plain = panels.in_place(weights, block) or panels.pack(plan, weights, block)
        values = _from_memory(plan, best, plain)
    else:
        plain, values = _from_weights(plan, best)
    with epilogue.fused(plan, tiling.conv.post_ops, dst, Tensor.channels_last) as finish:
        pipeline.add(
            plan,
            f"winograd.{best.variant.name}",
            weights=plain,
            dst=dst.channels_last(),
            strips=best.strips,
            bands=best.bands,
            panels=best.panels,
            groups=best.groups,
            **tiling.arguments(plan, block.rows),
            **values,
            **finish,
        )


@kernel
def backward_data(plan: Plan, conv: SourceGradient) -> None:
    plan.require(max(conv.window.strides) == 1, "Winograd has no strided gradient to the source")
    forward(plan, conv.mirrored())


@kernel
def backward_weights(plan: Plan, conv: WeightsGradient) -> None:
    best = blocking.best_gradient(plan, _tilings(plan, conv, GRADIENT_SCHEMES))
    _prefer_to(plan, best.cycles, direct_blocking.gradients, conv)
    tiling, block, scheme = best.tiling, best.block, best.tiling.scheme
    turns = best.panels * best.groups * scheme.points * block.lanes // block.rows
    taps = len(tiling.pieces), scheme.down.window, scheme.across.window
    places = tiling.places(block.lanes)
    with panels.summed(plan, tiling.conv.weights, block, places, best.parts) as dst:
        sums = dst.reshape((*dst.shape[:2], *taps, -1, *dst.shape[3:]))
        memory = panels.flat(sums)
        pipeline.add(
            plan,
            f"winograd_gradient.sum_{scheme.name}_{block.name}",
            diff=tiling.conv.dst.channels_last(),
            dst=sums,
            dst_stream=memory,
            dst_pitch=1,
            dst_lead=0,
            dst_rate=min(sums.strides[-3], (memory.size - 1) // best.turns),
            turns=best.turns,
            chunks=best.chunks,
            groups=best.groups,
            panels=best.panels,
            **tiling.arguments(plan, UNROLL),
            **_lookahead(
                plan,
                tiling,
                (best.turns * UNROLL, best.turns * turns, best.turns),
                conv.src if best.groups * block.lanes >= conv.src.shape[1] else None,
                diff=conv.dst if best.panels == dst.shape[1] else None,
            ),
        )


def _tilings(plan: Plan, conv: Convolution, schemes: Sequence[Scheme]) -> list[Tiling]:
    """The ways to serve a convolution. Declines if there are none."""
    plan.require(not conv.exact, "Winograd rounds more than the highest precision allows")
    plan.require(conv.src.ndim <= 5, "no more than 3 spatial axes")
    plan.require(not conv.window.is_vast, "the window has too many taps")
    reach = max(map(abs, itertools.chain(conv.window.extent, *conv.window)))
    plan.require(reach < 2**26, "positions so far apart would not fit in 32 bits")
    found = list(tilings(conv, schemes))
    plan.require(found, "Winograd takes 3 or more taps at stride 1, or 3x3 or more at stride 2")
    plan.require(conv.groups == 1, "no grouped version")
    plan.require(
        min(conv.weights.shape[:2]) >= _LEAST_CHANNELS,
        f"Winograd takes {_LEAST_CHANNELS} or more channels in and out",
    )
    plan.require_float32(conv.src, conv.weights, conv.dst)
    plan.require(conv.src.strides[1] == conv.dst.strides[1] == 1, "channels must be last in memory")
    return found


def _prefer_to(
    plan: Plan,
    cycles: float,
    direct: Callable[..., Iterable[direct_blocking.Product | direct_blocking.Gradient]],
    conv: Convolution,
) -> None:
    """Leaves the call to a direct kernel if that has a faster way."""
    channels, depth, *outer, last = conv.weights.shape
    ways = direct(plan, conv.dst[:, 0].size, math.prod(outer), last * depth, channels)
    plan.prefer(all(cycles < way.cycles for way in ways), _SLOWER)


def _lookahead(
    plan: Plan,
    tiling: Tiling,
    pace: tuple[int, int, int],
    src: Tensor | None,
    **results: Tensor | None,
) -> dict[str, Tensor | float]:
    """`panels.lookahead` for images, where `pace` is its batch, its turns and its loop."""
    ahead = partial(panels.lookahead, plan, tiling.count, *pace)
    return ahead(tiling.source_lead, src=src) | ahead(tiling.lead, cold=False, **results)


def _from_memory(plan: Plan, best: blocking.Product, weights: Tensor) -> dict[str, Tensor | float]:
    """Transforms all the weights, each point of each panel into one run of memory."""
    (scheme, block, _), tiling, conv = best.variant, best.tiling, best.tiling.conv
    count, depth = weights.shape[0], best.groups * block.lanes
    points = scheme.down.filters, scheme.across.filters
    # A spare row makes the stride between points odd, which spreads them over a cache.
    whole = plan.scratch((count, *points, depth + 1, block.vectors, block.lanes))
    filters = whole[:, :, :, :-1].reshape((*whole.shape[:3], best.groups, -1, *whole.shape[4:]))
    filters = filters.transpose((0, 3, 4, 5, 1, 2, 6))
    pieces = plan.literal(tiling.pieces, "int32")
    pipeline.add(
        plan, f"winograd.filters_{scheme.name}", weights=weights, pieces=pieces, dst=filters
    )
    images = _lookahead(
        plan,
        tiling,
        (
            best.strips * block.rows,
            best.strips * best.panels * scheme.points * depth // UNROLL,
            block.lanes // UNROLL,
        ),
        conv.src,
        dst=conv.dst if best.panels == count else None,
        residual=conv.post_ops.residual if best.panels == count else None,
    )
    turns = depth * best.strips
    runs = panels.lookahead(
        plan, count * scheme.filters, 1, turns, block.lanes, lead=1, cold=True, filters=whole
    )
    return {"filters": filters, **images, **runs}


def _from_weights(plan: Plan, best: blocking.Product) -> tuple[Tensor, dict[str, Tensor | float]]:
    """Weights for a pipeline that transforms them, and the stream of them if they are packed."""
    (scheme, block, place), weights = best.variant, best.tiling.conv.weights
    plain = None if weights.is_constant or place == "registers" else panels.in_place(weights, block)
    stream = None
    if not plain:
        is_piece = len(best.tiling.pieces) == 1
        plain = panels.pack(plan, weights, block, taps_inside=is_piece)
        stream = plain if is_piece else None
    ahead = partial(panels.lookahead, plan, plain.shape[0] * weights.shape[1])
    chunk = best.groups * block.lanes
    if place == "cache":
        turns = scheme.points * best.strips * chunk // UNROLL
        return plain, ahead(chunk, turns, block.lanes // UNROLL, weights=stream)
    # A turn uses up more than a cache line, so the two halves of a chunk are fetched side by side.
    half = partial(ahead, chunk // 2, scheme.across.points * best.strips * chunk, block.lanes)
    return plain, half(weights=stream) | half(lead=chunk // 2, later=stream)
