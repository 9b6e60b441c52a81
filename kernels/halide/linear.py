"""A product with one matrix, and its gradients, as the convolution of a window of one pixel.

The arguments are those of `onednn.linear`.
"""

from typing import Any

from ..onednn.linear import matrices
from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps, Window
from ..runtime.tensor import Tensor
from . import direct

#: Up to here the pipeline's lower cost per call counts for more.
_MOST_WEIGHTS = 1 << 18
_PIXEL: dict[str, Any] = {
    "window": Window((1,), (1,), (1,), (0,), (0,)),
    "groups": 1,
    "exact": True,
}


@kernel
def forward(
    plan: Plan,
    *,
    x: Tensor,
    y: Tensor,
    out: Tensor,
    transpose_x: bool,
    transpose_y: bool,
    post_ops: PostOps,
) -> None:
    """`out = post_ops(x @ y)`."""
    src, weights, dst = _images(plan, x, y, out, transpose_x, transpose_y)
    residual = post_ops.residual and _image(post_ops.residual.reshape((-1, dst.shape[1])))
    post_ops = post_ops._replace(residual=residual)
    direct.forward(plan, src=src, weights=weights, dst=dst, post_ops=post_ops, **_PIXEL)


@kernel
def backward_x(
    plan: Plan, *, x_grad: Tensor, y: Tensor, out_grad: Tensor, transpose_x: bool, transpose_y: bool
) -> None:
    """`x_grad = out_grad @ y.T`."""
    dst, weights, src = _images(plan, x_grad, y, out_grad, transpose_x, transpose_y)
    weights = weights.swapaxes(0, 1)
    direct.forward(plan, src=src, weights=weights, dst=dst, post_ops=PostOps(), **_PIXEL)


@kernel
def backward_y(
    plan: Plan, *, x: Tensor, y_grad: Tensor, out_grad: Tensor, transpose_x: bool, transpose_y: bool
) -> None:
    """`y_grad = x.T @ out_grad`."""
    src, weights, diff = _images(plan, x, y_grad, out_grad, transpose_x, transpose_y)
    direct.backward_weights(plan, src=src, diff_weights=weights, diff_dst=diff, **_PIXEL)


def _images(
    plan: Plan, x: Tensor, y: Tensor, out: Tensor, transpose_x: bool, transpose_y: bool
) -> tuple[Tensor, Tensor, Tensor]:
    x, y, out = matrices(plan, x, y, out, transpose_x, transpose_y)
    plan.require(y.ndim == 2, "y has batch axes")
    plan.prefer(y.size <= _MOST_WEIGHTS, "oneDNN packs large matrices faster")
    return _image(x), y.swapaxes(0, 1)[..., None], _image(out)


def _image(rows: Tensor) -> Tensor:
    return rows[None].channels_first()
