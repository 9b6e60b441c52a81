"""Every `conv_general_dilated`, as a convolution, a transposed one or a filter's gradient."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
from jax import lax

from ..layout import Uninitialized
from ..op import BUILTIN
from . import graph
from .fusion import Fusion, View, out_dtype_of, paddings, precision_of, require
from .graph import Node, Value, computed, reshaped, transposed

_SPATIAL = {1: "W", 2: "HW", 3: "DHW"}


@dataclass(frozen=True)
class _Conv:
    """A convolution's operands and parameters. Axis lists go batch (or O), feature, spatial."""

    node: Node
    lhs: Value
    rhs: Value
    lhs_axes: Sequence[int]
    rhs_axes: Sequence[int]
    out_axes: Sequence[int]
    low: Sequence[Any]
    high: Sequence[Any]
    spread: Sequence[int]

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(map(int, self.node.params["window_strides"]))

    @property
    def dilations(self) -> tuple[int, ...]:
        return tuple(map(int, self.node.params["rhs_dilation"]))

    @property
    def out(self) -> Value:
        return self.node.outputs[0]

    def fusion(self, suffix: str, tensors: dict[str, Value], **attributes: Any) -> Fusion:
        op = BUILTIN[f"conv{len(self.low)}d{suffix}"]
        attributes |= {"precision": precision_of(self.node), "out_dtype": out_dtype_of(self.node)}
        view = View.channels_last(self.out.shape, _last(self.out_axes))
        return Fusion(op, tensors, attributes, self.node.origin, self.out, view, self.out_axes[1])


def match(node: Node) -> Fusion:
    """The op for a convolution, with any zero padding before it taken in."""
    params = node.params
    widens = bool(out_dtype_of(node))
    require(len(params["padding"]) in _SPATIAL, "kernels take one to three spatial axes")
    low, high = zip(*params["padding"], strict=True)
    spread = tuple(map(int, params["lhs_dilation"]))
    (lhs, rhs), (lhs_axes, rhs_axes, out_axes) = node.inputs, params["dimension_numbers"]
    conv = _absorb_padding(_Conv(node, lhs, rhs, lhs_axes, rhs_axes, out_axes, low, high, spread))
    if (
        max(conv.spread) > 1
        and max(conv.dilations if _is_filter_gradient(conv) else conv.strides) > 1
    ):
        conv = _spread_out(conv)
    if _is_filter_gradient(conv):
        require(not widens, "a filter's gradient has the type of its operands")
        return _filter_gradient(conv)
    if max(conv.spread) > 1 or (max(conv.strides) == 1 and _unflipped(conv.rhs, conv.rhs_axes[2:])):
        return _transposed(conv)
    return conv.fusion(
        "",
        {"input": transposed(conv.lhs, _last(conv.lhs_axes)), "filter": conv.rhs},
        strides=conv.strides,
        paddings=paddings(conv.low, conv.high),
        dilations=conv.dilations,
        groups=int(params["feature_group_count"]),
        filter_format=_format(conv.rhs_axes),
    )


def _last(axes: Sequence[int]) -> tuple[int, ...]:
    return (axes[0], *axes[2:], axes[1])


def _swapped(axes: Sequence[int]) -> tuple[int, ...]:
    return (axes[1], axes[0], *axes[2:])


def _sizes(value: Value, axes: Sequence[int]) -> list[Any]:
    return [value.shape[axis] for axis in axes]


def _format(axes: Sequence[int]) -> str:
    letters = "OI" + _SPATIAL[len(axes) - 2]
    return "".join(letters[index] for index in graph.inverse(axes))


def _absorb_padding(conv: _Conv) -> _Conv:
    pad = conv.lhs.made_by("pad")
    if not pad or pad.inputs[1].uniform() != 0 or max(conv.spread) > 1 or pad.inputs[0].size == 0:
        return conv
    config = [pad.params["padding_config"][axis] for axis in conv.lhs_axes]
    if any(any(each) for each in config[:2]) or any(side < 0 for each in config for side in each):
        return conv
    low, high, gaps = zip(*config[2:], strict=True)
    return replace(
        conv,
        lhs=pad.inputs[0],
        low=[a + b for a, b in zip(conv.low, low, strict=True)],
        high=[a + b for a, b in zip(conv.high, high, strict=True)],
        spread=[int(gap) + 1 for gap in gaps],
    )


def _spread_out(conv: _Conv) -> _Conv:
    """No op both spreads its input and strides over it, so the zeros are written out."""
    gaps = dict(zip(conv.lhs_axes[2:], conv.spread, strict=True))
    config = [(0, 0, gaps.get(axis, 1) - 1) for axis in range(conv.lhs.ndim)]
    lhs = computed(lambda x: lax.pad(x, jnp.zeros((), x.dtype), config), conv.lhs)
    return replace(conv, lhs=lhs, spread=[1] * len(conv.spread))


