"""Finds the op calls that a function makes, and the kernels that would take each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
from jax.extend.core import primitives

from jax_bridge import dispatch
from jax_bridge.call import Call
from jax_bridge.primitive import op_p


def calls(function: Callable[..., Any], *arguments: Any) -> Iterator[tuple[Call, list[Any]]]:
    """Each call that `function` makes, with the types of its operands."""
    programs = [jax.make_jaxpr(function)(*arguments).jaxpr]
    for program in programs:
        for equation in program.eqns:
            if equation.primitive is op_p:
                yield equation.params["call"], [each.aval for each in equation.invars]
            elif equation.primitive is primitives.jit_p:
                programs.append(equation.params["jaxpr"].jaxpr)


def launches(call: Call, types: Sequence[Any]) -> Iterator[dispatch.Launch]:
    """What each CPU kernel that accepts the call would run, if asked for by name."""
    named = (each for each in call.op.spec.kernels if each.platform == "cpu")
    for kernel in dict.fromkeys(each.name for each in named if each.is_planar == call.is_planar):
        try:
            yield from dispatch.decide(
                replace(call, implementation=kernel, strict=True), types
            ).launches
        except NotImplementedError:
            continue
