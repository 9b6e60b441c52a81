"""Two ops' results joined along their channels, as the op `concat`."""

from ..op import BUILTIN
from .fusion import Fusion, View
from .graph import Node, Value
from .layouts import OPS
from .walks import unmoved


def match(node: Node) -> Fusion | None:
    """The op for a `concatenate`, if it needs no layout conversion."""
    axis, (out,) = node.params["dimension"], node.outputs
    order = [*(each for each in range(out.ndim) if each != axis), axis]
    if out.dtype != "float32" or [_lies_in(each, order) for each in node.inputs] != [True, True]:
        return None
    x, y = (View.channels_last(each.shape, order).into(each) for each in node.inputs)
    view = View.channels_last(out.shape, order)
    return Fusion(BUILTIN["concat"], {"x": x, "y": y}, {}, node.origin, out, view)


def _lies_in(value: Value, order: list[int]) -> bool:
    """Whether an op has written a value with its axes in this order."""
    chain = unmoved(View.channels_last(value.shape, order).into(value))
    return bool(chain and chain[-1].made_by(*OPS))
