"""Matrix products and their gradients."""

import math

from ..runtime.arguments import Convolution, Product, XGradient, YGradient
from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps, Window
from ..runtime.tensor import Tensor
from . import fused, primitive

#: A custom call costs about half a microsecond, which XLA spends on a product of this size.
_FEWEST_PRODUCTS = 1 << 15
#: Up to this many rows XLA reads weights where they lie, unless they are too few to matter.
_FEW_ROWS, _CACHED_WEIGHTS = 16, 1 << 16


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


def matrices(plan: Plan, call: Product) -> tuple[Tensor, Tensor, Tensor]:
    """Views of one rank for which `out = x @ y`. Doubts a product that XLA does faster."""
    x, y, out = _views(plan, call)
    if x.dtype in ("float32", "bfloat16", "float16"):
        plan.prefer(
            out.size * x.shape[-1] >= _FEWEST_PRODUCTS, "so small a product is faster inline"
        )
    if x.dtype == "float32" and not plan.widened and not y.is_constant:
        plan.prefer(
            out.shape[-2] > _FEW_ROWS or math.prod(y.shape[-2:]) < _CACHED_WEIGHTS,
            "so few rows do not repay packing weights that may change",
        )
    return x, y, out


def as_convolution(x: Tensor, y: Tensor, out: Tensor, post_ops: PostOps) -> Convolution:
    """The convolution for `out = post_ops(x @ y)` on matrices: each row is a pixel."""

    def image(rows: Tensor) -> Tensor:
        return rows[None].channels_first()

    residual = post_ops.residual and image(post_ops.residual.reshape(out.shape))
    weights, window = y.swapaxes(0, 1)[..., None], Window((1,), (1,), (1,), (0,), (0,))
    post_ops = post_ops._replace(residual=residual)
    return Convolution(image(x), weights, image(out), window, 1, exact=True, post_ops=post_ops)


def _views(plan: Plan, call: Product) -> tuple[Tensor, Tensor, Tensor]:
    x, y, out = call.x, call.y, call.out
    plan.require(y.ndim > 1, "y is a vector")
    x = x.swapaxes(-1, -2) if call.transpose_x and x.ndim > 1 else x
    y = y.swapaxes(-1, -2) if call.transpose_y else y
    if y.ndim == 2 and (x.ndim == 1 or not call.transpose_x):
        return x.reshape((-1, x.shape[-1])), y, out.reshape((-1, out.shape[-1]))
    plan.require(x.ndim > 1, "x is a vector and y has batch axes")
    return x[(None,) * (out.ndim - x.ndim)], y[(None,) * (out.ndim - y.ndim)], out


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
