"""cuDNN's fused attention, through `jax.nn.dot_product_attention`, with its layout of tensors."""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import AbstractMesh, PartitionSpec

from ..runtime.call import Operand
from ..runtime.plan import kernel
from ..runtime.tensor import Decline
from .plan import Plan


@kernel
def forward(
    plan: Plan,
    *,
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Operand | None,
    out: Operand,
    scale: float | None,
    is_causal: bool,
) -> None:
    """`out = softmax(scale * query @ key.T) @ value`."""
    attend = _attention(plan, query, key, mask, scale, is_causal)
    plan.write(out, _launch(plan, attend, query, key, value))


@kernel
def backward(
    plan: Plan,
    *,
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Operand | None,
    out_grad: Operand,
    query_grad: Operand | None,
    key_grad: Operand | None,
    value_grad: Operand | None,
    scale: float | None,
    is_causal: bool,
) -> None:
    """The gradients of `forward`, which runs again for the softmax's statistics."""
    attend = _attention(plan, query, key, mask, scale, is_causal)

    def pull_back(change: jax.Array, *inputs: jax.Array) -> Any:
        return jax.vjp(attend, *inputs)[1](change)

    gradients = _launch(plan, pull_back, out_grad, query, key, value)
    for tensor, gradient in zip((query_grad, key_grad, value_grad), gradients, strict=True):
        if tensor:
            plan.write(tensor, gradient)


def _attention(
    plan: Plan,
    query: Operand,
    key: Operand,
    mask: Operand | None,
    scale: float | None,
    is_causal: bool,
) -> Callable[..., jax.Array]:
    """Attention as a function of the query, key and value, if cuDNN gives the op's meaning."""
    plan.require(query.dtype in ("bfloat16", "float16"), f"no {query.dtype} version")
    plan.require(query.ndim == 4, "needs a batch axis")
    plan.require(not mask, "cuDNN adds a mask to the scores, which differs where it hides a row")
    square = query.shape[1] == key.shape[1]
    plan.require(square or not is_causal, "is_causal needs as many keys as queries")
    plan.require(plan.card.capability or plan.card.interpret, "needs a card, to ask cuDNN")
    plan.require_capability(8)
    return lambda *inputs: jax.nn.dot_product_attention(
        *inputs,
        scale=scale,
        is_causal=is_causal,
        implementation="xla" if plan.card.interpret else "cudnn",
    )


def _launch(plan: Plan, function: Callable[..., Any], *tensors: Operand) -> Any:
    inputs = [plan.read(each) for each in tensors]
    varies = jax.typeof(inputs[0]).manual_axis_type.varying
    plan.require(not varies, "JAX's cuDNN call needs check_vma=False inside shard_map")
    if (mesh := jax.sharding.get_abstract_mesh()).empty:
        mesh = AbstractMesh((1,), ("card",))
    if not mesh.are_all_axes_manual:
        # Outside a manual mesh, JAX's call needs the devices, which a lowering rule lacks.
        whole = PartitionSpec()
        function = jax.shard_map(
            function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False
        )
    plan.steps.append("cudnn")
    try:
        return function(*inputs)
    except (NotImplementedError, RuntimeError, ValueError) as refusal:
        raise Decline(f"cuDNN refuses: {refusal}") from refusal
