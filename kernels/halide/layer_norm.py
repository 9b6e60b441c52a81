"""The part of `norm` for (rows, C) with one group, where vectors run along the sums."""

from ..runtime.plan import Plan
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import epilogue, pipeline, sums, tasks


def serves(plan: Plan, src: Tensor, groups: int | None) -> bool:
    """Whether a norm is over rows that fill a vector."""
    return src.ndim == 2 and groups == 1 and src.shape[1] >= plan.target.lanes


def forward(
    plan: Plan,
    src: Tensor,
    dst: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
    post_ops: PostOps,
) -> None:
    """Writes `dst` and the statistics, which have one value for each row."""
    with epilogue.fused(plan, post_ops, dst, Tensor.channels_last) as finish:
        pipeline.add(
            plan,
            "layer_norm.forward",
            src=src,
            dst=dst,
            mean=mean,
            variance=variance,
            epsilon=epsilon,
            **tasks.sizes(plan, src.size, samples=src.shape[0]),
            **finish,
        )


def backward(
    plan: Plan,
    scale: Tensor,
    diff_src: Tensor | None,
    diff_scale: Tensor | None,
    diff_bias: Tensor | None,
    shape: tuple[int, ...],
    **saved: Tensor | float,
) -> None:
    """`saved` holds `src`, `diff_dst`, `mean`, `variance` and `epsilon`."""
    if diff_scale or diff_bias:
        parts = sums.partial(plan, "layer_norm.gradient_sums", (1, *shape), **saved)
        sums.total(plan, parts, 0, diff_bias)
        sums.total(plan, parts, 1, diff_scale)
    if diff_src:
        sizes = tasks.sizes(plan, diff_src.size, samples=shape[0])
        pipeline.add(plan, "layer_norm.gradient", scale=scale, diff_src=diff_src, **saved, **sizes)
