"""Walks along a graph, to its users and back to its inputs."""

import heapq
from collections.abc import Callable, Iterator, Sequence

from .graph import Node, Value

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
