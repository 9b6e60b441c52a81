"""Runs a depthwise kernel on images that have channels first in memory.

Each task converts a slab of channels, runs the kernel and converts its result, all in cache.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ..runtime import routines
from ..runtime.arguments import Convolution
from ..runtime.plan import Plan
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import costs, transpose
from .tasks import MOST_LANES

_Conv = TypeVar("_Conv", bound=Convolution)


def are_needed(conv: Convolution) -> bool:
    """Whether a call has channels first. An image of one pixel has both layouts."""
    return conv.src.is_planar or conv.dst.is_planar


def run(plan: Plan, kernel: Callable[[Plan, _Conv], None], conv: _Conv, result: str) -> None:
    """`result` names the field of `conv` that the kernel writes."""
    scale, bias, residual, activation = conv.post_ops
    images = _present(src=conv.src, dst=conv.dst, residual=residual)
    by_channel = _present(weights=conv.weights, scale=scale, bias=bias)

    def slab(inner: Plan, *tensors: Tensor) -> None:
        given = dict(zip((*images, *by_channel), tensors, strict=True))
        copies = {name: inner.image(*given[name].shape) for name in images}
        for name in (each for each in images if each != result):
            transpose.forward(inner, src=_flat(given[name]), dst=_flat(copies[name]).swapaxes(1, 2))
        fused = given | copies
        src, weights, dst = map(fused.pop, ("src", "weights", "dst"))
        part = replace(conv, src=src, weights=weights, dst=dst, groups=src.shape[1])
        kernel(inner, replace(part, post_ops=PostOps(**fused, activation=activation)))
        if result in images:
            src, dst = _flat(copies[result]).swapaxes(1, 2), _flat(given[result])
            transpose.forward(inner, src=src, dst=dst)

    batch, channels = conv.src.shape[:2]
    floats, room = sum(each.size for each in images.values()), costs.room(plan)
    plan.require(channels >= MOST_LANES, "too few channels to fill a vector")
    smallest = min(each[0, 0].size for each in images.values())
    plan.require(
        smallest >= transpose.FEWEST_VALUES / MOST_LANES, "the planes are too small to convert"
    )
    plan.prefer(floats > 2 * plan.threads * room, "whole conversions stay in cache too")
    planes = room / 2 / (floats / batch / channels)  # that fit in one task
    samples = costs.share(batch, planes / channels) if result in images else batch
    width = MOST_LANES * costs.share(channels // MOST_LANES, planes / samples / MOST_LANES)
    edges = [*range(0, channels - MOST_LANES + 1, width), channels]
    known: dict[object, routines.Routine] = {}
    tasks = []
    for first, span in itertools.product(range(0, batch, samples), itertools.pairwise(edges)):
        tensors = [each[first : first + samples, slice(*span)] for each in images.values()]
        tensors += [each[slice(*span)] for each in by_channel.values()]
        if (key := tensors[0].shape) not in known:
            known[key] = routines.define(plan, tensors, slab)
        tasks.append((known[key], tensors))
    plan.prefer(len(tasks) >= 2 * plan.threads, "too few slabs to share out evenly")
    routines.add(plan, tasks)


def _present(**tensors: Tensor | None) -> dict[str, Tensor]:
    return {name: each for name, each in tensors.items() if each}


def _flat(image: Tensor) -> Tensor:
    return image.reshape((*image.shape[:2], -1))
