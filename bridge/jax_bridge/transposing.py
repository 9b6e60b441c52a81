"""Layout conversions that run on a kernel, which is several times faster than XLA's transpose.

XLA cannot cancel a kernel against another transpose, so only conversions that remain should take
it. The rewriter knows which those are. A wrapper does not, so its conversions are chosen while
lowering: each takes the kernel unless another precedes it, and gives it up if another follows.
"""

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import ad, batching, mlir, xla

from . import blocking, dispatch, sharding
from .kernels.runtime.xla import custom_call

_KERNEL = "halide.transpose.forward"
#: The attribute, holding the permutation, of the reshape through which a conversion's users read
#: it. Changing that reshape's operand changes the conversion for all of them.
_MARK = "jax_bridge.conversion"
#: That reshape's attribute for the shape of the batch of matrices that was transposed.
_MATRICES = "jax_bridge.matrices"
#: A whole program and the body of a scan. XLA inlines other functions, and cancels across them.
_ENDS = ("main", "closed_call", "eval_jaxpr")
#: How many operations are searched for an earlier conversion.
_REACH = 128

transpose_p = core.Primitive("jax_bridge_transpose")
transpose_p.def_impl(functools.partial(xla.apply_primitive, transpose_p))
transpose_p.def_effectful_abstract_eval(
    lambda x, *, permutation, remains: lax.transpose_p.abstract_eval(x, permutation=permutation)
)


def transpose(x: jax.Array, permutation: Sequence[int], remains: bool = True) -> jax.Array:
    """`lax.transpose`. `remains` says that no other transpose can cancel it."""
    if not _launch(jax.typeof(x), permutation):
        return lax.transpose(x, permutation)
    return transpose_p.bind(x, permutation=tuple(permutation), remains=remains)  # type: ignore[no-any-return]


def undone(value: Any, aval: Any, permutation: Sequence[int]) -> Any:
    """While lowering, `value` transposed, if that is what a kernel converted it from. Else None."""
    if not (matrices := _matrices(aval, permutation)):
        return None
    while not isinstance(value.owner, ir.Block) and value.owner.name == "stablehlo.reshape":
        reshape, value = value.owner, value.owner.operands[0]
        if _MATRICES in reshape.attributes and value.owner.name == "stablehlo.custom_call":
            samples, rows, columns = reshape.attributes[_MATRICES]
            if (samples, columns, rows) == matrices:
                shape = [aval.shape[axis] for axis in permutation]
                wanted = ir.RankedTensorType.get(shape, value.type.element_type)
                return stablehlo.reshape(wanted, value.owner.operands[0])
    return None


def _matrices(aval: Any, permutation: Sequence[int]) -> tuple[int, ...] | None:
    """The operand's shape as a batch of matrices, if two runs of axes change places."""
    is_plain = jnp.issubdtype(aval.dtype, jnp.floating) and not aval.weak_type
    if not is_plain or not all(isinstance(size, int) and size for size in aval.shape):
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
    return tuple(math.prod(aval.shape[axis] for axis in run) for run in runs)


def _launch(aval: Any, permutation: Sequence[int]) -> str | None:
    if not (matrices := _matrices(aval, permutation)):
        return None
    samples, rows, columns = matrices
    dst = tuple(aval.shape[axis] for axis in permutation), (samples, columns, rows)
    return dispatch.bare_call(_KERNEL, (aval.shape, matrices), dst, aval.dtype.name)


def _lower(ctx: Any, value: Any, *, permutation: tuple[int, ...], remains: bool) -> Any:
    module, (aval,) = ctx.module_context, ctx.avals_in
    on_xla = mlir.lower_fun(lambda x: [lax.transpose(x, permutation)])
    text = _launch(aval, permutation)
    mesh = sharding.mesh_of(ctx.avals_in, getattr(module.axis_context, "num_devices", 1))
    if not text or mesh is not None or list(ctx.platforms or module.platforms) != ["cpu"]:
        return on_xla(ctx, value)
    if (original := undone(value, aval, permutation)) is not None:
        return [original]
    if not remains and (name := blocking.function_name()) and not name.startswith(_ENDS):
        return on_xla(ctx, value)
    order = ir.DenseI64ArrayAttr.get(list(permutation))
    if not remains and _meets_another(value):
        moved = stablehlo.transpose(value, order)
    else:
        (moved,) = mlir.lower_fun(lambda x: custom_call(text, [x], ctx.avals_out))(ctx, value)
    result = stablehlo.reshape(moved.type, moved)
    result.owner.attributes[_MATRICES] = ir.DenseI64ArrayAttr.get(
        _matrices(aval, permutation) or ()
    )
    if not remains:
        result.owner.attributes[_MARK] = order
    return [result]


def _meets_another(value: Any) -> bool:
    """Whether a transpose leads to `value`. Conversions that do are handed back to XLA."""
    pending, seen, is_met = collections.deque([value]), set[Any](), False
    while pending and len(seen) < _REACH:
        value = pending.popleft()
        if value in seen or isinstance(value.owner, ir.Block):
            continue
        seen.add(value)
        operation = value.owner.operation
        if _MARK in operation.attributes:
            is_met = True
            moved = operation.operands[0].owner.operation
            with ir.InsertionPoint(operation):
                order = operation.attributes[_MARK]
                operation.operands[0] = stablehlo.transpose(moved.operands[0], order)
            continue
        is_met |= operation.name == "stablehlo.transpose"
        # A kernel fixes its result's layout, but what the user transposed is searched further.
        if is_met or operation.name != "stablehlo.custom_call":
            pending += operation.operands
    return is_met


def _batch(
    operands: Sequence[Any], axes: Sequence[int], *, permutation: Sequence[int], remains: bool
) -> Any:
    (x,), (mapped,) = operands, axes
    return transpose(x, (mapped, *(axis + (axis >= mapped) for axis in permutation)), remains), 0


def _inverse(change: Any, _: Any, *, permutation: Sequence[int], remains: bool) -> list[jax.Array]:
    return [transpose(change, np.argsort(permutation).tolist(), remains)]


mlir.register_lowering(transpose_p, _lower, cacheable=False)
batching.primitive_batchers[transpose_p] = _batch
ad.deflinear2(transpose_p, _inverse)
