"""Chooses the CPU kernels for a call, and keeps the reason for each that it passes over."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from . import expressions
from .call import Call, result_types
from .kernels.runtime import call as stored
from .kernels.runtime import native, xla
from .kernels.runtime.plan import Plan
from .kernels.runtime.records import PostOps
from .kernels.runtime.tensor import Decline
from .spec import Code, Kernel, SpecError

#: Stands in for a symbolic batch while choosing. The running call chooses again.
_TYPICAL_BATCH = 8
#: With fewer values in all its tensors, any call is done before a kernel has started.
_LEAST_VALUES = 32
#: A tensor's shape, and the shape in which a kernel sees it.
_Viewed = tuple[tuple[int, ...], tuple[int, ...]]


@dataclass(frozen=True)
class Launch:
    """One custom call."""

    kernel: str
    steps: tuple[str, ...]
    text: str
    operands: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Decision:
    """How a call runs on the CPU. Outputs that no launch gives come from the reference."""

    launches: tuple[Launch, ...] = ()
    reasons: tuple[str, ...] = ()
    #: Whether the launches leave the activation to XLA.
    unfused: bool = False


def matches(kernel: str, implementation: str) -> bool:
    """`halide` and `halide.winograd` both name `halide.winograd.forward`."""
    return implementation == "auto" or f"{kernel}.".startswith(f"{implementation}.")


def decide(call: Call, operands: Sequence[Any]) -> Decision:
    """The decision for a call on arrays or abstract values."""
    results = result_types(call, operands)
    return _decide(call, tuple(_Type(each.shape, each.dtype) for each in (*operands, *results)))


@functools.lru_cache(4096)
def bare_call(kernel: str, src: _Viewed, dst: _Viewed, dtype: str) -> str | None:
    """The text that runs a kernel from `src` to `dst` outside any op, unless it declines."""
    if xla.register():
        return None
    tensors = {
        name: stored.Operand(name, shape, dtype).reshape(view)
        for name, (shape, view) in (("src", src), ("dst", dst))
    }
    text = stored.encode([(kernel, tensors)], tuple(tensors), {})
    try:
        stored.plan(text, [(src[0], dtype), (dst[0], dtype)], 1, native.expected_threads())
    except Decline:
        return None
    return text


@dataclass(frozen=True)
class _Type:
    shape: tuple[Any, ...]
    dtype: Any


@functools.lru_cache(4096)
def _decide(call: Call, types: tuple[_Type, ...]) -> Decision:
    if call.implementation == "xla":
        return Decision(reasons=('implementation="xla"',))
    if any(0 in each.shape for each in types):
        return Decision(reasons=("a tensor is empty",))
    values = sum(math.prod(each.shape) for each in types)
    if call.implementation == "auto" and isinstance(values, int) and values < _LEAST_VALUES:
        return Decision(reasons=("so few values are faster inline",))
    decision, unserved = _search(call, types)
    can_follow = jnp.issubdtype(types[len(call.operands)].dtype, jnp.floating)
    if not decision.launches and call.activation and can_follow and not call.op.spec.forward:
        plain, unserved = _search(call.without(["fuse_activation"]), types)
        if plain.launches:
            decision = replace(plain, reasons=decision.reasons, unfused=True)
    if call.implementation == "auto" or (decision.launches and not unserved):
        return decision
    return _decide(relaxed(call, decision), types)


def relaxed(call: Call, refused: Decision) -> Call:
    """The call without the `implementation` that cannot serve it. An error if it is strict."""
    if call.strict:
        raise NotImplementedError(
            f"{call.op}: implementation={call.implementation!r} cannot serve this call: "
            + "; ".join(refused.reasons)
        )
    return replace(call, implementation="auto")


def _search(call: Call, types: tuple[_Type, ...]) -> tuple[Decision, bool]:
    """The launches that serve a call, and whether some output had kernels and got none."""
    if why := _obstacle(call, types):
        return Decision(reasons=(why,)), True
    by_name = dict(zip((*call.operands, *call.wanted), types, strict=True))
    reasons: list[str] = []
    groups: dict[tuple[str, ...], list[tuple[Kernel, dict[str, Any]]]] = {}
    for kernel, values in candidates(call, "cpu", by_name, reasons):
        used = stored.operands_in(values)
        if outputs := tuple(name for name in call.wanted if name in used):
            groups.setdefault(outputs, []).append((kernel, values))
    launches: list[Launch] = []
    served: set[str] = set()
    for outputs, group in groups.items():
        if served.isdisjoint(outputs) and (launch := _try(call, by_name, outputs, group, reasons)):
            launches.append(launch)
            served.update(outputs)
    return Decision(tuple(launches), tuple(reasons)), not served.issuperset(sum(groups, ()))


def _obstacle(call: Call, types: tuple[_Type, ...]) -> str | None:
    """Why no kernel at all can take a call."""
    if not call.op.spec.kernels:
        return "its spec names no kernel"
    if missing := xla.register():
        _warn_once(f"jax-bridge runs every op through XLA: {missing}")
        return missing
    if call.activation and not call.activation.record:
        return f"no kernel applies {call.activation}, as its spec has no `eltwise`"
    batch = call.batch(types[: len(call.operands)])
    for name, each in zip((*call.operands, *call.wanted), types, strict=True):
        if not all(isinstance(size, int) for size in each.shape[name in batch :]):
            return f"{name} has a symbolic size other than its batch"
    return None


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def candidates(
    call: Call, platform: str, types: Mapping[str, Any], reasons: list[str]
) -> Iterator[tuple[Kernel, dict[str, Any]]]:
    """Each kernel that the spec offers for a call, with its arguments."""
    spec = call.op.spec
    scope = call.scope([types[name] for name in call.operands]) | dict.fromkeys(spec.computed)
    for name, each in types.items():
        operand = stored.Operand(name, call.stored_shape(name, each.shape), each.dtype.name)
        is_last = call.is_image(name, each.shape) and not call.is_planar
        scope[name] = operand.channels_first() if is_last else operand
    fused = {name: scope[name] for name in call.post_ops if name != "fuse_activation"}
    scope["PostOps"] = PostOps
    record = call.activation.record if call.activation else None
    scope["post_ops"] = PostOps(**fused, activation=record)
    for kernel in spec.kernels:
        suits = (kernel.platform, kernel.is_planar) == (platform, call.is_planar)
        if not (suits and matches(kernel.name, call.implementation)):
            continue
        if (
            call.post_ops
            and not spec.forward
            and "post_ops" not in expressions.names_in(kernel.param)
        ):
            reasons.append(f"{kernel.name}: its `param` does not pass `post_ops`")
            continue
        try:
            if kernel.when and not expressions.evaluate(kernel.when, scope):
                raise Decline(f"needs {kernel.when.text}")
            for rule in kernel.prefer if call.implementation == "auto" else ():
                if not _holds(rule.condition, scope):
                    raise Decline(expressions.evaluate(rule.message, scope))
            values = expressions.evaluate(kernel.param, scope)
        except Decline as refusal:
            reasons.append(f"{kernel.name}: {refusal}")
            continue
        yield kernel, values


def _holds(rule: Code, scope: Mapping[str, Any]) -> bool:
    """A rule about sizes that a symbolic batch leaves open is taken to hold."""
    try:
        return bool(expressions.evaluate(rule, scope))
    except jax.errors.InconclusiveDimensionOperation:
        return True


def _try(
    call: Call,
    types: Mapping[str, _Type],
    outputs: tuple[str, ...],
    group: Sequence[tuple[Kernel, dict[str, Any]]],
    reasons: list[str],
) -> Launch | None:
    """Plans the kernels that give the same outputs, in turn, until none could do better."""
    used = stored.operands_in([values for _, values in group])
    operands = tuple(name for name in call.operands if name in used)
    slots = (*operands, *outputs)
    concrete = [
        ([n if isinstance(n, int) else _TYPICAL_BATCH for n in shape], types[name].dtype.name)
        for name in slots
        for shape in [call.stored_shape(name, types[name].shape)]
    ]
    encode = functools.partial(stored.encode, slots=slots, tokens=dict(call.constants))
    storable = []
    offers: list[tuple[str, Plan]] = []
    for kernel, values in group:
        try:
            text = encode([(kernel.name, values)])
            storable.append((kernel.name, values))
            if all(any(plan.rank) for _, plan in offers):
                _, plan = stored.plan(text, concrete, len(outputs), native.expected_threads())
                offers.append((kernel.name, plan))
                if plan.doubt:
                    reasons.append(f"{kernel.name}: {plan.doubt}")
        except Decline as refusal:
            reasons.append(f"{kernel.name}: {str(refusal).removeprefix(f'{kernel.name}: ')}")
        except (LookupError, TypeError, ValueError) as error:
            raise SpecError(kernel.param.where, f"cannot call {kernel.name}: {error}") from error
    chosen = min(offers, key=lambda offer: offer[1].rank, default=None)
    if chosen is None or (chosen[1].doubt and call.implementation == "auto"):
        return None
    steps = tuple(step.name for step in chosen[1].steps)
    return Launch(chosen[0], steps, encode(storable), operands, outputs)
