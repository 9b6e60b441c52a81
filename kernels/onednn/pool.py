"""Average pooling, with the arguments of `kernels/halide/pool.py`."""

import math
from typing import Any

from ..runtime.plan import Plan, kernel
from ..runtime.records import Window
from ..runtime.tensor import Tensor
from . import primitive


@kernel
def forward(
    plan: Plan, *, src: Tensor, dst: Tensor, window: Window, pooling_type: str, exclusive: bool
) -> None:
    geometry = _geometry(plan, src, dst, window, pooling_type, exclusive)
    primitive.add(plan, "pooling_forward", src=src, dst=dst, **geometry)


@kernel
def backward(
    plan: Plan,
    *,
    src: Tensor | None,
    dst: Tensor | None,
    diff_dst: Tensor,
    diff_src: Tensor,
    window: Window,
    pooling_type: str,
    exclusive: bool,
) -> None:
    geometry = _geometry(plan, diff_src, diff_dst, window, pooling_type, exclusive)
    primitive.add(plan, "pooling_backward", diff_src=diff_src, diff_dst=diff_dst, **geometry)


def _geometry(
    plan: Plan, src: Tensor, dst: Tensor, window: Window, pooling_type: str, exclusive: bool
) -> dict[str, Any]:
    plan.require(pooling_type == "avg", "oneDNN's max-pool loses NaN and minus infinity")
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
