"""A depthwise convolution and the two around it as one op, where nothing else reads between."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax

from ..call import Call
from ..op import BUILTIN
from ..primitive import bind
from . import walks
from .fusion import Fusion
from .graph import Node

#: How each convolution's tensors are named in the op.
_PREFIXES = "expand_", "depthwise_", ""


@dataclass(frozen=True)
class _Parts:
    """The three calls, as a function of the op's operands. Derivatives go through this."""

    calls: tuple[Call, ...]
    operands: tuple[str, ...]

    def __call__(self, *arrays: jax.Array) -> list[jax.Array]:
        tensors = dict(zip(self.operands, arrays, strict=True))
        for prefix, call in zip(_PREFIXES, self.calls, strict=True):
            names = (name if name == "input" else prefix + name for name in call.operands)
            (tensors["input"],) = bind(call, *map(tensors.__getitem__, names))
        return [tensors["input"]]


def match(last: Node) -> Fusion | None:
    """The op for a block that ends at a node, if there is one."""
    middle = _feeding(last) if _is_convolution(last) else None
    first = middle and _feeding(middle)
    if not (first and middle):
        return None
    nodes = first, middle, last
    calls = tuple(node.params["call"] for node in nodes)
    expand, depthwise, project = settings = [dict(call.attributes) for call in calls]
    limits = _limits(calls[0])
    is_block = (
        expand["groups"] == project["groups"] == 1
        and depthwise["groups"] in (None, middle.outputs[0].shape[-1])
        and middle.inputs[0].shape[-1] == middle.outputs[0].shape[-1]
        and last.inputs[1].size == middle.outputs[0].shape[-1] * last.outputs[0].shape[-1]
        and {*expand["dilations"], *project["strides"]} == {1}
        and not any(project["paddings"])
        and not any("residual" in call.operands for call in calls[:2])
        and limits is not None
        and limits == _limits(calls[1])
        and len({(each["filter_format"], each["precision"]) for each in settings}) == 1
    )
    if not (is_block and limits):
        return None
    tensors = {"input": first.inputs[0]}
    for prefix, call, node in zip(_PREFIXES, calls, nodes, strict=True):
        names = (prefix + name for name in call.operands[1:])
        tensors |= zip(names, node.inputs[1:], strict=True)
    attributes: dict[str, Any] = {"min": limits[0], "max": limits[1]}
    attributes |= {f"expand_{name}": expand[name] for name in ("strides", "paddings")}
    shared = "strides", "paddings", "dilations", "filter_format", "precision"
    attributes |= {name: depthwise[name] for name in shared}
    op, out = BUILTIN["inverted_residual"], last.outputs[0]
    fusion = Fusion(op, tensors, attributes, last.origin, out, activation=calls[2].activation)
    call = fusion.call()
    return replace(fusion, base=replace(call, parts=_Parts(calls, call.operands)))


def _is_convolution(node: Node) -> bool:
    call = node.params.get("call")
    return (
        isinstance(call, Call)
        and call.op in (BUILTIN["conv2d"], BUILTIN["depthwise_conv2d"])
        and call.implementation == "auto"
        and dict(call.attributes)["padding_algorithm"] == "EXPLICIT"
        and all(each.dtype == "float32" for each in (*node.inputs, *node.outputs))
    )


def _feeding(node: Node) -> Node | None:
    """The convolution whose result is, as it lies in memory, read only as this node's input."""
    chain = walks.unmoved(node.inputs[0])
    if not chain or chain[0].shape != chain[-1].shape or not all(v.only_user() for v in chain):
        return None
    maker = chain[-1].node
    return maker if maker and _is_convolution(maker) else None


def _limits(call: Call) -> tuple[float, float] | None:
    """Where a call's activation clips, if that is all it does."""
    match call.activation.record if call.activation else None:
        case ("clip", low, high):
            return float(low), float(high)
        case ("relu", 0, _):
            return 0.0, math.inf
    return None
