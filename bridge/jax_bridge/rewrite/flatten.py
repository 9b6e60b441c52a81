"""Reads a jaxpr into a graph: calls inlined, reshapes merged, arithmetic on literals done."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..transposing import transpose_p
from . import scalars
from .graph import Graph, Node, Value, attach, is_literal, release

#: On literals, NumPy gives these the same bits as XLA.
_EXACT = ("add", "sub", "mul", "neg", "convert_element_type", "gt", "ge", "lt", "le", "eq", "ne")


def read(jaxpr: Any, constants: Sequence[Any], frozen: Sequence[bool] = ()) -> Graph:
    """The graph of an open jaxpr. `frozen` marks inputs that are the same on every run."""
    inputs = [Value(each.aval) for each in jaxpr.invars]
    for value, flag in zip(inputs, frozen, strict=False):
        value.frozen = flag
    graph = Graph(inputs, {}, [], Node("result", [], {}))
    graph.result.inputs = _inline(graph, jaxpr, constants, inputs)
    for node in (*graph.nodes, graph.result):
        attach(node)
    release(graph.nodes)
    return graph


def _inline(
    graph: Graph, jaxpr: Any, constants: Sequence[Any], arguments: Sequence[Value]
) -> list[Value]:
    known = [Value(each.aval) for each in jaxpr.constvars]
    graph.constants.update(zip(known, constants, strict=True))
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*known, *arguments), strict=True))

    def value_of(atom: Any) -> Value:
        return Value(atom.aval, literal=atom.val, frozen=True) if is_literal(atom) else values[atom]

    for equation in jaxpr.eqns:
        inputs = [value_of(atom) for atom in equation.invars]
        if _is_plain_call(equation):
            inner = equation.params["jaxpr"]
            outputs = _inline(graph, inner.jaxpr, inner.consts, inputs)
        else:
            outputs = _add(equation, inputs, graph.nodes)
        values.update(zip(equation.outvars, outputs, strict=True))
    return [value_of(atom) for atom in jaxpr.outvars]


def _is_plain_call(equation: Any) -> bool:
    """A `jit` that asks for no sharding, layout or compiler option."""
    params = equation.params
    if equation.primitive.name != "jit" or params["compiler_options_kvs"]:
        return False
    shardings = (*params["in_shardings"], *params["out_shardings"])
    return all(type(each).__name__ == "UnspecifiedValue" for each in shardings) and not any(
        (*params["in_layouts"], *params["out_layouts"])
    )


def _add(equation: Any, inputs: list[Value], nodes: list[Node]) -> list[Value]:
    name = "transpose" if equation.primitive is transpose_p else equation.primitive.name
    params = equation.params
    avals = [each.aval for each in equation.outvars]
    node = Node(name, inputs, params, equation=equation, origin=equation)
    if name in _EXACT and not avals[0].shape and all(each.literal is not None for each in inputs):
        operands = [np.asarray(each.literal, each.dtype) for each in inputs]
        number = np.asarray(scalars.apply(name, params, operands), avals[0].dtype)
        if not avals[0].weak_type:
            return [Value(avals[0], literal=number, frozen=True)]
    same = None
    if name == "select_n" and (choice := inputs[0].uniform()) is not None:
        same = inputs[1 + int(choice)] if 0 <= choice < len(inputs) - 1 else None
    elif name == "convert_element_type":
        same = inputs[0].through("reshape").converted.get(avals[0].dtype)
        if same and _differs_in_shape_alone(same.aval, avals[0]):
            node = Node("reshape", [same], {"shape": avals[0].shape}, origin=equation)
    elif name == "copy":
        same = inputs[0]
    elif _only_reshapes(name, params, inputs, avals):
        same = inputs[0].through("reshape")
        node = Node("reshape", [same], {"shape": avals[0].shape}, origin=equation)
    elif name == "reshape":
        node.name = "general_reshape"
    elif name == "transpose" and (first := inputs[0].made_by("transpose")):
        axes = tuple(first.params["permutation"][axis] for axis in params["permutation"])
        same = first.inputs[0] if axes == tuple(range(len(axes))) else None
    if same is not None and same.aval == avals[0]:
        return [same]
    nodes.append(node)
    outputs = node.gives(*avals, index=len(nodes))
    if node.name == "convert_element_type":
        inputs[0].through("reshape").converted[avals[0].dtype] = outputs[0]
    return outputs


def _differs_in_shape_alone(first: Any, second: Any) -> bool:
    is_whole = not any((*first.sharding.spec, *second.sharding.spec))
    return is_whole and first.update(shape=second.shape, sharding=second.sharding) == second


def _only_reshapes(name: str, params: Any, inputs: Sequence[Value], avals: Sequence[Any]) -> bool:
    if name not in ("reshape", "squeeze", "broadcast_in_dim", "transpose"):
        return False
    if name == "reshape" and params["dimensions"]:
        return False  # it transposes first
    before, after = inputs[0].aval, avals[0]
    specs = [tuple(each.sharding.spec) for each in (before, after)]
    is_batch_kept = before.shape[:1] == after.shape[:1] and specs[0][:1] == specs[1][:1]
    if any(any(spec[is_batch_kept:]) for spec in specs):
        return False  # its parameters say how the result is sharded
    axes = [axis for axis in params.get("permutation", ()) if before.shape[axis] != 1]
    axes = list(params.get("broadcast_dimensions", axes))
    return bool(inputs[0].size == Value(avals[0]).size) and axes == sorted(axes)
