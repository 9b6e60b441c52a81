"""Max and sum windows, and their gradients, as pooling ops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..layout import Uninitialized
from ..op import BUILTIN
from .fusion import Fusion, View, paddings, require, require_floats
from .graph import Node, Value, derived


@dataclass(frozen=True)
class _Pool:
    """A window with an entry for every axis of its tensor."""

    node: Node
    kind: str
    size: Sequence[int]
    strides: Sequence[int]
    sides: Sequence[Sequence[Any]]

    def axes(self) -> tuple[list[int], list[int], list[int]]:
        """The batch, spatial and channel axes."""
        rank = len(self.size)
        moving = [
            a for a in range(rank) if self.size[a] > 1 or self.strides[a] > 1 or any(self.sides[a])
        ]
        require(moving, "its window is one element")
        first, stop = moving[0], moving[-1] + 1
        if stop < rank:
            batch, spatial, channels = range(first), range(first, stop), range(stop, rank)
        else:  # channels first
            require(first > 0, "its window covers every axis")
            is_across = rank > 3 and moving == [rank - 1] and self.strides[-1] == 1
            require(not is_across, "its window slides along the channels")
            axis = 1 if first > 1 and rank <= 5 else first - 1
            batch, spatial, channels = range(axis), range(axis + 1, rank), range(axis, axis + 1)
        require(len(spatial) <= 3, "kernels take one to three spatial axes")
        return list(batch), list(spatial), list(channels)

    def view(self, value: Value) -> View:
        batch, spatial, channels = ([value.shape[axis] for axis in part] for part in self.axes())
        merged = (math.prod(batch), *spatial, math.prod(channels))
        return View.channels_last(value.shape, sum(self.axes(), []), merged)  # noqa: RUF017

    def fusion(self, suffix: str, **tensors: Value) -> Fusion:
        _, spatial, _ = self.axes()
        low, high = zip(*(self.sides[axis] for axis in spatial), strict=True)
        require(min(*low, *high) >= 0, "its padding is negative")
        attributes = {
            "kernel_size": tuple(int(self.size[axis]) for axis in spatial),
            "strides": tuple(int(self.strides[axis]) for axis in spatial),
            "paddings": paddings(low, high),
            "pooling_type": self.kind,
            "exclusive": False,
        }
        op, (out,) = BUILTIN[f"pool{len(spatial)}d{suffix}"], self.node.outputs
        seen = {name: self.view(each).into(each) for name, each in tensors.items()}
        return Fusion(op, seen, attributes, self.node.origin, out, self.view(out))


def match(node: Node) -> Fusion:
    """The op for `reduce_window_max`, `reduce_window_sum` or `select_and_scatter_add`."""
    params = node.params
    require_floats(*node.inputs, *node.outputs)
    dilations = (*params.get("base_dilation", ()), *params.get("window_dilation", ()))
    require(all(each == 1 for each in dilations), "no kernel pools with dilation")
    kind = "avg" if node.name == "reduce_window_sum" else "max"
    pool = _Pool(
        node, kind, params["window_dimensions"], params["window_strides"], params["padding"]
    )
    x = node.inputs[-1]
    if node.name == "select_and_scatter_add":
        require(params["select_prim"].name == "ge", "it is the gradient of a minimum")
        return pool.fusion("_grad", x=x, out_grad=node.inputs[0])
    pad = x.made_by("pad")
    if pad and kind == "avg" and any(gap for _, _, gap in pad.params["padding_config"]):
        return _as_sum(_average_gradient(pool, pad), pool)
    if pad and _is_neutral(pad, pool):
        config = pad.params["padding_config"]
        sides = [
            (a + low, b + high) for (a, b), (low, high, _) in zip(pool.sides, config, strict=True)
        ]
        pool, x = replace(pool, sides=sides), pad.inputs[0]
    made = pool.fusion("", x=x)
    return _as_sum(made, pool) if kind == "avg" else made


def _is_neutral(pad: Node, pool: _Pool) -> bool:
    """Whether explicit padding has the effect of the window's own."""
    source, fill = pad.inputs[0], pad.inputs[1].uniform()
    axes = list(zip(pad.params["padding_config"], pool.sides, pool.size, strict=True))
    # Each window must still reach real data, which also keeps batch and channels unpadded.
    if any(
        gap or not 0 <= low < k - a or not 0 <= high < k - b for (low, high, gap), (a, b), k in axes
    ):
        return False
    if pool.kind == "avg" or fill != 0:
        return bool(fill == (0 if pool.kind == "avg" else -math.inf))
    # A zero never beats the result of a ReLU, and where it ties the ReLU's slope is zero.
    maker = source.through("reshape", "transpose").made_by("op")
    activation = maker and maker.params["call"].activation
    is_first = maker and source.through("reshape", "transpose") is maker.outputs[0]
    return bool(
        is_first
        and activation
        and activation.kernel_derivative
        and activation.record == ("relu", 0, 0)
    )


def _average_gradient(pool: _Pool, pad: Node) -> Fusion:
    """JAX transposes a sum window as zeros between the elements, then a window of stride 1."""
    change, (out,) = pad.inputs[0], pool.node.outputs
    plain = max(pool.strides) == 1 and not any(map(any, pool.sides))
    require(plain and pad.inputs[1].uniform() == 0, "it pools a tensor with interior padding")
    strides, sides = [], []
    for (before, _, gap), k, i, o in zip(
        pad.params["padding_config"], pool.size, out.shape, change.shape, strict=True
    ):
        low = k - 1 - before
        high = (o - 1) * (gap + 1) + k - i - low
        require(high >= -gap, "it pools a tensor with interior padding")
        strides.append(gap + 1)
        sides.append((low, max(high, 0)))
    forward = replace(pool, strides=strides, sides=sides)
    shape = forward.view(out).into(out).shape
    return replace(
        forward.fusion("_grad", out_grad=change), hollow={"x": Uninitialized(shape, out.dtype)}
    )


def _as_sum(made: Fusion, pool: _Pool) -> Fusion:
    """The op averages. That is the program's result if it divides next; if not, multiply."""
    count, total, view = math.prod(pool.size), made.result, made.view
    while (user := total.only_user()) and user.name in ("reshape", "transpose"):
        total, view = user.outputs[0], view.after(user)
    divides = user and user.name == "div" and user.inputs[1].uniform() == count
    if user and divides and user.outputs[0].shape == total.shape:
        return replace(made, result=user.outputs[0], view=view)
    return replace(
        made, finish=lambda mean: derived(lambda y: y * count, [mean], mean.shape, mean.dtype)
    )
