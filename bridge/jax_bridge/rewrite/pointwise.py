"""Elementwise steps between two ops that neither could take in, as the op `affine`.

XLA's loop would be as fast, but it hands the program to other threads and leaves its result in
other cores' caches than the next kernel reads it from.
"""

from collections.abc import Iterator

from ..op import BUILTIN
from . import epilogue, walks
from .fusion import Fusion
from .graph import Node, Value
from .layouts import OPS

_VIEWS = ("reshape", "transpose")


def matches(node: Node) -> Iterator[Fusion]:
    """The steps from an op's result to another op, where all that they read is in memory."""
    x = node.outputs[0]
    if x.dtype != "float32" or x.ndim < 2:
        return
    start = Fusion(BUILTIN["affine"], {"x": x}, {}, node.origin, x, channel_axis=x.ndim - 1)
    for found in epilogue.branches(start):
        residual = found.tensors.get("residual", x).through(*_VIEWS)
        is_stored = not residual.node or residual.node.name in OPS
        is_fused = not found.activation or found.activation.record
        if is_stored and is_fused and _feeds_op(found.result):
            yield found


def _feeds_op(value: Value) -> bool:
    views = walks.after(value, lambda node: node.name in _VIEWS)
    return any(user.name in (*OPS, "concatenate") for each in views for user in each.users)
