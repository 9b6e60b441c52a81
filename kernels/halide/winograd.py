"""3x3 and 5x5 convolutions by Winograd's method, with as few as a quarter of the products.

A 3-D window may have any size, stride and dilation along its first axis.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..runtime.arguments import Convolution, SourceGradient, WeightsGradient
from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps, Window
from ..runtime.tensor import Tensor
from . import direct_blocking, epilogue, panels, pipeline
from . import winograd_blocking as blocking
from . import winograd_volumes as volumes
from .blocks import SCHEMES, UNROLL, Scheme, variants

#: With fewer channels the transforms cost more than the multiplications they save.
_LEAST_CHANNELS = 16
_SLOWER = "the transforms would cost more than they save"


@kernel
def forward(plan: Plan, conv: Convolution) -> None:
    _convolve(plan, _schemes(plan, conv), conv)


@kernel
def backward_data(plan: Plan, conv: SourceGradient) -> None:
    """A convolution with mirrored weights."""
    schemes, window = _schemes(plan, conv), conv.window
    plan.require(max(window.strides) == 1, "Winograd has no strided gradient to the source")
    low = tuple(extent - 1 - low for extent, low in zip(window.extent, window.low, strict=True))
    mirrored = conv.weights.swapaxes(0, 1)[:, :, *[slice(None, None, -1)] * len(low)]
    window = window._replace(low=low)
    _convolve(
        plan, schemes, replace(conv, src=conv.dst, weights=mirrored, dst=conv.src, window=window)
    )


@kernel
def backward_weights(plan: Plan, conv: WeightsGradient) -> None:
    src, diff_weights, diff_dst, window = conv.src, conv.weights, conv.dst, conv.window
    scheme = _schemes(plan, conv)[0]
    if src.ndim == 4:
        return _correlate(plan, scheme, src, diff_weights, diff_dst, window)
    src = volumes.stacked_source(plan, src, window, diff_dst.shape[2])
    with volumes.stacked_gradient(plan, diff_weights) as stacked:
        _correlate(plan, scheme, src, stacked, volumes.as_images(diff_dst), window)


def _correlate(
    plan: Plan, scheme: Scheme, src: Tensor, diff_weights: Tensor, diff_dst: Tensor, window: Window
) -> None:
    best = min(blocking.gradients(plan, scheme, diff_weights, diff_dst))
    block, src = best.block, _cropped(plan, src, diff_dst, window)
    (channels, depth, size, _), pixels = diff_weights.shape, diff_dst[:, 0].size
    direct = direct_blocking.gradients(plan, pixels, size, size * depth, channels)
    plan.prefer(best.cycles < min(direct).cycles, _SLOWER)
    places = panels.cover(depth, block.lanes, size**2)
    turns = best.panels * best.groups * scheme.points**2 * block.lanes // block.rows
    with panels.summed(plan, diff_weights, block, places, best.parts) as dst:
        pipeline.add(
            plan,
            f"winograd_gradient.sum_{scheme.name}_{block.name}",
            src=src.channels_last(),
            diff=diff_dst.channels_last(),
            dst=dst.reshape((*dst.shape[:2], size, size, -1, *dst.shape[3:])),
            top=window.low[-2],
            left=window.low[-1],
            turns=best.turns,
            chunks=best.chunks,
            groups=best.groups,
            panels=best.panels,
            **panels.lookahead(
                plan,
                blocking.tiles(diff_dst, scheme),
                best.turns * UNROLL,
                best.turns * turns,
                best.turns,
                lead=diff_dst.shape[3] / scheme.tile,
                src=src if best.groups * block.lanes >= depth else None,
                diff=diff_dst if best.panels == dst.shape[1] else None,
            ),
        )


def _schemes(plan: Plan, conv: Convolution) -> list[Scheme]:
    """The schemes that serve a convolution. Declines if there are none."""
    plan.require(not conv.exact, "Winograd rounds more than the highest precision allows")
    plan.require(conv.src.ndim in (4, 5), "Winograd takes 2 or 3 spatial axes")
    planar = tuple(field[-2:] for field in conv.window[:3])
    schemes = [s for s in SCHEMES if planar == ((s.window,) * 2, (s.stride,) * 2, (1, 1))]
    plan.require(schemes, "Winograd takes dense windows: 3x3 at stride 1 or 2, and 5x5 at stride 1")
    plan.require(conv.groups == 1, "no grouped version")
    plan.require(
        min(conv.weights.shape[:2]) >= _LEAST_CHANNELS,
        f"Winograd takes {_LEAST_CHANNELS} or more channels in and out",
    )
    plan.require_float32(conv.src, conv.weights, conv.dst)
    plan.require(conv.src.strides[1] == conv.dst.strides[1] == 1, "channels must be last in memory")
    return schemes


def _cropped(plan: Plan, src: Tensor, dst: Tensor, window: Window) -> Tensor:
    """An image without the edge that no window reads, which would leak its rounding into a tile."""
    planar = Window(*(field[-2:] for field in window))
    beyond = planar.overhang(src.shape[2:], dst.shape[2:])
    height, width = (size + more for size, more in zip(src.shape[2:], beyond, strict=True))
    plan.require(min(height, width) > 0, "the windows read only padding")
    return src[:, :, :height, :width]


def _convolve(plan: Plan, schemes: Sequence[Scheme], conv: Convolution) -> None:
    src, weights, dst = conv.src, conv.weights, conv.dst
    window, post_ops = conv.window, conv.post_ops
    is_constant = weights.is_constant
    if src.ndim == 5:
        src = volumes.stacked_source(plan, src, window, dst.shape[2])
        weights, dst = volumes.stacked_weights(plan, weights), volumes.as_images(dst)
        post_ops = post_ops._replace(
            residual=post_ops.residual and volumes.as_images(post_ops.residual)
        )
    usable = [variant for variant in variants(plan.target) if variant.scheme in schemes]
    best = min(
        each
        for variant in usable
        for each in blocking.products(plan, variant, weights, dst, is_constant)
    )
    channels, depth, size, _ = weights.shape
    direct = direct_blocking.products(plan, dst[:, 0].size, size, size * depth, channels)
    plan.prefer(best.cycles < min(direct).cycles, _SLOWER)
    block, src = best.variant.block, _cropped(plan, src, dst, window)
    if best.variant.place == "memory":
        plain = panels.in_place(weights, block) or panels.pack(plan, weights, block)
        values = _from_memory(plan, best, plain, src, dst, post_ops)
    else:
        plain, values = _from_weights(plan, best, weights, is_constant)
    with epilogue.fused(plan, post_ops, dst, Tensor.channels_last) as finish:
        pipeline.add(
            plan,
            f"winograd.{best.variant.name}",
            src=src.channels_last(),
            weights=plain,
            dst=dst.channels_last(),
            top=window.low[-2],
            left=window.low[-1],
            strips=best.strips,
            bands=best.bands,
            panels=best.panels,
            groups=best.groups,
            **values,
            **finish,
        )


def _from_memory(
    plan: Plan, best: blocking.Product, weights: Tensor, src: Tensor, dst: Tensor, post_ops: PostOps
) -> dict[str, Tensor | float]:
    """Transforms all the weights, each point of each panel into one run of memory."""
    scheme, block, _ = best.variant
    count, depth, points = weights.shape[0], best.groups * block.lanes, scheme.points
    # A spare row makes the stride between points odd, which spreads them over a cache.
    whole = plan.scratch((count, points, points, depth + 1, block.vectors, block.lanes))
    filters = whole[:, :, :, :-1].reshape((*whole.shape[:3], best.groups, -1, *whole.shape[4:]))
    filters = filters.transpose((0, 3, 4, 5, 1, 2, 6))
    pipeline.add(plan, f"winograd.filters_{scheme.name}", weights=weights, dst=filters)
    tiles, is_whole = blocking.tiles(dst, scheme), best.panels == count
    images = panels.lookahead(
        plan,
        tiles,
        best.strips * block.rows,
        best.strips * best.panels * points**2 * depth // UNROLL,
        block.lanes // UNROLL,
        lead=dst.shape[3] / scheme.tile,
        src=src,
        dst=dst if is_whole else None,
        residual=post_ops.residual if is_whole else None,
    )
    once = whole if best.strips * block.rows >= tiles else None
    turns = depth * best.strips
    runs = panels.lookahead(plan, count * points**2, 1, turns, block.lanes, lead=1, filters=once)
    return {"filters": filters, **images, **runs}


def _from_weights(
    plan: Plan, best: blocking.Product, weights: Tensor, is_constant: bool
) -> tuple[Tensor, dict[str, Tensor | float]]:
    """Weights for a pipeline that transforms them, and the stream of them if they are packed."""
    scheme, block, place = best.variant
    plain = None if is_constant or place == "registers" else panels.in_place(weights, block)
    stream = None
    if not plain:
        plain = stream = panels.pack(plan, weights, block, taps_inside=True)
    ahead = partial(panels.lookahead, plan, plain.shape[0] * weights.shape[1])
    chunk = best.groups * block.lanes
    if place == "cache":
        turns = scheme.points**2 * best.strips * chunk // UNROLL
        return plain, ahead(chunk, turns, block.lanes // UNROLL, weights=stream)
    # A turn uses up more than a cache line, so the two halves of a chunk are fetched side by side.
    half = partial(ahead, chunk // 2, scheme.points * best.strips * chunk, block.lanes)
    return plain, half(weights=stream) | half(lead=chunk // 2, later=stream)
