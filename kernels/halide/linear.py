"""A product with one matrix, and its gradients, as the convolution of a window of one pixel."""

from ..runtime.arguments import Product, WeightsGradient, XGradient, YGradient
from ..runtime.plan import Plan, kernel
from ..runtime.products import as_convolution, matrices
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import direct

#: With more weights than this, oneDNN is faster on their gradient, and on rows that fill no band.
_MOST_WEIGHTS, _FEW_ROWS = 1 << 18, 16


@kernel
def forward(plan: Plan, call: Product) -> None:
    x, y, out = _matrices(plan, call)
    direct.forward(plan, as_convolution(x, y, out, call.post_ops))


@kernel
def backward_x(plan: Plan, call: XGradient) -> None:
    x_grad, y, out_grad = _matrices(plan, call)
    direct.forward(plan, as_convolution(out_grad, y.swapaxes(0, 1), x_grad, PostOps()))


@kernel
def backward_y(plan: Plan, call: YGradient) -> None:
    x, y_grad, out_grad = _matrices(plan, call)
    conv = as_convolution(x, y_grad, out_grad, PostOps())
    direct.backward_weights(plan, WeightsGradient(**vars(conv)))


def _matrices(plan: Plan, call: Product) -> tuple[Tensor, Tensor, Tensor]:
    x, y, out = matrices(plan, call)
    plan.require(y.ndim == 2, "y has batch axes")
    has_rows = x.shape[0] > _FEW_ROWS and not isinstance(call, YGradient)
    plan.prefer(has_rows or y.size <= _MOST_WEIGHTS, "oneDNN is faster on so large a matrix")
    return x, y, out
