"""Folds a frozen program's weight-only work, and names the results by their contents."""

import hashlib
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..kernels.runtime import cache
from . import emit, flatten, nested
from .graph import Graph, Node, Value

#: Folding may grow a constant, by a broadcast say, up to this many elements.
_MOST_GROWTH = 1 << 16
#: Inside a loop these run on each pass, but their results are as constant as their operands.
_VIEWS = ("reshape", "transpose", "rev", "convert_element_type", "pvary")


@dataclass(frozen=True, eq=False)
class Constant:
    """An array that programs share. Its packed copies go when the last of them does."""

    array: jax.Array
    token: str


_alive: weakref.WeakValueDictionary[Any, Constant] = weakref.WeakValueDictionary()


def intern(array: jax.Array) -> Constant:
    """The one constant with these contents, on these devices."""
    if (found := _alive.get(id(array))) is not None:
        return found
    is_key = jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
    with jax.core.eval_context():
        data = np.ascontiguousarray(jax.random.key_data(array) if is_key else array)
    token = _digest(f"{array.dtype}{array.shape}", data.reshape(-1).view(np.uint8))
    key = token, jax.typeof(array), array.sharding
    if (found := _alive.get(key)) is None:
        _alive[key] = _alive[id(array)] = found = Constant(array, token)
        weakref.finalize(found, cache.forget, [token]).atexit = False
    return found


def _digest(label: str, data: Any = b"") -> str:
    digest = hashlib.sha256(label.encode())
    digest.update(data)
    return digest.hexdigest()[:32]


def fold(graph: Graph, given: dict[Value, Any]) -> tuple[list[Node], dict[Value, Any]]:
    """Runs the nodes that read only constants. Returns the others, and the constants they read."""
    known, early, late = set(given), [], []
    for node in graph.schedule():
        room = max([_MOST_GROWTH, *(each.size for each in node.inputs if each in known)]) * max(
            len(node.inputs), 1
        )
        if (
            all(each in known or each.literal is not None for each in node.inputs)
            and not node.has_effects
            and all(isinstance(each.size, int) and each.size <= room for each in node.outputs)
            and not any(each.aval.manual_axis_type.varying for each in node.outputs)
        ):
            early.append(node)
            known.update(node.outputs)
        else:
            late.append(node)
    read = dict.fromkeys(
        each for node in (*late, graph.result) for each in node.inputs if each in known
    )
    new = [value for value in read if value not in given]
    with jax.core.eval_context():
        arrays = jax.jit(lambda xs: emit.run_nodes(early, dict(zip(given, xs, strict=True)), new))(
            list(given.values())
        )
        values = given | dict(zip(new, arrays, strict=True))
        return late, {value: jnp.asarray(values[value]) for value in read}


def mark(nodes: Sequence[Node], tokens: dict[Value, str]) -> None:
    """Tells each op which of its operands are constants, so that its kernel packs them once."""
    for node in nodes:
        tags = [tokens.get(each) for each in node.inputs]
        if node.name == "jax_bridge":
            call = node.params["call"]
            named = {name: tag for name, tag in zip(call.operands, tags, strict=True) if tag}
            node.params = {
                "call": replace(call, constants=tuple((dict(call.constants) | named).items()))
            }
        elif node.name in _VIEWS and tags[0]:
            tokens[node.outputs[0]] = (
                f"{tags[0].partition('.')[0]}.{_digest(f'{tags[0]}{node.name}{node.params}')}"
            )
        elif any(tags):
            nested.descend(node, tags, _marked, ["jax_bridge"])


def _marked(
    jaxpr: Any, constants: Sequence[Any], tags: Sequence[Any], arguments: Sequence[Any]
) -> list[Any]:
    graph = flatten.read(jaxpr, constants)
    nodes = graph.schedule()
    mark(nodes, {value: tag for value, tag in zip(graph.inputs, tags, strict=False) if tag})
    return emit.run(graph, arguments, nodes)
