"""Convolutions with groups or few channels, by `direct` on a copy of one group at a time.

This serves what oneDNN has only reference code for, chiefly gradients with both stride and
dilation. A copy's channels are filled out to a vector only on axes that are not summed over, so
the extra ones need no values. The arguments are those of `onednn.conv`.
"""

from collections.abc import Callable
from typing import Any

from ..onednn.primitive import copy
from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import depthwise, direct, epilogue

#: Each group takes several steps to plan and to launch.
_MOST_GROUPS = 32
#: Below this many products, those steps take longer than XLA does.
_FEWEST_PRODUCTS = 1 << 15


@kernel
def backward_data(
    plan: Plan,
    *,
    diff_src: Tensor,
    weights: Tensor,
    diff_dst: Tensor,
    groups: int,
    post_ops: PostOps,
    **settings: Any,
) -> None:
    """`diff_src = post_ops(the gradient of conv to its source)`."""

    def one(src: Tensor, filter: Tensor, dst: Tensor) -> None:
        result = _room(plan, src, 1)
        tensors: dict[str, Any] = {
            "weights": _copied(plan, filter, 1),
            "diff_dst": _copied(plan, dst),
        }
        direct.backward_data(
            plan, diff_src=result, **tensors, groups=1, post_ops=PostOps(), **settings
        )
        copy(plan, result[:, : src.shape[1]], src)

    if diff_src.shape[1] == diff_dst.shape[1] == groups:
        tensors: dict[str, Any] = {"diff_src": diff_src, "weights": weights, "diff_dst": diff_dst}
        depthwise.backward_data(plan, **tensors, groups=groups, post_ops=post_ops, **settings)
        return _settle(plan, weights, diff_dst)
    _each_group(plan, one, diff_src, weights, diff_dst, groups)
    if any(post_ops):
        residual = post_ops.residual and post_ops.residual.channels_last()
        whole = diff_src.channels_last()
        epilogue.finish(plan, whole, whole, post_ops._replace(residual=residual))


@kernel
def backward_weights(
    plan: Plan, *, src: Tensor, diff_weights: Tensor, diff_dst: Tensor, groups: int, **settings: Any
) -> None:
    """`diff_weights = the gradient of conv to its weights`."""

    def one(src: Tensor, filter: Tensor, dst: Tensor) -> None:
        result = _room(plan, filter, 0, 1)
        tensors: dict[str, Any] = {"src": _copied(plan, src, 1), "diff_dst": _copied(plan, dst, 1)}
        direct.backward_weights(plan, diff_weights=result, **tensors, groups=1, **settings)
        copy(plan, result[: filter.shape[0], : filter.shape[1]], filter)

    if src.shape[1] == diff_dst.shape[1] == groups:
        tensors: dict[str, Any] = {"src": src, "diff_weights": diff_weights, "diff_dst": diff_dst}
        depthwise.backward_weights(plan, **tensors, groups=groups, **settings)
        return _settle(plan, diff_weights, diff_dst)
    _each_group(plan, one, src, diff_weights, diff_dst, groups)


def _each_group(
    plan: Plan,
    run: Callable[[Tensor, Tensor, Tensor], None],
    src: Tensor,
    weights: Tensor,
    dst: Tensor,
    groups: int,
) -> None:
    plan.require_float32(src, weights, dst)
    plan.require(groups <= _MOST_GROUPS, "too many groups")
    outputs, inputs = weights.shape[0] // groups, weights.shape[1]
    for group in range(groups):
        reads, writes = (slice(group * n, (group + 1) * n) for n in (inputs, outputs))
        run(src[:, reads], weights[writes], dst[:, writes])
    _settle(plan, weights, dst)


def _settle(plan: Plan, weights: Tensor, dst: Tensor) -> None:
    """The other kernels step aside for oneDNN, which has had its turn. Only XLA is left."""
    plan.doubt = None
    plan.prefer(dst.size * weights[0].size >= _FEWEST_PRODUCTS, "so few products are faster inline")


def _room(plan: Plan, like: Tensor, *filled: int) -> Tensor:
    """Scratch with axis 1 last in memory, and at least a vector long on the axes `filled`."""
    shape = [
        max(n, plan.target.lanes) if axis in filled else n for axis, n in enumerate(like.shape)
    ]
    return plan.scratch((shape[0], *shape[2:], shape[1])).channels_first()


def _copied(plan: Plan, tensor: Tensor, *filled: int) -> Tensor:
    room = _room(plan, tensor, *filled)
    if room.shape == tensor.shape and tensor.channels_last().is_dense:
        return tensor
    copy(plan, tensor, room[:, : tensor.shape[1]])
    return room
