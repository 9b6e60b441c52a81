"""Matrix products and their gradients."""

from ..runtime.arguments import Product, XGradient, YGradient
from ..runtime.plan import Plan, kernel
from ..runtime.products import matrices
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import fused, primitive


@kernel
def forward(plan: Plan, call: Product) -> None:
    x, y, out = matrices(plan, call)
    product(plan, x, y, out, call.post_ops)


@kernel
def backward_x(plan: Plan, call: XGradient) -> None:
    x_grad, y, out_grad = matrices(plan, call)
    product(plan, out_grad, y.swapaxes(-1, -2), x_grad, PostOps())


@kernel
def backward_y(plan: Plan, call: YGradient) -> None:
    x, y_grad, out_grad = matrices(plan, call)
    product(plan, x.swapaxes(-1, -2), out_grad, y_grad, PostOps())


def product(
    plan: Plan,
    x: Tensor,
    y: Tensor,
    out: Tensor,
    post_ops: PostOps,
    attributes: primitive.Attributes | None = None,
) -> None:
    """Appends `out = post_ops(x @ y)`, for tensors of one rank."""
    residual = post_ops.residual and post_ops.residual.reshape(out.shape)
    batch = tuple(map(max, x.shape[:-2], y.shape[:-2]))
    plan.require(batch == out.shape[:-2], "the gradient sums over a broadcast axis")
    if out.strides[-1] != 1 and not any(post_ops):  # oneDNN writes rows
        x, y, out = (each.swapaxes(-1, -2) for each in (y, x, out))
    fused.add(
        plan, "matmul", post_ops._replace(residual=residual), attributes, src=x, weights=y, dst=out
    )
