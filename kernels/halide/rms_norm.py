"""RMS norm over the last `width` values, and its gradients."""

from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import rows, sums
from .epilogue import filled


@kernel
def forward(
    plan: Plan,
    *,
    src: Tensor,
    dst: Tensor,
    scale: Tensor | None,
    inverse: Tensor,
    width: int,
    epsilon: float,
) -> None:
    """`dst = src * inverse * scale`. Writes `inverse` too, which has one value for each row."""
    plan.require(width <= 2**18, "a float32 sum of so many squares would round too much")
    plan.prefer(width >= 128, "XLA runs its vectors across rows this short")
    vectors = _vectors(plan, scale, inverse, width)
    rows.add(plan, "rms_norm", width, {**vectors, "epsilon": epsilon}, src=src, dst=dst)


@kernel
def backward(
    plan: Plan,
    *,
    src: Tensor,
    diff_dst: Tensor,
    scale: Tensor | None,
    inverse: Tensor,
    width: int,
    diff_src: Tensor | None,
    diff_scale: Tensor | None,
) -> None:
    """The gradients of `forward`."""
    plan.require_float32(src, diff_dst, diff_scale)
    vectors = _vectors(plan, scale, inverse, width)
    src, diff = src.reshape((-1, width)), diff_dst.reshape((-1, width))
    if diff_src:
        rows.add(plan, "rms_norm_gradient", width, vectors, src=src, diff=diff, dst=diff_src)
    if diff_scale:
        values = {"src": src, "diff": diff, "inverse": vectors["inverse"]}
        parts = sums.partial(plan, "rows.rms_norm_sums", (1, *src.shape), **values)
        sums.total(plan, parts, 1, diff_scale.reshape((-1,)))


def _vectors(plan: Plan, scale: Tensor | None, inverse: Tensor, width: int) -> dict[str, Tensor]:
    plan.require_float32(scale, inverse)
    return {
        "scale": scale.reshape((-1,)) if scale else filled(plan, 1, (width,)),
        "inverse": inverse.reshape((-1,)),
    }
