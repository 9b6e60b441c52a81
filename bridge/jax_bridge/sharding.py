"""Runs a call's kernels on each device's share of the batch.

XLA cannot partition a custom call, and would gather its operands. So when a program spans several
devices, the call is lowered inside a `shard_map`. That happens after differentiation and `vmap`,
which therefore know nothing of it.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from . import expressions
from .call import Call, result_types, vary, varying_axes
from .dispatch import Decision

Run = Callable[..., list[jax.Array]]
Decide = Callable[[Call, Sequence[Any]], Decision]


def mesh_of(avals: Sequence[Any], devices: int) -> AbstractMesh | None:
    """The mesh over which a call is yet to be divided, in a program on so many devices."""
    meshes = (jax.sharding.get_abstract_mesh(), *(each.sharding.mesh for each in avals))
    mesh = next((each for each in meshes if not each.empty), None)
    if mesh is None:
        # Shardings that only `jit`'s options or constraints name leave no trace in the types.
        mesh = AbstractMesh((devices,), ("jax_bridge",), (AxisType.Auto,))
    return mesh if _size(mesh, _free_axes(mesh)) > 1 else None


def partitioned(
    call: Call, operands: Sequence[jax.Array], mesh: AbstractMesh, decide: Decide, run: Run
) -> list[jax.Array]:
    """A call's results on a mesh. `run` computes them on one device, as `decide` says."""
    tensors = dict(zip(call.operands, operands, strict=True))
    independent = call.batch(operands)
    batch = independent or (call.op.spec.batch if call.op.spec.sharded else ())
    axes = _batch_axes(mesh, tensors, batch)
    through_xla = functools.partial(run, replace(call, implementation="xla"), *operands)
    if axes is None and not (call.strict and call.implementation != "auto"):
        return through_xla()
    axes = axes or ()
    shards = _size(mesh, axes)

    def share(name: str, each: Any) -> tuple[Any, ...]:
        return (each.shape[0] // shards, *each.shape[1:]) if axes and name in batch else each.shape

    def spec(name: str) -> PartitionSpec:
        return PartitionSpec(axes) if axes and name in batch else PartitionSpec()

    local = replace(
        call,
        hollow=tuple((n, type(each)(share(n, each), each.dtype)) for n, each in call.hollow),
        # A name stands for the whole contents, which no shard has.
        constants=tuple(each for each in call.constants if not (axes and each[0] in batch)),
    )
    shapes = [jax.core.ShapedArray(share(name, x), x.dtype) for name, x in tensors.items()]
    if not decide(local, shapes).launches:
        return through_xla()

    def alone(call: Call, *operands: jax.Array) -> list[jax.Array]:
        return run(call, *(vary(each, varying_axes(operands)) for each in operands))

    def combined(name: str, y: jax.Array) -> jax.Array:
        if not axes or name in batch:
            return y
        if call.op.spec.forward:
            return jax.lax.psum(y, axes)
        # Every shard has the same value, though its type may not say so.
        return jax.lax.pmax(y, axes) if varying_axes([y]).issuperset(axes) else y

    def on_shard(*operands: jax.Array) -> list[jax.Array]:
        if axes and not independent:
            return _together(local, operands, axes, alone)
        return list(map(combined, call.wanted, alone(local, *operands)))

    results = jax.shard_map(
        on_shard,
        mesh=mesh,
        in_specs=tuple(map(spec, call.operands)),
        out_specs=list(map(spec, call.wanted)),
        axis_names=frozenset(_free_axes(mesh)),
        check_vma=bool(varying_axes(operands)),
    )(*(_reshard(each, mesh, spec(name)) for name, each in tensors.items()))
    types = result_types(call, operands)
    return [_reshard(y, mesh, aval.sharding.spec) for y, aval in zip(results, types, strict=True)]


def _batch_axes(
    mesh: AbstractMesh, tensors: dict[str, jax.Array], batch: Sequence[str]
) -> tuple[Any, ...] | None:
    """The mesh axes to divide the batch over, or None if XLA would partition the call better.

    Types say which explicit axes hold the batch. Nothing says which automatic ones do until XLA
    has propagated shardings, so all are used that divide it.
    """
    explicit: tuple[Any, ...] = ()
    for name, each in tensors.items():
        entries = list(jax.typeof(each).sharding.spec)
        if any(entries[name in batch :]):
            return None
        if not explicit and any(entries):
            explicit = entries[0] if isinstance(entries[0], tuple) else (entries[0],)
    sizes = {each.shape[:1] for name, each in tensors.items() if name in batch}
    if len(sizes) != 1 or () in sizes:
        return None if explicit or mesh.auto_axes else ()
    ((samples,),), axes = sizes, explicit
    for axis in mesh.auto_axes:
        if samples % _size(mesh, (*axes, axis)) == 0:
            axes = (*axes, axis)
    return axes


def _together(
    call: Call, operands: Sequence[jax.Array], axes: tuple[Any, ...], run: Run
) -> list[jax.Array]:
    """One shard's results for an op whose samples interact, from its spec's `sharded`."""
    spec = call.op.spec
    assert spec.sharded
    tensors = dict(zip(call.operands, operands, strict=True))

    def local(outputs: Sequence[str], **changes: Any) -> dict[str, jax.Array]:
        given = {n: x for n in spec.tensors if (x := changes.get(n, tensors.get(n))) is not None}
        changed = replace(
            call,
            attributes=tuple((name, changes.get(name, value)) for name, value in call.attributes),
            operands=tuple(given),
            wanted=tuple(name for name in spec.computed if name in outputs),
            constants=tuple(each for each in call.constants if each[0] not in changes),
        )
        return dict(zip(changed.wanted, run(changed, *given.values()), strict=True))

    function = functools.partial(expressions.evaluate(spec.sharded, {}), local, axes, call.wanted)
    results = function(**dict.fromkeys(spec.tensors) | tensors, **dict(call.attributes))
    types = result_types(call, operands)
    return [results[n].astype(aval.dtype) for n, aval in zip(call.wanted, types, strict=True)]


def _reshard(value: jax.Array, mesh: AbstractMesh, spec: PartitionSpec) -> jax.Array:
    """`value` with the explicit axes of `spec` in its type."""
    if not mesh.explicit_axes:
        return value
    groups = (entry if isinstance(entry, tuple) else (entry,) for entry in spec)
    kept = (tuple(axis for axis in group if axis in mesh.explicit_axes) or None for group in groups)
    return jax.sharding.reshard(value, NamedSharding(mesh, PartitionSpec(*kept)))


def _free_axes(mesh: AbstractMesh) -> tuple[Any, ...]:
    return tuple(axis for axis in mesh.axis_names if axis not in mesh.manual_axes)


def _size(mesh: AbstractMesh, axes: Sequence[Any]) -> int:
    return math.prod(mesh.shape[axis] for axis in axes)
