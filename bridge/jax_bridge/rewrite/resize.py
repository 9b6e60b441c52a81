"""The gathers and the products of `jax.image.resize`, as `nearest_interp` and `bilinear_interp`."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..kernels.reference import resize as reference
from ..op import BUILTIN
from . import scalars
from .fusion import Fusion, View, require_floats
from .graph import Node, Value

#: Positions take about ten steps to compute from an `iota`, and their weights twenty more.
_MOST_STEPS = 40
#: Nothing larger is computed to see whether it is a resize's matrix.
_MOST_WEIGHTS = 1 << 22


def match(node: Node) -> Fusion | None:
    """The op for a gather along one axis of a gather along the axis before it."""
    inner, (out,) = node.inputs[0].made_by("gather"), node.outputs
    if not inner or not inner.outputs[0].only_user():
        return None
    axis = _repeated_axis(inner)
    if axis is None or _repeated_axis(node) != axis + 1:
        return None
    return _fusion("nearest_interp", node, inner.inputs[0], axis, range(out.ndim))


def match_products(first: Node) -> Fusion | None:
    """The op for a product that blends along one axis, and the next along its neighbour."""
    second = first.outputs[0].only_user()
    if not second or second.name != "dot_general" or (side := _blended_side(first)) is None:
        return None
    later = _blended_side(second)
    if later is None or second.inputs[later] is not first.outputs[0]:
        return None
    x = first.inputs[side]
    axes, blended = list(range(x.ndim)), []
    for node, image in (first, side), (second, later):
        blended.append(axis := axes.pop(node.params["dimension_numbers"][0][image][0]))
        axes = [axis, *axes] if image else [*axes, axis]
    if abs(blended[0] - blended[1]) != 1:
        return None
    require_floats(x, first.outputs[0], second.outputs[0])
    return _fusion("bilinear_interp", second, x, min(blended), axes, align_mode=0, dense=True)


def _fusion(op: str, last: Node, x: Value, axis: int, axes: Sequence[int], **more: Any) -> Fusion:
    """A resize of `x` along `axis` and the next. `last` gives a result with those `axes` of `x`."""
    (out,), spatial = last.outputs, [axis, axis + 1]
    require_floats(x)
    if axis + 2 < x.ndim or not axis:
        batch, channels = range(axis), range(axis + 2, x.ndim)
    else:
        batch, channels = range(axis - 1), range(axis - 1, axis)

    def view(value: Value, axes: Sequence[int]) -> View:
        parts = [[*map(axes.index, part)] for part in (batch, spatial[:1], spatial[1:], channels)]
        merged = [math.prod(value.shape[each] for each in part) for part in parts]
        return View.channels_last(value.shape, [each for part in parts for each in part], merged)

    height, width = (out.shape[axes.index(each)] for each in spatial)
    attributes = {"out_h": height, "out_w": width, "align_corners": False, **more}
    tensors = {"x": view(x, range(x.ndim)).into(x)}
    return Fusion(BUILTIN[op], tensors, attributes, last.origin, out, view(out, axes))


def _blended_side(dot: Node) -> int | None:
    """Which operand is the image, if the other is the matrix of a bilinear resize."""
    summed, (batch, _) = dot.params["dimension_numbers"]
    for side, weights in enumerate(dot.inputs[::-1]):
        if batch or len(summed[0]) != 1 or weights.ndim != 2:
            continue
        try:
            have = np.moveaxis(_known(weights, _MOST_STEPS, {}), summed[1 - side][0], 0)
        except scalars.UnknownError:
            continue
        old, new = have.shape
        want = reference.matrix(reference.Axis(old, new, Fraction(old, new)), centred=True)
        # JAX computes the positions in float32, and then rounds the weights to the image's type.
        error = 2 * old * jnp.finfo("float32").eps + float(jnp.finfo(have.dtype).eps)
        if np.abs(have.astype(float) - want).max() <= error:
            return side
    return None


def _repeated_axis(gather: Node) -> int | None:
    """The axis along which a gather takes each position equally often, in order."""
    (x, indices), numbers = gather.inputs, gather.params["dimension_numbers"]
    if len(numbers.start_index_map) != 1 or numbers.operand_batching_dims or indices.ndim != 2:
        return None
    axis = int(numbers.start_index_map[0])
    others = tuple(each for each in range(x.ndim) if each != axis)
    takes_slices = (
        tuple(numbers.collapsed_slice_dims) == (axis,)
        and tuple(numbers.offset_dims) == others
        and all(gather.params["slice_sizes"][each] == x.shape[each] for each in others)
    )
    old, new = x.shape[axis], indices.shape[0]
    if not takes_slices or not isinstance(old, int) or not isinstance(new, int) or new <= old:
        return None
    try:
        positions = _known(indices.through("reshape"), _MOST_STEPS, {})
    except scalars.UnknownError:
        return None
    return axis if np.array_equal(positions, np.arange(old).repeat(new // old)) else None


def _known(value: Value, steps: int, seen: dict[Value, Any]) -> Any:
    """A vector or a matrix that follows from `iota` and literals alone."""
    if value.literal is not None:
        return np.asarray(value.literal, value.dtype)
    is_small = value.ndim <= 2 and isinstance(value.size, int) and 0 < value.size <= _MOST_WEIGHTS
    if not (node := value.node) or not steps or not is_small:
        raise scalars.UnknownError("an input")
    if value not in seen:
        operands = [_known(each, steps - 1, seen) for each in node.inputs]
        seen[value] = np.asarray(_apply(node, operands, value.shape)).astype(value.dtype)
    return seen[value]


def _apply(node: Node, operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
    if node.name == "iota":
        return np.indices(shape)[node.params["dimension"]]
    if node.name == "reshape":
        return operands[0].reshape(shape)
    if node.name == "broadcast_in_dim":
        new = set(range(len(shape))) - set(node.params["broadcast_dimensions"])
        return np.broadcast_to(np.expand_dims(operands[0], tuple(new)), shape)
    if node.name == "reduce_sum":
        return operands[0].sum(tuple(node.params["axes"]))
    if node.name == "floor":
        return np.floor(*operands)
    return scalars.apply(node.name, node.params, operands)
