"""`dot_general` without batch axes, as `matmul`, unless it is part of a resize."""

import math
from collections.abc import Sequence

from ..op import BUILTIN
from . import resize
from .fusion import Fusion, View, out_dtype_of, precision_of, require
from .graph import Node, Value, reshaped


def match(node: Node) -> Fusion:
    """The op for a product of two tensors that are matrices up to a reshape."""
    if found := resize.match_products(node):
        return found
    (x, y), (out,) = node.inputs, node.outputs
    out_dtype = out_dtype_of(node)
    (x_summed, y_summed), (batch, _) = node.params["dimension_numbers"]
    require(not batch, "XLA is as fast on a batch of products")
    require(x_summed, "it is an outer product")
    order = list(range(out.ndim))
    rows = x.ndim - len(x_summed)
    user = out.only_user()
    if (x.frozen and not y.frozen) or (out.ndim == 2 and user and user.name == "transpose"):
        # Weights on the left, as in `W @ x`: the op wants them on the right.
        x, y, x_summed, y_summed = y, x, y_summed, x_summed
        order, rows = order[rows:] + order[:rows], out.ndim - rows
    (x, x_leads), (y, y_leads) = _matrix(x, x_summed), _matrix(y, y_summed)
    if (turned := y.made_by("transpose")) and y.ndim == 2:  # as in `x @ W.T`: packing turns it
        y, y_leads = turned.inputs[0], not y_leads
    attributes = {
        "transpose_x": x_leads,
        "transpose_y": not y_leads,
        "precision": precision_of(node),
        "out_dtype": out_dtype,
    }
    view = View.channels_last(out.shape, order, (x.shape[x_leads], y.shape[y_leads]))
    channel_axis = order[rows] if rows < out.ndim else None
    return Fusion(
        BUILTIN["matmul"], {"x": x, "y": y}, attributes, node.origin, out, view, channel_axis
    )


def _matrix(value: Value, summed: Sequence[int]) -> tuple[Value, bool]:
    """A tensor as a matrix, and whether its summed axes come first."""
    axes, count = list(summed), len(summed)
    trails = axes == list(range(value.ndim - count, value.ndim))
    require(trails or axes == list(range(count)), "it sums over axes in the middle of a tensor")
    cut = value.ndim - count if trails else count
    return reshaped(value, (math.prod(value.shape[:cut]), math.prod(value.shape[cut:]))), not trails
