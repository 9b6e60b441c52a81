"""The part of `norm` for (rows, C) with one group, where vectors run along the sums."""

from dataclasses import replace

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
    if not epilogue.piecewise_linear(post_ops.activation):  # its pass would round a second time
        plan.require_float32(dst)
    unrounded = replace(dst, dtype="float32")
    with epilogue.fused(plan, post_ops, unrounded, Tensor.channels_last) as finish:
        pipeline.add(
            plan,
            f"layer_norm.forward_{src.dtype}",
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
    src: Tensor,
    **saved: Tensor | float,
) -> None:
    """`saved` holds `diff_dst`, `mean`, `variance` and `epsilon`."""
    saved["src"], kind = src, src.dtype
    if diff_scale or diff_bias:
        parts = sums.partial(plan, f"layer_norm.gradient_sums_{kind}", (1, *src.shape), **saved)
        sums.total(plan, parts, 0, diff_bias)
        sums.total(plan, parts, 1, diff_scale)
    if diff_src:
        values = {**saved, **tasks.sizes(plan, src.size, samples=src.shape[0])}
        pipeline.add(plan, f"layer_norm.gradient_{kind}", scale=scale, diff_src=diff_src, **values)
