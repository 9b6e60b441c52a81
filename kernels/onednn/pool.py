"""Average pooling and its gradient."""

import math
from typing import Any

from ..runtime.arguments import Pooling, PoolingGradient
from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import primitive


@kernel
def forward(plan: Plan, pool: Pooling) -> None:
    geometry = _geometry(plan, pool, pool.src, pool.dst)
    primitive.add(plan, "pooling_forward", src=pool.src, dst=pool.dst, **geometry)


@kernel
def backward(plan: Plan, pool: PoolingGradient) -> None:
    geometry = _geometry(plan, pool, pool.diff_src, pool.diff_dst)
    primitive.add(
        plan, "pooling_backward", diff_src=pool.diff_src, diff_dst=pool.diff_dst, **geometry
    )


def _geometry(
    plan: Plan, pool: Pooling | PoolingGradient, src: Tensor, dst: Tensor
) -> dict[str, Any]:
    window, exclusive = pool.window, pool.exclusive
    plan.require(pool.pooling_type == "avg", "oneDNN's max-pool loses NaN and minus infinity")
    primitive.require_short_sums(plan, math.prod(window.size), dst)
    high = window.overhang(src.shape[2:], dst.shape[2:])
    overhangs = any(read > given for read, given in zip(high, window.high, strict=True))
    plan.require(exclusive or not overhangs, "oneDNN would count what ceil_mode adds")
    return {
        "alg_kind": f"pooling_avg_{'exclude' if exclusive else 'include'}_padding",
        "strides": window.strides,
        "kernel": window.size,
        "dilation": [dilation - 1 for dilation in window.dilations],
        "padding_l": window.low,
        "padding_r": high,
    }
