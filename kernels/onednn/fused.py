"""oneDNN primitives with post-ops, where NaN and infinity come out as they do in JAX."""

from typing import Any

from ..halide import convert, epilogue
from ..runtime import native
from ..runtime.plan import Plan, kernel
from ..runtime.records import Activation, PostOps
from ..runtime.tensor import Tensor
from . import api, primitive

#: The algorithms that treat NaN and infinity as JAX does. Most others clamp their argument first.
_KEEP_NAN = {
    "abs", "elu", "gelu_tanh", "hardswish", "linear", "mish", "round", "sqrt",
    "square", "swish", "tanh",
}  # fmt: skip
#: The algorithms that take XLA longer than a kernel and a pass over memory together.
_SLOW_IN_XLA = ("elu", "gelu_erf", "mish")


def faithful(activation: Activation) -> Activation | None:
    """A spelling of `activation` for which oneDNN keeps NaN, if there is one."""
    if activation.algorithm == "relu":
        return activation if activation.alpha else Activation("elu", 0.0)
    return activation if activation.algorithm in _KEEP_NAN else None


@kernel
def activate(plan: Plan, *, src: Tensor, dst: Tensor, activation: Activation) -> None:
    """`dst = activation(src)`, as a pass of its own."""
    is_costly = activation.algorithm in _SLOW_IN_XLA and src.size >= 4096
    plan.prefer(src == dst or is_costly, "XLA fuses a lone elementwise op into its neighbours")
    if spelling := faithful(activation):
        name, alpha, beta = spelling
        values = {"alg_kind": f"eltwise_{name}", "alpha": alpha, "beta": beta}
        primitive.add(plan, "eltwise_forward", src=src, dst=dst, **values)
    else:
        src, dst = src.in_memory_order(), dst.in_memory_order()
        epilogue.finish(plan, src, dst, PostOps(activation=activation))


def add(
    plan: Plan,
    name: str,
    post_ops: PostOps,
    /,
    attributes: primitive.Attributes | None = None,
    **values: Any,
) -> None:
    """Appends a primitive whose `dst` gets `post_ops`. See `primitive.add` for the values.

    Sums of integers are finite, so any activation may follow them in the same pass.
    """
    attributes = attributes or primitive.Attributes()
    if not any(post_ops):
        return primitive.add(plan, name, attributes, **values)
    dst, integral = values["dst"], values.get("src") and "int" in values["src"].dtype
    chain = api.create("post_ops", "dnnl_post_ops_create")
    roles = api.tables()["roles"]

    def binary(algorithm: str, tensor: Tensor) -> None:
        index = native.load().lib.dnnl_post_ops_len(chain)
        role = roles["attr_multiple_post_op_base"] * (index + 1) | roles["src_1"]
        kind = api.constant(f"binary_{algorithm}")
        api.invoke("dnnl_post_ops_append_binary", chain, kind, api.describe(tensor))
        attributes.tensors[role] = tensor
        attributes.settings.append(algorithm)

    def per_channel(tensor: Tensor) -> Tensor:
        channels = dst.ndim - 1 if name == "matmul" else 1
        return tensor.reshape([-1 if axis == channels else 1 for axis in range(dst.ndim)])

    scale, bias, residual, activation = post_ops
    if scale:
        binary("mul", per_channel(scale))
    if bias and not scale and "bias_desc" in api.tables()["primitives"][name]["parameters"]:
        values["bias"] = per_channel(bias) if name == "matmul" else bias
    elif bias:
        binary("add", per_channel(bias))
    if residual:
        binary("add", residual)
    if spelling := activation and (activation if integral else faithful(activation)):
        kind = api.constant(f"eltwise_{spelling.algorithm}")
        api.invoke("dnnl_post_ops_append_eltwise", chain, kind, spelling.alpha, spelling.beta)
        attributes.settings.append(spelling)
    api.invoke("dnnl_primitive_attr_set_post_ops", attributes.handle, chain)
    if spelling or not activation:
        return primitive.add(plan, name, attributes, **values)
    wide = dst if dst.dtype == "float32" else plan.scratch_like(dst, "float32")
    primitive.add(plan, name, attributes, **values | {"dst": wide})
    activate(plan, src=wide, dst=wide, activation=activation)
    if wide is not dst:
        convert.cast(plan, wide, dst)
