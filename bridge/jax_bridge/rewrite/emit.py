"""Runs a graph as JAX."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
from jax.extend import source_info_util

from ..call import vary, varying_axes
from . import layouts, walks
from .graph import Graph, Node, Value


def run(graph: Graph, arguments: Sequence[Any], nodes: Sequence[Node] | None = None) -> list[Any]:
    """The graph's outputs. `nodes` is its schedule, if that is at hand."""
    given = dict(zip(graph.inputs, arguments, strict=True)) | graph.constants
    return run_nodes(graph.schedule() if nodes is None else nodes, given, graph.result.inputs)


def evaluate(result: Value, x: Value, array: Any) -> Any:
    """One value as a function of another."""
    nodes = sorted(walks.before(result, lambda v: v is x), key=lambda node: node.outputs[0].index)
    return run_nodes(nodes, {x: array}, [result])[0]


def run_nodes(
    nodes: Sequence[Node], given: Mapping[Value, Any], results: Sequence[Value]
) -> list[Any]:
    """Runs nodes in order, each under the source line and the context that it came with."""
    values = dict(given)

    def read(value: Value) -> Any:
        return values[value] if value.literal is None else value.literal

    for node in nodes:
        with _as_at(node.origin):
            outputs = layouts.run(node, list(map(read, node.inputs)), functools.partial(bind, node))
        for value, output in zip(node.outputs, outputs, strict=True):
            if value.node is node:
                values[value] = output if node.equation else _typed(output, value)
    has_ops = any(node.name in layouts.OPS for node in nodes)
    finish = layouts.converted if has_ops else layouts.stored
    return [finish(read(value)) for value in results]


@contextlib.contextmanager
def _as_at(equation: Any) -> Iterator[None]:
    if equation is None:
        yield
        return
    names = source_info_util.current_name_stack() + equation.source_info.name_stack
    with (
        source_info_util.user_context(equation.source_info.traceback, name_stack=names),
        equation.ctx.manager,
    ):
        yield


def bind(node: Node, *arrays: Any, **changed: Any) -> Sequence[Any]:
    """Runs one node, with some of its parameters changed."""
    if node.function:
        return node.function(*arrays)
    primitive = node.equation.primitive
    outputs = primitive.bind(*arrays, **primitive.get_bind_params(node.params | changed))
    return outputs if primitive.multiple_results else [outputs]  # type: ignore[no-any-return]


def _typed(output: Any, value: Value) -> Any:
    """A replacement must be sharded as what it replaces, and vary over the same axes."""
    if value.index < 0:  # no part of the original program
        return output
    held = output if isinstance(output, layouts.Held) else None
    array, order = (held.array, held.order) if held else (output, range(value.ndim))
    sharding = value.aval.sharding
    if sharding.mesh.explicit_axes:
        spec = jax.P(*(sharding.spec[axis] for axis in order))
        if spec != jax.typeof(array).sharding.spec:
            array = jax.sharding.reshard(array, sharding.update(spec=spec))
    return layouts.hold(vary(array, varying_axes([value.aval])), order)
