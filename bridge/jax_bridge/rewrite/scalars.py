"""Elementwise programs, apart from any shape, and their values on a few points."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..activations import CALLS
from .graph import TRANSPARENT, Value, is_literal

_PASSIVE = (*TRANSPARENT, "broadcast_in_dim", "copy", "stop_gradient")
_NUMPY: dict[str, Callable[..., Any]] = {
    "add": np.add, "add_any": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide,
    "neg": np.negative, "abs": np.abs, "sign": np.sign, "max": np.maximum, "min": np.minimum,
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p, "tanh": np.tanh,
    "sin": np.sin, "cos": np.cos, "sqrt": np.sqrt, "square": np.square, "pow": np.power,
    "gt": np.greater, "ge": np.greater_equal, "lt": np.less, "le": np.less_equal, "eq": np.equal,
    "ne": np.not_equal, "and": np.logical_and, "or": np.logical_or, "not": np.logical_not,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf, otypes=[np.float32]),
    "erfc": np.vectorize(math.erfc, otypes=[np.float32]),
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "select_n": lambda which, *cases: np.choose(np.asarray(which, int), cases),
}  # fmt: skip


class UnknownError(Exception):
    """A program does something that is not understood here."""


def apply(name: str, params: Mapping[str, Any], operands: Sequence[Any]) -> Any:
    """One elementwise primitive, in NumPy."""
    with np.errstate(all="ignore"):
        if name == "convert_element_type":
            return np.asarray(operands[0]).astype(params["new_dtype"])
        if name == "integer_pow":
            return operands[0] ** params["y"]
        if name not in _NUMPY:
            raise UnknownError(name)
        return _NUMPY[name](*operands)


@dataclass(frozen=True)
class Term:
    """A step of a program. `input` and `literal` have a number as their one parameter."""

    name: str
    params: tuple[tuple[str, Any], ...]
    operands: tuple[int, ...] = ()
    dtype: Any = None
    primitive: Any = None


@dataclass(frozen=True)
class Program:
    """Terms that refer to earlier ones by position. The last is the result."""

    terms: tuple[Term, ...]

    def fold(self, step: Callable[[Term, list[Any]], Any]) -> Any:
        """Evaluates each term by `step`, from the values of its operands."""
        values: list[Any] = []
        for term in self.terms:
            values.append(step(term, [values[each] for each in term.operands]))
        return values[-1]

    def at(self, *points: np.ndarray) -> np.ndarray:
        """The program's values in NumPy."""

        def step(term: Term, operands: list[Any]) -> Any:
            if term.name == "input":
                return points[term.params[0][1]].astype(term.dtype)
            if term.name == "literal":
                return np.full(points[0].shape, term.params[0][1], term.dtype)
            return apply(term.name, dict(term.params), operands)

        return np.asarray(self.fold(step), float)

    def __call__(self, x: jax.Array) -> jax.Array:
        """The program on an array of any shape."""
        x = x.astype(next(term.dtype for term in self.terms if term.name == "input"))

        def step(term: Term, operands: list[Any]) -> Any:
            if term.name == "input":
                return x
            if term.name == "literal":
                return jnp.full_like(x, term.params[0][1], term.dtype)
            return term.primitive.bind(*operands, **dict(term.params))

        return self.fold(step)  # type: ignore[no-any-return]

    @property
    def literals(self) -> list[float]:
        return [term.params[0][1] for term in self.terms if term.name == "literal"]


class _Builder:
    def __init__(self) -> None:
        self.terms: list[Term] = []
        #: Whether a custom rule or `stop_gradient` was looked through.
        self.has_rules = False

    def add(self, term: Term) -> int:
        self.terms.append(term)
        return len(self.terms) - 1

    def leaf(self, name: str, number: Any, dtype: Any) -> int:
        return self.add(Term(name, ((name, number),), dtype=dtype))

    def equation(self, name: str, equation: Any, operands: Sequence[int]) -> list[int]:
        self.has_rules |= name.startswith("custom_") or name == "stop_gradient"
        if name in _PASSIVE:
            return [operands[0]]
        if name in CALLS:
            inner = equation.params.get("call_jaxpr") or equation.params["jaxpr"]
            return self.jaxpr(getattr(inner, "jaxpr", inner), operands)
        params = tuple(equation.params.items())
        return [self.add(Term(name, params, tuple(operands), primitive=equation.primitive))]

    def jaxpr(self, jaxpr: Any, operands: Sequence[int]) -> list[int]:
        if jaxpr.constvars:
            raise UnknownError("a constant array")
        places = dict(zip(jaxpr.invars, operands, strict=True))

        def place(atom: Any) -> int:
            return (
                self.leaf("literal", float(atom.val), atom.aval.dtype)
                if is_literal(atom)
                else places[atom]
            )

        for each in jaxpr.eqns:
            results = self.equation(
                each.primitive.name, each, [place(atom) for atom in each.invars]
            )
            places.update(zip(each.outvars, results, strict=True))
        return [place(atom) for atom in jaxpr.outvars]

    def finish(self, result: int) -> Program:
        return Program(tuple(self.terms[: result + 1]))


def from_graph(result: Value, inputs: Sequence[Value]) -> tuple[Program, bool]:
    """The elementwise nodes from `inputs` to `result`, and whether they hold derivative rules."""
    builder = _Builder()
    places = {each: builder.leaf("input", i, each.dtype) for i, each in enumerate(inputs)}

    def place(value: Value) -> int:
        if value not in places:
            if (number := value.uniform()) is not None:
                return builder.leaf("literal", float(number), value.dtype)
            assert value.node
            operands = [place(each) for each in value.node.inputs]
            results = builder.equation(value.node.name, value.node.equation, operands)
            places.update(zip(value.node.outputs, results, strict=True))
        return places[value]

    return builder.finish(place(result)), builder.has_rules


def from_rule(equation: Any) -> Program:
    """The slope that a `custom_jvp` function of one tensor gives itself."""
    jaxpr, _, (is_zero,) = equation.params["jvp_jaxpr_fun"].call_wrapped(False)
    builder, dtype = _Builder(), equation.invars[0].aval.dtype
    x, one = builder.leaf("input", 0, dtype), builder.leaf("literal", 1.0, dtype)
    slope = builder.leaf("literal", 0.0, dtype) if is_zero else builder.jaxpr(jaxpr, [x, one])[1]
    return builder.finish(slope)


def from_function(function: Callable[..., Any], *types: Any) -> Program:
    """The program of an elementwise JAX function."""
    builder, traced = _Builder(), jax.make_jaxpr(function)(*types)
    inputs = [builder.leaf("input", i, each.dtype) for i, each in enumerate(types)]
    return builder.finish(builder.jaxpr(traced.jaxpr, inputs)[0])
