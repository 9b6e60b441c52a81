"""An op that a matcher proposes in place of part of the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp

from .. import dispatch
from ..activations import Fused
from ..call import Call, result_types
from ..layout import Uninitialized
from ..op import Op
from ..primitive import bind
from . import graph
from .graph import Node, Value, inverse, reshaped, transposed


class MissError(Exception):
    """A node stays as it is. The message says why, for `explain`."""


def require(condition: object, reason: str) -> None:
    """Leaves the node to XLA unless `condition` holds."""
    if not condition:
        raise MissError(reason)


def require_floats(*values: Value) -> None:
    """Kernels take floating-point tensors of one type, no wider than float32."""
    dtypes = sorted({each.dtype.name for each in values})
    require(len(dtypes) == 1, f"it mixes {' and '.join(dtypes)}")
    require(dtypes[0] in ("float32", "bfloat16", "float16"), f"no kernel takes {dtypes[0]}")
    require(all(each.size != 0 for each in values), "a tensor is empty")
    specs = [each.aval.sharding.spec for each in values]
    is_simple = not any(any(tuple(spec)[1:]) or spec.unreduced for spec in specs)
    require(is_simple, "a tensor is explicitly sharded other than by its first axis")


@dataclass(frozen=True)
class View:
    """Transposes and reshapes that lead from a tensor of the program to one of an op."""

    #: Each is a permutation, or None for a reshape, with the shapes before and after.
    steps: tuple[tuple[tuple[int, ...] | None, tuple[Any, ...], tuple[Any, ...]], ...] = ()

    @classmethod
    def channels_last(
        cls, shape: Sequence[Any], order: Sequence[int], merged: Sequence[Any] | None = None
    ) -> View:
        """Puts the axes of `shape` in `order`, then gives them the shape `merged`."""
        moved = tuple(shape[axis] for axis in order)
        return cls(((tuple(order), tuple(shape), moved), (None, moved, tuple(merged or moved))))

    def after(self, node: Node) -> View:
        """The view from the result of a reshape or a transpose, given this from its operand."""
        axes = inverse(node.params["permutation"]) if node.name == "transpose" else None
        return View(((axes, node.outputs[0].shape, node.inputs[0].shape), *self.steps))

    def into(self, value: Value) -> Value:
        for axes, before, after in self.steps:
            value = transposed(reshaped(value, before), axes) if axes else reshaped(value, after)
        return value

    def back(self, value: Value) -> Value:
        for axes, before, _ in reversed(self.steps):
            value = transposed(value, inverse(axes)) if axes else reshaped(value, before)
        return value


@dataclass
class Fusion:
    """`tensors` are as the op takes them. Its first output, seen through `view`, is `result`."""

    op: Op
    tensors: dict[str, Value]
    attributes: dict[str, Any]
    origin: Any
    result: Value
    view: View = field(default_factory=View)
    #: The axis of `result` at which the op's channels start, where post-ops can follow.
    channel_axis: int | None = None
    wanted: tuple[str, ...] = ()
    hollow: dict[str, Uninitialized] = field(default_factory=dict)
    activation: Fused | None = None
    #: The call that this extends, if the program had the op already.
    base: Call | None = None
    #: Work that is left to do on the op's first output.
    finish: Callable[[Value], Value] = lambda value: value

    def call(self) -> Call:
        names = tuple(name for name in self.op.spec.tensors if name in self.tensors)
        if self.base:
            kept = tuple(c for c in self.base.constants if c[0] not in self.op.spec.post_ops)
            return replace(self.base, operands=names, activation=self.activation, constants=kept)
        return Call(
            self.op,
            tuple((self.op.own_defaults | self.attributes).items()),
            names,
            tuple(self.hollow.items()),
            self.activation,
            self.wanted or self.op.spec.computed,
        )

    def outputs(self) -> dict[str, Value]:
        """The outputs of a new node that runs the op."""
        call = self.call()
        inputs = [self.tensors[name] for name in call.operands]
        node = Node(
            "op", inputs, {"call": call}, function=functools.partial(bind, call), origin=self.origin
        )
        return dict(zip(call.wanted, node.gives(*result_types(call, _plain(inputs))), strict=True))

    def commit(self) -> dict[str, Value]:
        """Puts the op in the graph, and returns its outputs."""
        outputs = self.outputs()
        graph.replace(self.result, self.view.back(self.finish(next(iter(outputs.values())))))
        return outputs

    def require_kernel(self) -> None:
        """Leaves the program as it is where the op would only run through XLA on this CPU."""
        if jax.default_backend() == "cpu":
            call = self.call()
            frozen = tuple((name, name) for name in call.operands if self.tensors[name].frozen)
            operands = _plain([self.tensors[name] for name in call.operands])
            decision = dispatch.decide(replace(call, constants=frozen), operands)
            require(decision.launches, "; ".join(decision.reasons))


def _plain(values: Sequence[Value]) -> list[Any]:
    return [jax.core.ShapedArray(each.shape, jnp.dtype(each.dtype)) for each in values]


def out_dtype_of(node: Node) -> str:
    """A convolution's or a dot's result type, as the attribute."""
    require_floats(*node.inputs)
    require_floats(*node.outputs)
    dtype = node.outputs[0].dtype
    return "" if dtype == node.inputs[0].dtype else str(dtype.name)


def precision_of(node: Node) -> str:
    """A convolution's or a dot's `precision`, as the attribute."""
    precision = node.params["precision"]
    if precision is None:
        return ""
    require(isinstance(precision, tuple), "it names a dot algorithm")
    require(precision[0] == precision[1], "its operands have different precisions")
    return str(precision[0].name.lower())


def paddings(low: Sequence[Any], high: Sequence[Any]) -> tuple[Any, ...]:
    """The `paddings` attribute."""
    sides = [side for pair in zip(low, high, strict=True) for side in pair]
    require(not any(map(jax.export.is_symbolic_dim, sides)), "its padding is symbolic")
    return tuple(map(int, sides))
