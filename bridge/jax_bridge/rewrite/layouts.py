"""Carries a pending transpose through the program, so that most never happen."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .. import transposing
from ..activations import CALLS, ELEMENTWISE, is_elementwise_equation
from .graph import Node, inverse

_Run = Callable[..., Sequence[Any]]
_Move = Callable[[Any, Sequence[int]], Any]

#: The names of nodes that run an op: new ones, and those that the program had.
OPS = ("op", "jax_bridge")


@dataclass(frozen=True)
class Held:
    """A tensor that is stored with its axes in `order`, outermost first."""

    array: Any
    order: tuple[int, ...]

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self.array.shape[place] for place in inverse(self.order))


def stored(value: Any, order: Sequence[int] | None = None, move: _Move = lax.transpose) -> Any:
    """The array that holds a tensor's axes in `order`; by default, the tensor itself."""
    if not isinstance(value, Held):
        if order is None or not jnp.ndim(value):
            return value
        value = Held(value, tuple(range(value.ndim)))
    axes = [
        value.order.index(axis) for axis in (range(len(value.order)) if order is None else order)
    ]
    moved = [axis for axis in axes if value.array.shape[axis] != 1]
    if axes == sorted(axes):
        return value.array
    if moved == sorted(moved) and not any(jax.typeof(value.array).sharding.spec):
        return lax.reshape(value.array, [value.array.shape[axis] for axis in axes])
    return move(value.array, axes)


def converted(value: Any) -> Any:
    """As `stored`, for a tensor that goes to an op or to the caller, where XLA fuses nothing."""
    return stored(value, move=transposing.transpose)


def hold(array: Any, order: Sequence[int]) -> Any:
    """The tensor that `array` stores in `order`."""
    return array if list(order) == sorted(order) else Held(array, tuple(order))


def run(node: Node, inputs: Sequence[Any], bind: _Run) -> Sequence[Any]:
    """A node's outputs. `bind(*arrays, **changed_params)` runs it as it is."""
    first: Any = inputs[0] if inputs else None
    if node.name == "transpose":
        held = first if isinstance(first, Held) else Held(first, tuple(range(jnp.ndim(first))))
        return [hold(held.array, [node.params["permutation"].index(axis) for axis in held.order])]
    if node.name == "reshape":
        return [_reshape(first, node.params["shape"])]
    if node.name in OPS:
        return bind(*map(converted, inputs))
    pending = [each for each in inputs if isinstance(each, Held)]
    is_sharded = any(node.params.get(key) is not None for key in ("sharding", "out_sharding"))
    if pending and not is_sharded:
        order = max(pending, key=lambda each: sum(size != 1 for size in each.shape)).order
        if (outputs := _reordered(node, inputs, order, bind)) is not None:
            return outputs
    return bind(*map(stored, inputs))


def _reordered(
    node: Node, inputs: Sequence[Any], order: tuple[int, ...], bind: _Run
) -> list[Any] | None:
    """Runs a node on tensors whose axes are in `order`, where it can be told to."""
    name, params, place = node.name, node.params, order.index
    changed: dict[str, Any] = {}
    result: Sequence[int] = order
    if name in CALLS and is_elementwise_equation(node.equation):
        # The inner program has its shapes fixed, but does not mind which element is where.
        shape = node.outputs[0].shape
        if (
            any(each.shape not in ((), shape) for each in (*node.inputs, *node.outputs))
            or not shape
        ):
            return None
        arrays = [stored(each, order) for each in inputs]
        outputs = bind(*(lax.reshape(each, shape) if jnp.ndim(each) else each for each in arrays))
        moved = [shape[axis] for axis in order]
        return [
            hold(lax.reshape(each, moved), order) if jnp.ndim(each) else each for each in outputs
        ]
    if name == "concatenate":
        changed = {"dimension": place(params["dimension"])}
    elif name == "split":
        changed = {"axis": place(params["axis"])}
    elif name == "rev":
        changed = {"dimensions": tuple(map(place, params["dimensions"]))}
    elif name in ("pad", "slice"):
        changed = {
            key: value and tuple(value[axis] for axis in order) for key, value in params.items()
        }
    elif name in ("reduce_sum", "reduce_max", "reduce_min"):
        changed = {"axes": tuple(sorted(map(place, params["axes"])))}
        left = [axis for axis in order if axis not in params["axes"]]
        result = [sorted(left).index(axis) for axis in left]
    elif name == "broadcast_in_dim":
        targets = [params["broadcast_dimensions"][axis] for axis in order]
        result = list(targets)
        for axis in range(len(params["shape"])):
            if axis not in targets:  # a new axis goes just inside the one before it
                result.insert(result.index(axis - 1) + 1 if axis else 0, axis)
        shape = tuple(params["shape"][axis] for axis in result)
        changed = {"shape": shape, "broadcast_dimensions": tuple(map(result.index, targets))}
    elif name not in (*ELEMENTWISE, "name"):
        return None
    return [
        hold(each, result) for each in bind(*(stored(each, order) for each in inputs), **changed)
    ]


def _reshape(value: Any, shape: tuple[Any, ...]) -> Any:
    """Keeps the stored order if the reshape only splits axes, or joins ones that lie together."""
    if isinstance(value, Held) and value.shape == shape:
        return value
    if isinstance(value, Held) and (order := _order_after(value, shape)) is not None:
        return hold(lax.reshape(value.array, [shape[axis] for axis in order]), order)
    return lax.reshape(stored(value), shape)


def _order_after(value: Held, shape: tuple[Any, ...]) -> list[int] | None:
    if not all(isinstance(size, int) and size for size in (*value.shape, *shape)):
        return None
    # Cut the row-major order wherever either shape does. Each part lies in one axis of each.
    old, new = (list(itertools.accumulate(each, operator.mul)) for each in (value.shape, shape))
    cuts = sorted({1, *old, *new})
    if any(inner % outer for outer, inner in itertools.pairwise(cuts)):
        return None

    def axis_of(ends: list[int], cut: int) -> int:
        return next(axis for axis, end in enumerate(ends) if end >= cut)

    parts = sorted(cuts[1:], key=lambda cut: value.order.index(axis_of(old, cut)))
    order = []
    for axis, group in itertools.groupby(parts, key=lambda cut: axis_of(new, cut)):
        together = list(group)
        if axis in order or together != sorted(together):
            return None
        order.append(axis)
    for axis in range(len(shape)):
        if axis not in order:
            order.insert(order.index(axis - 1) + 1 if axis else 0, axis)
    return order if math.prod(shape) > 1 else None