def _is_filter_gradient(conv: _Conv) -> bool:
    """JAX sums over the batch by making it the feature axis. Either reading gives one result."""
    if conv.node.params["batch_group_count"] > 1:
        return True
    if conv.node.params["feature_group_count"] > 1 or conv.lhs_axes[0] < conv.lhs_axes[1]:
        return False
    window, image = (
        math.prod(_sizes(v, axes[2:]))
        for v, axes in ((conv.rhs, conv.rhs_axes), (conv.out, conv.out_axes))
    )
    return conv.rhs_axes[1] == 0 or bool(window > image)


def _unflipped(filter: Value, spatial: Sequence[int]) -> Value | None:
    """The value that the program mirrored along all spatial axes to make `filter`."""
    flip = filter.made_by("rev")
    long = {axis for axis in range(filter.ndim) if filter.shape[axis] != 1}
    return (
        flip.inputs[0]
        if flip and long & set(flip.params["dimensions"]) == long & set(spatial)
        else None
    )


def _mirrored(filter: Value, spatial: Sequence[int]) -> Value:
    return _unflipped(filter, spatial) or computed(lambda w: lax.rev(w, tuple(spatial)), filter)


def _regrouped(filter: Value, axes: Sequence[int], groups: int) -> tuple[Value, Sequence[int]]:
    """(O, I / groups) as (I, O / groups), and the axes of the result."""
    outputs, inputs, *window = _sizes(filter, axes)
    if groups == 1:
        return filter, _swapped(axes)
    split = reshaped(
        transposed(filter, (*axes[2:], axes[1], axes[0])),
        (math.prod(window), inputs, groups, outputs // groups),
    )
    merged = reshaped(
        transposed(split, (0, 3, 2, 1)), (*window, outputs // groups, groups * inputs)
    )
    return merged, (len(window) + 1, len(window), *range(len(window)))


def _transposed(conv: _Conv) -> Fusion:
    """Spreading x and convolving is the transpose of a convolution by the mirrored filter."""
    groups = int(conv.node.params["feature_group_count"])
    filter, axes = _regrouped(_mirrored(conv.rhs, conv.rhs_axes[2:]), conv.rhs_axes, groups)
    reach = [
        (k - 1) * d
        for k, d in zip(_sizes(conv.rhs, conv.rhs_axes[2:]), conv.dilations, strict=True)
    ]
    low, high = (
        [r - p for r, p in zip(reach, side, strict=True)] for side in (conv.low, conv.high)
    )
    return conv.fusion(
        "_transpose",
        {"x": transposed(conv.lhs, _last(conv.lhs_axes)), "filter": filter},
        strides=tuple(conv.spread),
        paddings=paddings(low, high),
        dilations=conv.dilations,
        groups=groups,
        filter_format=_format(axes),
    )


def _filter_gradient(conv: _Conv) -> Fusion:
    """dw[k] = sum over j of x[k * dilation + j * stride - low] * dy[j].

    Where x is spread, the roles of x and dy swap and the window runs backwards.
    """
    groups = int(conv.node.params["batch_group_count"])
    x, dy = (
        transposed(v, _last(_swapped(a)))
        for v, a in ((conv.lhs, conv.lhs_axes), (conv.rhs, conv.rhs_axes))
    )
    axes: Sequence[int] = _swapped(conv.out_axes)
    shape, strides, low = conv.out.shape, conv.dilations, list(conv.low)
    reach = [(k - 1) * d for k, d in zip(_sizes(conv.out, axes[2:]), conv.strides, strict=True)]
    is_spread = max(conv.spread) > 1
    if is_spread:
        x, dy, strides, low = (
            dy,
            x,
            tuple(conv.spread),
            [r - p for r, p in zip(reach, low, strict=True)],
        )
        regrouped, axes = _regrouped(conv.out, axes, groups)
        shape = regrouped.shape
    sizes = zip(x.shape[1:-1], dy.shape[1:-1], strides, reach, low, strict=True)
    high = [(o - 1) * s + r + 1 - i - p for i, o, s, r, p in sizes]
    made = conv.fusion(
        "_grad",
        {"input": x, "out_grad": dy},
        strides=strides,
        paddings=paddings(low, high),
        dilations=conv.strides,
        groups=groups,
        filter_format=_format(axes),
    )

    def restored(gradient: Value) -> Value:
        if not is_spread:
            return gradient
        flipped, order = _regrouped(gradient, axes, groups)
        ordered = transposed(flipped, [order[i] for i in graph.inverse(_swapped(conv.out_axes))])
        return _mirrored(ordered, conv.out_axes[2:])

    hollow = {"filter": Uninitialized(shape, conv.out.dtype)}
    return replace(
        made,
        hollow=hollow,
        wanted=("filter_grad",),
        view=View(),
        channel_axis=None,
        finish=restored,
    )
