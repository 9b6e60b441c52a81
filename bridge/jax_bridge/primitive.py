"""The JAX primitive that every op binds: its types, its lowering and its rule for `vmap`."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import batching, mlir, xla

from . import cudnn, dispatch, gpu_dispatch, planar, sharding
from .call import Call, apply_post_ops, completed, reference, result_types, vary, varying_axes
from .dispatch import Decision, Launch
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
    """A call's results from its CPU kernels, and from the reference where it has none."""

    def launch(chosen: Launch, inputs: Sequence[jax.Array], types: Sequence[Any]) -> Any:
        return custom_call(chosen.text, inputs, types)

    return _carry_out(dispatch.decide(call, operands), launch, call, operands)


def on_gpu(call: Call, *operands: jax.Array) -> list[jax.Array]:
    """A call's results from its GPU kernel, or else in the form that suits XLA and cuDNN."""
    decision = gpu_dispatch.decide(call, operands)
    if decision.launches:
        return _carry_out(decision, gpu_dispatch.launch, call, operands)
    return (cudnn.convolve if cudnn.applies(call, operands) else reference)(call, *operands)


def _carry_out(
    decision: Decision,
    run: Callable[[Launch, Sequence[jax.Array], Sequence[Any]], list[jax.Array]],
    call: Call,
    operands: Sequence[jax.Array],
) -> list[jax.Array]:
    tensors = dict(zip(call.operands, operands, strict=True))
    types = dict(zip(call.wanted, result_types(call, operands), strict=True))
    for launch in decision.launches:
        inputs = [tensors[name] for name in launch.operands]
        results = run(launch, inputs, [types[name] for name in launch.outputs])
        tensors |= zip(launch.outputs, results, strict=True)
    if decision.unfused and (first := call.op.spec.outputs[0]) in tensors:
        tensors[first] = apply_post_ops(tensors[first], ["fuse_activation"], {}, call.activation)
    return completed(call, tensors, operands)


def _check_platform(call: Call, platform: str) -> None:
    """Refuses an `implementation=` whose kernels are all for other platforms."""
    if call.strict and call.implementation not in ("auto", "xla"):
        named = [k for k in call.op.spec.kernels if dispatch.matches(k.name, call.implementation)]
        if named and all(each.platform != platform for each in named):
            raise NotImplementedError(
                f"{call.op}: implementation={call.implementation!r} runs on the "
                f"{named[0].platform.upper()} only"
            )


_PLATFORMS: dict[str, tuple[sharding.Decide, sharding.Run]] = {
    "cpu": (dispatch.decide, on_cpu),
    "gpu": (gpu_dispatch.decide, on_gpu),
}


def _lower(platform: str, ctx: Any, *values: Any, call: Call) -> Any:
    if platform == "cpu" and gpu_dispatch.interpret.value:
        platform = "gpu"
    _check_platform(call, platform)
    devices = getattr(ctx.module_context.axis_context, "num_devices", 1)

    def results(*operands: jax.Array) -> list[jax.Array]:
        if platform not in _PLATFORMS:
            return reference(call, *operands)
        decide, run = _PLATFORMS[platform]
        if (mesh := sharding.mesh_of(ctx.avals_in, devices)) is None:
            return run(call, *operands)
        return sharding.partitioned(call, operands, mesh, decide, run)

    return mlir.lower_fun(results, multiple_results=True)(ctx, *values)


def _lower_in_place(ctx: Any, *values: Any, call: Call) -> Any:
    """Sees where the operands come from, which a rule whose result JAX caches cannot."""
    cached = mlir.lower_fun(functools.partial(_lowered_p.bind, call=call))
    found = not gpu_dispatch.interpret.value and planar.lower(ctx, values, call)
    return found or cached(ctx, *values)


_lowered_p = core.Primitive("jax_bridge_lowered")
_lowered_p.multiple_results = True
_lowered_p.def_abstract_eval(lambda *avals, call: result_types(call, avals))
mlir.register_lowering(op_p, _lower_in_place, cacheable=False)
mlir.register_lowering(_lowered_p, functools.partial(_lower, "other"))
mlir.register_lowering(_lowered_p, functools.partial(_lower, "cpu"), platform="cpu")
mlir.register_lowering(_lowered_p, functools.partial(_lower, "gpu"), platform="cuda")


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
    # A loop cannot run along an axis that is explicitly sharded.
    can_loop = count > 0 and not any(_is_sharded(each, 0) for each in mapped.values())
    if {*mapped, *call.wanted} <= set(batch):
        results = _fold(call, shared, mapped, batch, result_types(call, one))
    elif not can_loop or not dispatch.decide(replace(call, strict=False), one).launches:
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
    stacked = {
        name: mapped[name] if name in mapped else jax.lax.broadcast(shared[name], (count,))
        for name in call.operands
        if name in batch
    }
    # Two axes merge without moving data only if the sharded one is the outer.
    outer = int(any(_is_sharded(each, 1) for each in stacked.values()))

    def merged(name: str) -> jax.Array:
        return jax.lax.collapse(stacked[name].swapaxes(0, outer), 0, 2)

    def split(each: jax.Array, one: Any) -> jax.Array:
        sizes = (one.shape[0], count) if outer else (count, one.shape[0])
        return each.reshape(*sizes, *one.shape[1:]).swapaxes(0, outer)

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
    return list(map(split, results, types))


def _is_sharded(value: jax.Array, axis: int) -> bool:
    return any(jax.typeof(value).sharding.spec[axis : axis + 1])


batching.primitive_batchers[op_p] = _batch
