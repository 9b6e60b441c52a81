"""The JAX primitive that every op binds: its types, its lowering and its rule for `vmap`."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import batching, mlir, xla

from . import dispatch
from .call import Call, apply_post_ops, reference, result_types, vary, varying_axes
from .kernels.runtime.xla import custom_call

op_p = core.Primitive("jax_bridge")
op_p.multiple_results = True
op_p.def_impl(functools.partial(xla.apply_primitive, op_p))
op_p.def_abstract_eval(lambda *avals, call: result_types(call, avals))


def bind(call: Call, *operands: Any) -> list[jax.Array]:
    """Runs a call. Inside `shard_map`, its operands first get one type."""
    axes = varying_axes(operands)
    return list(op_p.bind(*(vary(each, axes) for each in operands), call=call))


def on_cpu(call: Call, *operands: jax.Array) -> list[jax.Array]:
    """A call's results from its kernels, and from the reference where it has none."""
    decision = dispatch.decide(call, operands)
    tensors = dict(zip(call.operands, operands, strict=True))
    types = dict(zip(call.wanted, result_types(call, operands), strict=True))
    for launch in decision.launches:
        inputs = [tensors[name] for name in launch.operands]
        results = custom_call(launch.text, inputs, [types[name] for name in launch.outputs])
        tensors |= zip(launch.outputs, results, strict=True)
    if decision.unfused and (first := call.op.spec.outputs[0]) in tensors:
        tensors[first] = apply_post_ops(tensors[first], ["fuse_activation"], {}, call.activation)
    if rest := tuple(name for name in call.wanted if name not in tensors):
        tensors |= zip(rest, reference(replace(call, wanted=rest), *operands), strict=True)
    return [tensors[name] for name in call.wanted]


def _elsewhere(call: Call, *operands: jax.Array) -> list[jax.Array]:
    if call.strict and call.implementation not in ("auto", "xla"):
        raise NotImplementedError(
            f"{call.op}: implementation={call.implementation!r} runs on the CPU only"
        )
    return reference(call, *operands)


def _lowering(function: Any) -> Any:
    return mlir.lower_fun(lambda *operands, call: function(call, *operands), multiple_results=True)


mlir.register_lowering(op_p, _lowering(_elsewhere))
mlir.register_lowering(op_p, _lowering(on_cpu), platform="cpu")


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, call: Call) -> Any:
    """Folds the mapped axis into the op's batch where it can, and loops where it cannot."""
    mapped = {
        name: jax.numpy.moveaxis(each, axis, 0)
        for name, each, axis in zip(call.operands, operands, axes, strict=True)
        if axis is not None
    }
    shared = dict(zip(call.operands, operands, strict=True))
    call = replace(call, constants=tuple(c for c in call.constants if c[0] not in mapped))
    count = next(iter(mapped.values())).shape[0]

    def each_with(function: Any) -> Any:
        return lambda items: function(call, *(shared | items).values())

    one = [
        jax.core.ShapedArray(each.shape[name in mapped :], each.dtype)
        for name, each in (shared | mapped).items()
    ]
    batch = call.batch(one)
    if {*mapped, *call.wanted} <= set(batch):
        results = _fold(call, shared, mapped, batch, result_types(call, one))
    elif count == 0 or not dispatch.decide(replace(call, strict=False), one).launches:
        results = jax.vmap(each_with(reference))(mapped)
    else:
        results = jax.lax.platform_dependent(
            mapped,
            cpu=functools.partial(jax.lax.map, each_with(bind)),
            default=jax.vmap(each_with(reference)),
        )
    return results, [0] * len(results)


def _fold(
    call: Call,
    shared: dict[str, Any],
    mapped: dict[str, Any],
    batch: Sequence[str],
    types: Sequence[Any],
) -> list[jax.Array]:
    count = next(iter(mapped.values())).shape[0]

    def merged(name: str) -> jax.Array:
        each = mapped[name] if name in mapped else jax.lax.broadcast(shared[name], (count,))
        return each.reshape(count * each.shape[1], *each.shape[2:])

    hollow = tuple(
        (
            name,
            type(each)((count * each.shape[0], *each.shape[1:]), each.dtype)
            if name in batch
            else each,
        )
        for name, each in call.hollow
    )
    constants = tuple(each for each in call.constants if each[0] not in batch)
    results = bind(
        replace(call, hollow=hollow, constants=constants),
        *(merged(name) if name in batch else shared[name] for name in call.operands),
    )
    return [each.reshape(count, *one.shape) for each, one in zip(results, types, strict=True)]


batching.primitive_batchers[op_p] = _batch
