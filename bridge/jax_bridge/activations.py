"""Elementwise functions that an op applies to its result."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend import core

from . import expressions
from .kernels.runtime.records import Activation
from .op import Library, Op
from .spec.records import suggestion

#: Primitives whose result at each position depends on their operands at that position alone.
ELEMENTWISE = frozenset(
    """abs acos acosh add add_any and asin asinh atan atan2 atanh cbrt ceil clamp
    convert_element_type copy cos cosh digamma div eq erf erf_inv erfc exp exp2 expm1 floor ge gt
    integer_pow is_finite le lgamma log log1p logistic lt max min mul ne neg not or pow pvary
    reduce_precision rem round rsqrt select_n sign sin sinh sqrt square stop_gradient sub tan tanh
    xor""".split()  # noqa: SIM905
)
#: Primitives that run one inner program on their operands, one for one.
CALLS = frozenset({"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"})
#: `jax.nn`'s names for the ops that Paddle calls otherwise.
_JAX_NAMES = {"silu": "swish", "hard_silu": "hardswish", "hard_swish": "hardswish"}


@dataclass(frozen=True)
class Fused:
    """An activation, as JAX computes it and as kernels know it."""

    name: str
    function: Callable[[jax.Array], jax.Array]
    #: None if no kernel can apply it.
    record: Activation | None
    #: Whether `function` has the derivative that kernels give `record`, at kinks too.
    kernel_derivative: bool = True

    def __repr__(self) -> str:
        return self.name


@functools.lru_cache(1024)
def bind(op: Op, attributes: tuple[tuple[str, Any], ...] = ()) -> Fused:
    """A one-tensor op, with some attributes set, as an activation."""
    (tensor,) = op.spec.tensors
    values = op.defaults | dict(attributes)
    fixed = op.scope({tensor: jax.ShapeDtypeStruct((), "float32")}, values)

    def function(x: jax.Array) -> jax.Array:
        assert op.spec.reference
        return expressions.run(op.spec.reference, fixed | {tensor: x}, [tensor], list(values))

    return Fused(op.spec.name, function, fixed.get("eltwise"))


def named(name: str, library: Library, alpha: float | None, beta: float | None) -> Fused:
    """The activation that `fuse_activation`, `fuse_alpha` and `fuse_beta` ask for."""
    known = {**Library.known(), **library}
    name = name if name in known else _JAX_NAMES.get(name, name)
    if name not in known or not is_activation(known[name]):
        choices = [each for each, op in known.items() if is_activation(op)]
        raise ValueError(
            f"fuse_activation must be an elementwise op, got {name!r}; {suggestion(name, choices)}"
        )
    declared = known[name].spec.attributes
    attributes = []
    for index, (label, value) in enumerate((("fuse_alpha", alpha), ("fuse_beta", beta))):
        if value is not None and index < len(declared):
            is_flag = declared[index].type == "bool"
            attributes.append((declared[index].name, bool(value) if is_flag else value))
        elif value:
            raise ValueError(f"{name} has no attribute for {label} to set, got {value}")
    return bind(known[name], tuple(attributes))


@functools.lru_cache(1024)
def is_activation(op: Op) -> bool:
    """Whether an op maps each element of its one tensor to one element, of the same dtype."""
    spec = op.spec
    if len(spec.tensors) != 1 or len(spec.outputs) != 1 or spec.data_format_tensors:
        return False
    if len(op.defaults) < len(spec.attributes):
        return False
    probe = jax.ShapeDtypeStruct((2, 3), "float32")
    try:
        traced = jax.make_jaxpr(bind(op).function)(probe)
    except Exception:  # the op is for other shapes or dtypes
        return False
    results = [(aval.shape, aval.dtype) for aval in traced.out_avals]
    return results == [(probe.shape, probe.dtype)] and is_elementwise(traced.jaxpr)


def is_elementwise(jaxpr: core.Jaxpr) -> bool:
    """Whether a program treats all positions alike and apart."""
    return all(not _shape(each) for each in jaxpr.constvars) and all(
        is_elementwise_equation(equation) for equation in jaxpr.eqns
    )


def is_elementwise_equation(equation: core.JaxprEqn) -> bool:
    """Whether an equation treats all positions alike and apart."""
    name = equation.primitive.name
    if name in CALLS:
        return not equation.effects and all(
            map(is_elementwise, core.jaxprs_in_params(equation.params))
        )
    if name == "broadcast_in_dim":
        return not _shape(equation.invars[0])
    return name in ELEMENTWISE


def _shape(variable: Any) -> tuple[int, ...]:
    return tuple(variable.aval.shape)
