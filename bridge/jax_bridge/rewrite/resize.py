"""Two gathers that repeat each pixel, as `jax.image.resize` does, as `nearest_interp`."""

import math
from typing import Any

import numpy as np

from ..op import BUILTIN
from . import scalars
from .fusion import Fusion, View, require_floats
from .graph import Node, Value

#: Positions take about ten steps to compute from an `iota`.
_MOST_STEPS = 16


def match(node: Node) -> Fusion | None:
    """The op for a gather along one axis of a gather along the axis before it."""
    inner, (out,) = node.inputs[0].made_by("gather"), node.outputs
    if not inner or not inner.outputs[0].only_user():
        return None
    axis = _repeated_axis(inner)
    if axis is None or _repeated_axis(node) != axis + 1:
        return None
    x, spatial = inner.inputs[0], [axis, axis + 1]
    require_floats(x)
    if axis + 2 < x.ndim or not axis:
        batch, channels = range(axis), range(axis + 2, x.ndim)
    else:
        batch, channels = range(axis - 1), range(axis - 1, axis)

    def view(value: Value) -> View:
        parts = batch, spatial[:1], spatial[1:], channels
        merged = [math.prod(value.shape[each] for each in part) for part in parts]
        return View.channels_last(value.shape, [*batch, *spatial, *channels], merged)

    attributes = {"out_h": out.shape[axis], "out_w": out.shape[axis + 1], "align_corners": False}
    tensors = {"x": view(x).into(x)}
    return Fusion(BUILTIN["nearest_interp"], tensors, attributes, node.origin, out, view(out))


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
    """A vector that follows from `iota` and literals alone."""
    if value.literal is not None:
        return np.asarray(value.literal, value.dtype)
    if not (node := value.node) or not steps or value.ndim > 1:
        raise scalars.UnknownError("an input")
    if node.name == "iota":
        return np.arange(value.size).astype(value.dtype)
    if value not in seen:
        operands = [_known(each, steps - 1, seen) for each in node.inputs]
        is_floor = node.name == "floor"
        exact = np.floor(*operands) if is_floor else scalars.apply(node.name, node.params, operands)
        seen[value] = np.asarray(exact).astype(value.dtype)
    return seen[value]
