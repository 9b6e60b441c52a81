"""A product with one matrix, and its gradients, as the convolution of a window of one pixel.

The arguments are those of `onednn.linear`.
"""

from ..onednn.linear import as_convolution, matrices
from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import direct

#: Up to here the pipeline's lower cost per call counts for more.
_MOST_WEIGHTS = 1 << 18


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
    x, y, out = _matrices(plan, x, y, out, transpose_x, transpose_y)
    direct.forward(plan, **as_convolution(x, y, out, post_ops), exact=True)


@kernel
def backward_x(
    plan: Plan, *, x_grad: Tensor, y: Tensor, out_grad: Tensor, transpose_x: bool, transpose_y: bool
) -> None:
    """`x_grad = out_grad @ y.T`."""
    x_grad, y, out_grad = _matrices(plan, x_grad, y, out_grad, transpose_x, transpose_y)
    direct.forward(
        plan, **as_convolution(out_grad, y.swapaxes(0, 1), x_grad, PostOps()), exact=True
    )


@kernel
def backward_y(
    plan: Plan, *, x: Tensor, y_grad: Tensor, out_grad: Tensor, transpose_x: bool, transpose_y: bool
) -> None:
    """`y_grad = x.T @ out_grad`."""
    x, y_grad, out_grad = _matrices(plan, x, y_grad, out_grad, transpose_x, transpose_y)
    conv = as_convolution(x, y_grad, out_grad, PostOps())
    tensors = {"src": conv["src"], "diff_weights": conv["weights"], "diff_dst": conv["dst"]}
    direct.backward_weights(plan, **tensors, window=conv["window"], groups=1, exact=True)


def _matrices(
    plan: Plan, x: Tensor, y: Tensor, out: Tensor, transpose_x: bool, transpose_y: bool
) -> tuple[Tensor, Tensor, Tensor]:
    x, y, out = matrices(plan, x, y, out, transpose_x, transpose_y)
    plan.require(y.ndim == 2, "y has batch axes")
    plan.prefer(y.size <= _MOST_WEIGHTS, "oneDNN packs large matrices faster")
    return x, y, out
