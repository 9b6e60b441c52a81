"""A `Product` as matrices or as a convolution, and the products that are left to XLA."""

from .arguments import Convolution, Product
from .plan import Plan
from .records import PostOps, Window
from .tensor import Tensor

#: XLA does this many multiplications in the time that a custom call's fixed costs take.
_FEWEST_PRODUCTS = {"float32": 1 << 18, "bfloat16": 1 << 15, "float16": 1 << 15}
#: Up to this many rows, XLA reads weights where they lie.
_FEW_ROWS = 16


def matrices(plan: Plan, call: Product) -> tuple[Tensor, Tensor, Tensor]:
    """Views of one rank for which `out = x @ y`. Doubts a product that XLA does faster."""
    x, y, out = _views(plan, call)
    fewest = _FEWEST_PRODUCTS.get("float16" if plan.widened else x.dtype, 0)
    plan.prefer(out.size * x.shape[-1] >= fewest, "so small a product is faster inline")
    if x.dtype == "float32" and not plan.widened and not y.is_constant:
        plan.prefer(
            out.shape[-2] > _FEW_ROWS, "so few rows do not repay packing weights that may change"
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
