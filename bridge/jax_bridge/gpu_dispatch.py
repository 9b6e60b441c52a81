"""Chooses the GPU kernel for a call, and keeps the reason for each that it passes over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from . import dispatch
from .call import Call, aval_of, result_types
from .dispatch import Decision, Launch
from .kernels.gpu.plan import Card, Plan
from .kernels.runtime import call as stored
from .kernels.runtime.tensor import Decline

#: Inside `with interpret(True)`, the CPU lowers ops as a GPU would and interprets the kernels.
interpret = jax.make_user_context(False)


@dataclass(frozen=True)
class _Traced(Launch):
    """A kernel that is traced into the program, and so has no stored text."""

    arguments: Mapping[str, Any]


def card() -> Card:
    """The card that kernels are chosen for: this process's first."""
    if interpret.value or jax.default_backend() != "gpu":
        return Card(interpret=interpret.value)
    capability = jax.local_devices()[0].compute_capability
    return Card(tuple(int(part) for part in capability.split(".") if part.isdigit()))


def decide(call: Call, operands: Sequence[Any]) -> Decision:
    """The decision for a call on arrays or abstract values."""
    if call.implementation == "xla":
        return Decision(reasons=('implementation="xla"',))
    decision = _search(call, [aval_of(each) for each in operands])
    if decision.launches or call.implementation == "auto":
        return decision
    fallback = decide(dispatch.relaxed(call, decision), operands)
    return fallback if fallback.launches else decision


def launch(chosen: Launch, inputs: Sequence[jax.Array], types: Sequence[Any]) -> list[jax.Array]:
    """The results of a launch that `decide` chose."""
    assert isinstance(chosen, _Traced)
    plan = Plan(card(), dict(zip(chosen.operands, inputs, strict=True)))
    stored.resolve(chosen.kernel)(plan, **chosen.arguments)
    return [plan.outputs[name] for name in chosen.outputs]


def _search(call: Call, avals: Sequence[Any]) -> Decision:
    types = dict(
        zip((*call.operands, *call.wanted), (*avals, *result_types(call, avals)), strict=True)
    )
    if why := _obstacle(call, types):
        return Decision(reasons=(why,))
    reasons: list[str] = []
    for kernel, values in dispatch.candidates(call, "gpu", types, reasons):
        used = stored.operands_in(values)
        operands = tuple(name for name in call.operands if name in used)
        outputs = tuple(name for name in call.wanted if name in used)
        try:
            plan = _rehearse(kernel.name, values, {name: types[name] for name in operands})
        except Decline as refusal:
            reasons.append(f"{kernel.name}: {refusal}")
            continue
        if plan.doubt and call.implementation == "auto":
            reasons.append(f"{kernel.name}: {plan.doubt}")
        elif outputs:
            chosen = _Traced(kernel.name, tuple(plan.steps), "", operands, outputs, values)
            return Decision((chosen,), tuple(reasons))
    return Decision(reasons=tuple(reasons))


def _obstacle(call: Call, types: Mapping[str, Any]) -> str | None:
    """Why no kernel at all can take a call."""
    if not any(each.platform == "gpu" for each in call.op.spec.kernels):
        return "its spec names no GPU kernel"
    if call.activation and not call.activation.record:
        return f"no GPU kernel applies {call.activation}"
    for name, each in types.items():
        if not all(isinstance(size, int) and size for size in each.shape):
            return f"{name} is empty or has a symbolic size"
    return None


def _rehearse(kernel: str, arguments: Mapping[str, Any], types: Mapping[str, Any]) -> Plan:
    """Traces a kernel, to learn whether it declines and what it would launch."""
    plan = Plan(card(), {})

    def trace(inputs: Mapping[str, jax.Array]) -> None:
        plan.inputs = inputs
        stored.resolve(kernel)(plan, **arguments)

    jax.eval_shape(trace, types)
    return plan
