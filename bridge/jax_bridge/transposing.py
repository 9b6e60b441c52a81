"""A transpose that runs on a kernel where that is faster.

XLA cannot cancel it against another, so it serves only for conversions that are known to remain.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir, xla

from . import dispatch, sharding
from .kernels.runtime.xla import custom_call

_KERNEL = "halide.transpose.forward"

transpose_p = core.Primitive("jax_bridge_transpose")
transpose_p.def_impl(functools.partial(xla.apply_primitive, transpose_p))
transpose_p.def_effectful_abstract_eval(lax.transpose_p.abstract_eval)


def transpose(x: jax.Array, permutation: Sequence[int]) -> jax.Array:
    """`lax.transpose`."""
    primitive = transpose_p if _launch(jax.typeof(x), permutation) else lax.transpose_p
    return primitive.bind(x, permutation=tuple(permutation))  # type: ignore[no-any-return]


def _launch(aval: Any, permutation: Sequence[int]) -> tuple[str, tuple[int, int, int]] | None:
    """The call, and the operand as a batch of matrices, if two runs of axes change places."""
    is_plain = jnp.issubdtype(aval.dtype, jnp.floating) and not aval.weak_type
    if not is_plain or not all(isinstance(size, int) for size in aval.shape):
        return None
    order = [axis for axis in permutation if aval.shape[axis] != 1]
    before = sorted(order)
    kept = next((at for at, axis in enumerate(order) if axis != before[at]), None)
    if kept is None:
        return None
    cut = before.index(order[kept])
    runs = before[:kept], before[kept:cut], before[cut:]
    if order != runs[0] + runs[2] + runs[1]:
        return None
    samples, rows, columns = (math.prod(aval.shape[axis] for axis in run) for run in runs)
    shapes = (samples, rows, columns), (samples, columns, rows)
    text = dispatch.bare_call(_KERNEL, *shapes, aval.dtype.name)
    return (text, shapes[0]) if text else None


def _on_cpu(ctx: Any, value: Any, *, permutation: tuple[int, ...]) -> Any:
    devices = getattr(ctx.module_context.axis_context, "num_devices", 1)

    def run(x: jax.Array) -> jax.Array:
        launch = _launch(jax.typeof(x), permutation)
        if not launch or sharding.mesh_of(ctx.avals_in, devices) is not None:
            return lax.transpose(x, permutation)
        text, (samples, rows, columns) = launch
        matrices = x.reshape(samples, rows, columns)
        swapped = jax.typeof(matrices).update(shape=(samples, columns, rows))
        return custom_call(text, [matrices], [swapped])[0].reshape(ctx.avals_out[0].shape)

    return mlir.lower_fun(run, multiple_results=False)(ctx, value)


def _batch(operands: Sequence[Any], axes: Sequence[int], *, permutation: Sequence[int]) -> Any:
    (x,), (mapped,) = operands, axes
    return transpose(x, (mapped, *(axis + (axis >= mapped) for axis in permutation))), 0


mlir.register_lowering(transpose_p, mlir.lower_fun(lax.transpose, multiple_results=False))
mlir.register_lowering(transpose_p, _on_cpu, platform="cpu")
batching.primitive_batchers[transpose_p] = _batch
ad.deflinear2(
    transpose_p,
    lambda change, _, permutation: [transpose(change, np.argsort(permutation).tolist())],
)
