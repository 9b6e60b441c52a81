"""Walks along a graph, to its users and back to its inputs."""

import heapq
from collections.abc import Callable, Iterator, Sequence

from ..kernels.runtime.tensor import Decline, Tensor
from .graph import Node, Value, inverse

#: The longest pattern, a norm with its gradient, has about a hundred values.
_MOST_VALUES = 200


def after(start: Value, follows: Callable[[Node], bool]) -> Iterator[Value]:
    """`start` and the values computed from it through certain nodes, in program order."""
    seen, queue = {start}, [(start.index, 0, start)]
    while queue and len(seen) < _MOST_VALUES:
        value = heapq.heappop(queue)[2]
        yield value
        for node in filter(follows, value.users):
            for each in node.outputs:
                if each not in seen and each.node is node:
                    seen.add(each)
                    heapq.heappush(queue, (each.index, len(seen), each))


def before(result: Value, is_given: Callable[[Value], bool]) -> set[Node]:
    """The nodes that compute `result` from the values that are given."""
    nodes, pending = set[Node](), [result]
    while pending:
        value = pending.pop()
        if value.node and value.node not in nodes and not is_given(value):
            nodes.add(value.node)
            pending += value.node.inputs
    return nodes


def steps(result: Value, inputs: Sequence[Value]) -> set[Node]:
    """The nodes between some values and a function of them and of literals."""
    return before(result, lambda value: value in inputs or value.uniform() is not None)


def is_private(inputs: Sequence[Value], inside: set[Node], results: Sequence[Value]) -> bool:
    """Whether `inputs`, and what `inside` computes other than `results`, are read only there."""
    values = [*inputs, *(each for node in inside for each in node.outputs if each not in results)]
    return all(user in inside for value in values for user in value.users)


def unmoved(value: Value) -> list[Value]:
    """The values from this one back through transposes and reshapes, if together they move nothing.

    Otherwise it is empty.
    """
    chain, view = [value], Tensor.dense(_sizes(value), "float32")
    while maker := chain[-1].made_by("transpose", "reshape"):
        chain.append(maker.inputs[0])
        try:
            if maker.name == "transpose":
                view = view.transpose(inverse(maker.params["permutation"]))
            else:
                view = view.reshape(_sizes(chain[-1]))
        except Decline:
            return []
    return chain if view.is_dense else []


def _sizes(value: Value) -> list[int]:
    """A shape, with a stand-in for a symbolic size."""
    return [size if isinstance(size, int) else 2 for size in value.shape]
