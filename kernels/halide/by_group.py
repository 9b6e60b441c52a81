"""Convolutions with groups or few channels, by `direct` on a copy of one group at a time.

This serves what oneDNN has only reference code for, chiefly gradients with both stride and
dilation. A copy's channels are filled out to a vector only on axes that are not summed over, so
the extra ones need no values.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from ..onednn.primitive import copy
from ..runtime.arguments import Convolution, SourceGradient, WeightsGradient
from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import depthwise, direct, epilogue

#: Each group takes several steps to plan and to launch.
_MOST_GROUPS = 32
#: Below this many products, those steps take longer than XLA does.
_FEWEST_PRODUCTS = 1 << 15
_Conv = TypeVar("_Conv", bound=Convolution)


@kernel
def backward_data(plan: Plan, conv: SourceGradient) -> None:
    if conv.is_depthwise:
        depthwise.backward_data(plan, conv)
        return _settle(plan, conv)
    for group in _groups(plan, conv):
        result = _room(plan, group.src, 1)
        weights, dst = _copied(plan, group.weights, 1), _copied(plan, group.dst)
        direct.backward_data(plan, replace(group, src=result, weights=weights, dst=dst))
        copy(plan, result[:, : group.src.shape[1]], group.src)
    _settle(plan, conv)
    epilogue.finish_image(plan, conv.src, conv.post_ops)


@kernel
def backward_weights(plan: Plan, conv: WeightsGradient) -> None:
    if conv.is_depthwise:
        depthwise.backward_weights(plan, conv)
        return _settle(plan, conv)
    for group in _groups(plan, conv):
        result = _room(plan, group.weights, 0, 1)
        src, dst = _copied(plan, group.src, 1), _copied(plan, group.dst, 1)
        direct.backward_weights(plan, replace(group, src=src, weights=result, dst=dst))
        outputs, inputs = group.weights.shape[:2]
        copy(plan, result[:outputs, :inputs], group.weights)
    _settle(plan, conv)


def _groups(plan: Plan, conv: _Conv) -> Iterator[_Conv]:
    """Each group as a convolution of its own, without post-ops."""
    plan.require_float32(conv.src, conv.weights, conv.dst)
    plan.require(conv.groups <= _MOST_GROUPS, "too many groups")
    outputs, inputs = conv.weights.shape[0] // conv.groups, conv.weights.shape[1]
    for group in range(conv.groups):
        reads, writes = (slice(group * n, (group + 1) * n) for n in (inputs, outputs))
        src, weights, dst = conv.src[:, reads], conv.weights[writes], conv.dst[:, writes]
        yield replace(conv, src=src, weights=weights, dst=dst, groups=1, post_ops=PostOps())


def _settle(plan: Plan, conv: Convolution) -> None:
    """The other kernels step aside for oneDNN, which has had its turn. Only XLA is left."""
    plan.doubt = None
    products = conv.dst.size * conv.weights[0].size
    plan.prefer(products >= _FEWEST_PRODUCTS, "so few products are faster inline")


def _room(plan: Plan, like: Tensor, *filled: int) -> Tensor:
    """Scratch with axis 1 last in memory, and at least a vector long on the axes `filled`."""
    lanes = plan.target.lanes
    return plan.image(*(max(n, lanes) if at in filled else n for at, n in enumerate(like.shape)))


def _copied(plan: Plan, tensor: Tensor, *filled: int) -> Tensor:
    room = _room(plan, tensor, *filled)
    if room.shape == tensor.shape and tensor.channels_last().is_dense:
        return tensor
    copy(plan, tensor, room[:, : tensor.shape[1]])
    return room
