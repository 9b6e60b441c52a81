"""Derivatives of every op, in both modes and to any order.

The tangent of an op is a linear primitive. Evaluated, it differentiates the reference;
transposed, it is the op's `backward`. Higher orders differentiate the reference.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir, xla

from .call import Call, apply_post_ops, reference, result_types, vary, varying_axes
from .op import Op
from .primitive import bind, op_p

_Function = Callable[..., Sequence[jax.Array]]


def _is_zero(tangent: Any) -> bool:
    return isinstance(tangent, ad.Zero)


def _is_inexact(value: Any) -> bool:
    return bool(jnp.issubdtype(value.dtype, jnp.inexact))


def _jvp(function: _Function, primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """`jax.jvp` that leaves symbolic zeros symbolic."""
    moving = {index: each for index, each in enumerate(tangents) if not _is_zero(each)}
    fixed = dict(enumerate(primals))
    start = {index: primals[index] for index in moving}
    outs, changes = jax.jvp(lambda now: list(function(*(fixed | now).values())), [start], [moving])
    return outs, [
        change if _is_inexact(out) else ad.Zero(jax.typeof(out).to_tangent_aval())
        for out, change in zip(outs, changes, strict=True)
    ]


def _unfusable(call: Call, backward: Op) -> tuple[str, ...]:
    """The post-ops from the first one that the backward op cannot undo."""
    handled = set(backward.spec.post_ops)
    if call.activation and not (call.activation.record and call.activation.kernel_derivative):
        handled.discard("fuse_activation")
    kept = next((i for i, name in enumerate(call.post_ops) if name not in handled), None)
    return () if kept is None else call.post_ops[kept:]


def _op_jvp(primals: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> Any:
    if call.parts:
        return _jvp(call.parts, primals, tangents)
    backward = call.op.backward
    if not backward:  # the tangent needs the reference's own intermediates
        return _jvp(functools.partial(reference, call), primals, tangents)
    if tail := _unfusable(call, backward):

        def in_two_steps(*operands: jax.Array) -> list[jax.Array]:
            tensors, head = dict(zip(call.operands, operands, strict=True)), call.without(tail)
            first, *rest = bind(head, *(tensors[name] for name in head.operands))
            return [apply_post_ops(first, tail, tensors, call.activation), *rest]

        return _jvp(in_two_steps, primals, tangents)
    outs = bind(call, *primals)
    if not all(map(_is_inexact, outs)):
        return outs, _jvp(functools.partial(reference, call), primals, tangents)[1]
    saved = {
        n: out
        for n, out in zip(call.wanted, outs, strict=True)
        if n in backward.kernel_reads or backward.spec.reference
    }
    moving = {
        n: each for n, each in zip(call.operands, tangents, strict=True) if not _is_zero(each)
    }
    linear = Tangent(call, tuple(saved), tuple(moving))
    changes = [vary(each, varying_axes(primals)) for each in moving.values()]
    return outs, tangent_p.bind(*primals, *saved.values(), *changes, linear=linear)


def _op_transpose(cotangents: Sequence[Any], *operands: Any, call: Call) -> list[Any]:
    """A custom rule or `linear_transpose` may use an op where it is linear: its own tangent."""
    unknown = {i: each.aval for i, each in enumerate(operands) if ad.is_undefined_primal(each)}
    zeros = {i: vary(jnp.zeros(a.shape, a.dtype), varying_axes([a])) for i, a in unknown.items()}
    _, pullback = jax.vjp(lambda xs: bind(call, *(dict(enumerate(operands)) | xs).values()), zeros)
    (gradients,) = pullback([ad.instantiate_zeros(each) for each in cotangents])
    return [gradients.get(index) for index in range(len(operands))]


ad.primitive_jvps[op_p] = _op_jvp
ad.primitive_transposes[op_p] = _op_transpose


@dataclass(frozen=True)
class Tangent:
    """The operands of a tangent: the call's own, the `saved` outputs, the `moving` tangents."""

    call: Call
    saved: tuple[str, ...]
    moving: tuple[str, ...]

    def split(self, operands: Sequence[Any]) -> list[dict[str, Any]]:
        """The three groups of operands, by name."""
        values = iter(operands)
        return [
            {n: next(values) for n in names}
            for names in (self.call.operands, self.saved, self.moving)
        ]

    def around(self, primals: dict[str, Any]) -> Callable[[dict[str, Any]], list[jax.Array]]:
        """The reference as a function of some of its operands."""
        return lambda changed: reference(self.call, *(primals | changed).values())

    def __call__(self, *operands: Any) -> list[jax.Array]:
        primals, _, tangents = self.split(operands)
        start = {name: primals[name] for name in tangents}
        return jax.jvp(self.around(primals), [start], [tangents])[1]  # type: ignore[no-any-return]


def _transpose(cotangents: Sequence[Any], *operands: Any, linear: Tangent) -> list[Any]:
    primals, saved, tangents = linear.split(operands)
    call, backward = linear.call, linear.call.op.backward
    assert backward
    unknown = [name for name, each in tangents.items() if ad.is_undefined_primal(each)]
    gradients: dict[str, Any] = {}

    def add_by_reference(names: Sequence[str], outputs: slice) -> None:
        live = {
            n: c
            for n, c in zip(call.wanted[outputs], cotangents[outputs], strict=True)
            if not _is_zero(c)
        }
        if names and live:
            part = replace(linear, call=replace(call, wanted=tuple(live)))
            _, pullback = jax.vjp(part.around(primals), {name: primals[name] for name in names})
            for name, each in pullback(list(live.values()))[0].items():
                gradients[name] = gradients[name] + each if name in gradients else each

    direct = [name for name in unknown if f"{name}_grad" in backward.spec.outputs]
    if direct and not _is_zero(cotangents[0]):
        tensors = primals | saved | {f"{call.wanted[0]}_grad": cotangents[0]}
        pullback = replace(
            call,
            op=backward,
            attributes=tuple((backward.own_defaults | dict(call.attributes)).items()),
            operands=tuple(tensors),
            wanted=tuple(f"{name}_grad" for name in direct),
            strict=False,
        )
        gradients |= zip(direct, bind(pullback, *tensors.values()), strict=True)
    add_by_reference([name for name in unknown if name not in direct], slice(1))
    add_by_reference(unknown, slice(1, None))
    return [None] * (len(primals) + len(saved)) + [gradients.get(name) for name in tangents]


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, linear: Tangent) -> Any:
    results = jax.vmap(linear, tuple(axes))(*operands)
    return results, [0] * len(results)


tangent_p = core.Primitive("jax_bridge_tangent")
tangent_p.multiple_results = True
tangent_p.def_impl(functools.partial(xla.apply_primitive, tangent_p))
tangent_p.def_abstract_eval(
    lambda *avals, linear: result_types(linear.call, avals[: len(linear.call.operands)])
)
mlir.register_lowering(tangent_p, mlir.lower_fun(lambda *xs, linear: linear(*xs), True))
ad.primitive_jvps[tangent_p] = lambda primals, tangents, *, linear: _jvp(linear, primals, tangents)
ad.primitive_transposes[tangent_p] = _transpose
batching.primitive_batchers[tangent_p] = _batch
