"""Recognises an activation, and its derivative, as one of the specs' elementwise ops."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import activations
from ..activations import Fused
from ..op import Library, Op
from . import emit, normal_form, scalars, walks
from .graph import Node, Value
from .scalars import Program, UnknownError

_SCALAR = jax.core.ShapedArray((), jnp.float32)
#: No activation takes more steps than this, with its derivative.
_MOST_NODES = 48


def is_elementwise(node: Node) -> bool:
    """Whether a node of the original program treats all positions alike and apart."""
    if node.equation is None or node.name == "broadcast_in_dim":
        return False
    return activations.is_elementwise_equation(node.equation)


def functions_of(x: Value) -> list[Value]:
    """The values that are elementwise functions of `x` and literals alone, in program order."""
    found: list[Value] = []

    def follows(node: Node) -> bool:
        is_known = all(each in found or each.uniform() is not None for each in node.inputs)
        return is_known and is_elementwise(node) and [v.shape for v in node.outputs] == [x.shape]

    for value in itertools.islice(walks.after(x, follows), _MOST_NODES):
        found.append(value)
    return found[1:]


def candidates(x: Value) -> Iterator[tuple[Fused, Value]]:
    """Each activation of `x` that the program computes, with its result; the longest first."""
    for result in reversed(functions_of(x)):
        if result.dtype == x.dtype and (found := _identify(x, result)):
            yield found, result


def _identify(x: Value, result: Value) -> Fused | None:
    try:
        program, has_rules = scalars.from_graph(result, [x])
        if not (found := _search(program, Library.generation)):
            return None
        if not has_rules:
            agrees = _plain_derivative_agrees(program, found)
            return found if agrees else _with_own_rule(found, program)
        if any(map(_has_vjp, walks.steps(result, [x]))):
            return None
        return found if _same(_slope_by_rules(x, result), _spec_slope(found)) else None
    except UnknownError:
        return None


def _slope_by_rules(x: Value, result: Value) -> Program:
    """A lone rule, as `jax.nn.relu` has, is read in half the time that `jax.jvp` takes."""
    node = result.made_by("custom_jvp_call")
    if node and list(node.inputs) == [x]:
        return scalars.from_rule(node.equation)
    return _slope(functools.partial(emit.evaluate, result, x), x.aval)


def _has_vjp(node: Node) -> bool:
    is_hidden = node.name == "remat2" and "custom_vjp_call" in str(node.params["jaxpr"])
    return is_hidden or node.name == "custom_vjp_call"


def is_derivative(found: Fused, result: Value, x: Value, change: Value) -> bool:
    """Whether `result` is `change` times the derivative of `found` at `x`."""
    try:
        return _same(scalars.from_graph(result, [x, change])[0], _spec_pullback(found))
    except UnknownError:
        return False


@functools.lru_cache(1024)
def _search(program: Program, generation: int) -> Fused | None:
    """The op with the same values as a program. Its attributes are tried from the literals."""
    if (form := normal_form.of(program)) is None or (
        len(form.pieces) == 1 and not form.functions and _is_affine(form)
    ):
        return None
    numbers = [*program.literals, *form.breaks, *(c for piece in form.pieces for _, c in piece)]
    guesses = list(dict.fromkeys(_tidy(each) for each in numbers if not math.isnan(each)))
    for varied in (False, True):
        for op in filter(activations.is_activation, Library.known().values()):
            for found in _variants(op, form, guesses) if varied else [activations.bind(op)]:
                if _same(program, _spec_value(found)):
                    return found
    return None


def _is_affine(form: normal_form.Form) -> bool:
    return all(power == 1 for monomial, _ in form.pieces[0] for _, power in monomial)


def _tidy(number: float) -> float:
    """The shortest decimal that is the same float32."""
    return float(str(np.float32(number)))


def _variants(op: Op, form: normal_form.Form, guesses: Sequence[float]) -> Iterator[Fused]:
    default = _spec_value(activations.bind(op))
    usual = default and normal_form.of(default)
    if not usual or (
        usual.functions != form.functions and not any(a.type == "bool" for a in op.spec.attributes)
    ):
        return
    choices = {
        each.name: [False, True] if each.type == "bool" else dict.fromkeys([each.default, *guesses])
        for each in op.spec.attributes[:2]
        if each.type in ("bool", "float")
    }
    for values in itertools.product(*choices.values()):
        yield activations.bind(op, tuple(zip(choices, values, strict=True)))


@functools.lru_cache(4096)
def _same(first: Program | None, second: Program | None) -> bool:
    """The same form, and the same values at its branches, at NaN and at the infinities."""
    forms = [each and normal_form.of(each) for each in (first, second)]
    if not (first and second and forms[0] and forms[1] and forms[0].agrees(forms[1])):
        return False
    return _agree_at(
        first, second, [*forms[0].branches, *forms[1].branches, np.nan, np.inf, -np.inf]
    )


def _agree_at(first: Program, second: Program, where: Sequence[float]) -> bool:
    points = np.array(where, np.float32)
    one, other = [each.at(points, np.ones_like(points)) for each in (first, second)]
    return bool(np.allclose(one, other, rtol=1e-5, atol=1e-7, equal_nan=True))


@functools.lru_cache(1024)
def _plain_derivative_agrees(program: Program, found: Fused) -> bool:
    """Without custom rules, equal functions can differ in slope only where they branch."""
    forms = [normal_form.of(each) for each in (program, _spec_value(found))]
    points = [point for form in forms if form for point in form.branches]
    return not points or _agree_at(_slope(program, _SCALAR), _spec_slope(found), [*points, np.nan])


@functools.lru_cache(1024)
def _with_own_rule(found: Fused, program: Program) -> Fused:
    return replace(found, function=program, kernel_derivative=False)


def _slope(function: Callable[[Any], Any], aval: Any) -> Program:
    def slope(x: jax.Array) -> jax.Array:
        return jax.jvp(function, [x], [jnp.ones_like(x)])[1]  # type: ignore[no-any-return]

    return scalars.from_function(slope, aval)


@functools.lru_cache(4096)
def _spec_value(found: Fused) -> Program | None:
    try:
        return scalars.from_function(found.function, _SCALAR)
    except (UnknownError, ArithmeticError):
        return None


@functools.lru_cache(1024)
def _spec_slope(found: Fused) -> Program:
    return _slope(found.function, _SCALAR)


@functools.lru_cache(1024)
def _spec_pullback(found: Fused) -> Program:
    def pullback(x: jax.Array, change: jax.Array) -> jax.Array:
        return jax.vjp(found.function, x)[1](change)[0]  # type: ignore[no-any-return]

    return scalars.from_function(pullback, _SCALAR, _SCALAR)
