"""A jaxpr as a flat, editable dataflow graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend import core

#: Nodes that change neither the values of a tensor nor their row-major order.
TRANSPARENT = ("reshape", "pvary")


class CycleError(Exception):
    """The replacements made a value depend on itself."""


@dataclass(eq=False)
class Value:
    """A tensor. `index` is the position in the program at which it was first computed."""

    aval: Any
    node: Node | None = None
    index: int = -1
    literal: Any = None  # a scalar that is known now
    users: list[Node] = field(default_factory=list, repr=False)
    #: Whether it is the same on every run, because it comes from frozen weights alone.
    frozen: bool = False
    #: Its conversions in any shape, by type. A norm in mixed precision makes more than one.
    converted: dict[Any, Value] = field(default_factory=dict, repr=False)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self.aval.shape)

    @property
    def ndim(self) -> int:
        return len(self.aval.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.aval.shape)

    @property
    def dtype(self) -> Any:
        return self.aval.dtype

    def made_by(self, *names: str) -> Node | None:
        """The node that computes this, if it has one of these names."""
        return self.node if self.node and self.node.name in names else None

    def only_user(self) -> Node | None:
        """The node that reads this, if there is just one and it reads it once."""
        return self.users[0] if len(self.users) == 1 else None

    def through(self, *names: str) -> Value:
        """The value from which a chain of nodes with these names made this one."""
        value = self
        while node := value.made_by(*names):
            value = node.inputs[0]
        return value

    def uniform(self) -> Any:
        """The known scalar that fills this tensor, or None."""
        return self.through(*TRANSPARENT, "broadcast_in_dim").literal


@dataclass(eq=False)
class Node:
    """An equation; or, with `function`, new work on arrays."""

    name: str
    inputs: Sequence[Value]
    params: dict[str, Any]
    outputs: list[Value] = field(default_factory=list, repr=False)
    equation: Any = field(default=None, repr=False)
    function: Callable[..., Sequence[Any]] | None = None
    #: The equation whose source line and context the node takes.
    origin: Any = field(default=None, repr=False)
    attached: bool = False
    #: Why a matcher left this node to XLA.
    note: str | None = None

    @property
    def has_effects(self) -> bool:
        return bool(self.equation and self.equation.effects)

    def gives(self, *avals: Any, index: int = -1) -> list[Value]:
        """Makes the node's outputs."""
        frozen = not self.has_effects and all(each.frozen for each in self.inputs)
        self.outputs = [Value(aval, self, index, frozen=frozen) for aval in avals]
        return self.outputs


@dataclass
class Graph:
    """`nodes` is the program as it was read. `schedule` gives what is left of it, and the new."""

    inputs: list[Value]
    constants: dict[Value, Any]
    nodes: list[Node]
    result: Node  # reads the outputs

    def schedule(self) -> list[Node]:
        """The live nodes, each after its inputs, and effects in their order."""
        order: list[Node] = []
        done: dict[Node, bool] = {}
        roots = [each for node in self.nodes for each in (node, *(v.node for v in node.outputs))]
        stack = [
            (node, False) for node in reversed([*roots, self.result]) if node and node.attached
        ]
        while stack:
            node, ready = stack.pop()
            if ready:
                done[node] = True
                order.append(node)
            elif node not in done:
                done[node] = False
                stack.append((node, True))
                stack += [(each.node, False) for each in reversed(node.inputs) if each.node]
            elif not done[node]:
                raise CycleError
        return order[:-1]


def attach(node: Node) -> None:
    """Makes a node, and the new nodes that it reads, users of their inputs."""
    pending = [node]
    while pending:
        if not (each := pending.pop()).attached:
            each.attached = True
            for value in each.inputs:
                value.users.append(each)
            pending += [value.node for value in each.inputs if value.node]


def release(nodes: Iterable[Node | None]) -> None:
    """Detaches those of `nodes` that nothing reads, and whatever only they read."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if node is None or not node.attached or node.has_effects:
            continue
        if not any(value.users for value in node.outputs if value.node is node):
            node.attached = False
            for value in node.inputs:
                value.users.remove(node)
                pending.append(value.node)


def replace(old: Value, new: Value) -> None:
    """Has every reader of `old` get `new`, which has as many elements."""
    if old.users:
        before, old.node = old.node, Node("reshape", [new], {"shape": old.shape}, [old])
        attach(old.node)
        release([before])


def _like(value: Value, shape: Sequence[Any]) -> Any:
    return jax.core.ShapedArray(tuple(shape), value.dtype)


def reshaped(value: Value, shape: Sequence[Any]) -> Value:
    """A new value: `value` with another shape."""
    if tuple(shape) == value.shape:
        return value
    return Node("reshape", [value], {"shape": tuple(shape)}).gives(_like(value, shape))[0]


def transposed(value: Value, axes: Sequence[int]) -> Value:
    """A new value: `value` with its axes in another order."""
    if tuple(axes) == tuple(range(value.ndim)):
        return value
    aval = _like(value, [value.shape[axis] for axis in axes])
    return Node("transpose", [value], {"permutation": tuple(axes)}).gives(aval)[0]


def computed(function: Callable[..., Any], *inputs: Value) -> Value:
    """A new value: `function` of some arrays."""
    shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in inputs]
    result = jax.eval_shape(function, *shapes)
    return derived(function, inputs, result.shape, result.dtype)


def derived(
    function: Callable[..., Any], inputs: Sequence[Value], shape: Sequence[Any], dtype: Any
) -> Value:
    """Like `computed`, and quicker, where the result's type is known."""
    node = Node("function", inputs, {}, function=lambda *arrays: [function(*arrays)])
    return node.gives(jax.core.ShapedArray(tuple(shape), dtype))[0]


def inverse(axes: Sequence[int]) -> tuple[int, ...]:
    """The permutation that undoes `axes`."""
    return tuple(int(axis) for axis in np.argsort(axes))


def is_literal(atom: Any) -> bool:
    """Whether a jaxpr's atom is a literal."""
    return isinstance(atom, core.Literal)
