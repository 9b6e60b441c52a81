"""The gradient of a normalisation, in a program that JAX has already differentiated.

With G the gradient at the result and Z = (X - M) R:

    d bias = sum(G)      d scale = sum(G Z)
    d X = R (G scale - mean(G scale) - Z mean(G scale Z))
"""

import functools
import itertools
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import activation, graph, walks
from .fusion import Fusion
from .graph import TRANSPARENT, Node, Value
from .moments import LINKS, Moments
from .norm import Norm
from .polynomial import Polynomial

#: The most steps between the gradient at an activation's result and that at its argument.
_DEEPEST_DERIVATIVE = 8


@dataclass
class Gradient:
    """The values of the program that a norm's backward op can give."""

    change: Value
    x_grad: Value
    #: Gradients that x gets from its other users, which the program has added to `x_grad`.
    others: list[Value]
    parameters: dict[str, list[Value]]


def match(norm: Norm) -> Gradient | None:
    """Tries each tensor that the program later multiplies by part of the norm as G."""
    x = norm.moments.x
    parts = {x, *(value for value, _ in norm.moments.known if value.index < norm.result.index)}
    spread = {
        each
        for part in parts
        for each in walks.after(part, lambda n: n.name in (*TRANSPARENT, "broadcast_in_dim"))
    }
    changes = {
        other
        for part in spread
        for node in part.users
        for other in node.inputs
        if node.name in ("mul", "div") and other.size == x.size and other.index > norm.result.index
    }
    for change in sorted(changes, key=lambda value: value.index)[:4]:
        source = change.through(*TRANSPARENT)
        moments = replace(norm.moments, change=source, forward_end=norm.result.index, known={})
        if found := _read(norm, moments, source):
            return found
    return None


def _read(norm: Norm, moments: Moments, change: Value) -> Gradient | None:
    frame, g = moments.frame, moments.gradient
    inverse = moments.inverse(norm.epsilon)
    z = (moments.input - moments.mean) * inverse

    def mean(p: Polynomial) -> Polynomial:
        return (
            moments.total(p, moments.reduced) * Polynomial.number(frame.size(moments.reduced)) ** -1
        )

    scaled = g * norm.scale
    expected = inverse * (scaled - mean(scaled) - z * mean(scaled * z))
    totals = {
        name: moments.total(p, frame.axes("ns")) for name, p in (("scale", g * z), ("bias", g))
    }
    parameters: dict[str, list[Value]] = {name: [] for name in totals}
    found: tuple[Value, list[Value]] | None = None

    def follows(node: Node) -> bool:
        if node.name not in LINKS:
            return False
        return node.outputs[0].size != change.size or not (found or node.name == "select_n")

    for value in walks.after(change, follows):
        if value.size == change.size and not found:
            rest = moments.read(value, frame.whole) - expected
            others = [
                atom for atom in rest.atoms if atom.kind == "leaf" and atom.axes == frame.whole
            ]
            if rest == sum(map(Polynomial.of, others), Polynomial()):
                found = value, sorted((atom.detail for atom in others), key=lambda each: each.index)
        elif value.size == norm.geometry.channels:
            for name, total in totals.items():
                if moments.read(value, frame.axes("gk")) == total:
                    parameters[name].append(value)
    return Gradient(change, *found, parameters) if found else None


def commit(norm: Fusion, gradient: Gradient) -> dict[str, Value]:
    """Puts a norm and its backward op in the graph, with a residual and an activation if it can.

    Returns the forward op's outputs.
    """
    view, change = norm.view, gradient.change
    outputs = norm.commit()
    backward = _backward(norm, outputs, change, gradient)
    for fused, incoming, inside in _extensions(norm, change):
        readers = [user for user in change.users if user not in inside]
        has_residual = "residual" in fused.tensors
        if has_residual or all(_only_feeds(user, backward) for user in readers):
            outputs = fused.commit()
            results = _backward(fused, outputs, incoming, gradient)
            if has_residual:
                graph.replace(change, view.back(results["residual_grad"]))
            break
    return outputs


def _only_feeds(node: Node, backward: dict[str, Value]) -> bool:
    """Whether a node is the backward op, or a view on the way to it."""
    if node.name in ("reshape", "transpose"):
        return all(_only_feeds(user, backward) for user in node.outputs[0].users)
    return node is backward["x_grad"].node


def _backward(
    norm: Fusion, outputs: dict[str, Value], change: Value, gradient: Gradient
) -> dict[str, Value]:
    assert norm.op.backward
    tensors = norm.tensors | outputs | {"out_grad": norm.view.into(change)}
    wanted = [f"{name}_grad" for name in ("x", "scale", "bias", "residual") if name in norm.tensors]
    results = replace(norm, op=norm.op.backward, tensors=tensors, wanted=tuple(wanted)).outputs()
    x_grad = graph.reshaped(norm.view.back(results["x_grad"]), gradient.x_grad.shape)
    terms = [x_grad, *(graph.reshaped(each, x_grad.shape) for each in gradient.others)]
    graph.replace(gradient.x_grad, functools.reduce(_add, terms))
    for name, values in gradient.parameters.items():
        for value in values if f"{name}_grad" in results else ():
            if value.dtype == results[f"{name}_grad"].dtype:
                graph.replace(value, results[f"{name}_grad"])
    return results


def _add(first: Value, second: Value) -> Value:
    node = Node("add", [first, second], {}, function=lambda *xs: [operator.add(*xs)])
    return node.gives(first.aval)[0]


def _extensions(norm: Fusion, change: Value) -> Iterator[tuple[Fusion, Value, set[Node]]]:
    """The norm with the activation that follows it, the gradient at that, and the nodes saved."""
    y, tensors = norm.result, dict(norm.tensors)
    user = y.only_user()
    if user and user.name == "add" and all(each.aval == y.aval for each in user.inputs):
        tensors["residual"] = norm.view.into(user.inputs[user.inputs[0] is y])
        y = user.outputs[0]
    local = {y, *activation.functions_of(y)}
    reads = (_foreign_inputs(change, local, depth) for depth in range(1, _DEEPEST_DERIVATIVE))
    sources = dict.fromkeys(next(iter(each)) for each in reads if each and len(each) == 1)
    for outer, (found, result) in itertools.product(sources, activation.candidates(y)):
        inside = walks.steps(result, [y]) | walks.steps(change, [y, outer])
        if (
            found.record
            and found.kernel_derivative
            and outer.shape == change.shape == y.shape
            and walks.is_private([y], inside, [result, change])
            and activation.is_derivative(found, change, y, outer)
        ):
            yield replace(norm, tensors=tensors, result=result, activation=found), outer, inside


def _foreign_inputs(value: Value, local: set[Value], depth: int) -> set[Value] | None:
    """What an elementwise function of `local` values also reads; None if it is no such function."""
    if value in local:
        return set()
    if not depth or not value.node or not activation.is_elementwise(value.node):
        return None
    inputs = [each for each in value.node.inputs if each.uniform() is None]
    found = [_foreign_inputs(each, local, depth - 1) for each in inputs]
    if all(each is None for each in found):
        return None
    return set().union(
        *({v} if part is None else part for v, part in zip(inputs, found, strict=True))
    )
