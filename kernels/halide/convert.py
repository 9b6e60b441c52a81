"""Conversions between float32 and the narrow types."""

import math
from dataclasses import replace

from ..runtime.plan import Plan
from ..runtime.tensor import Tensor
from . import pipeline, tasks

#: The types whose every value is also a float32.
NARROW = ("bfloat16", "float16", "int8", "uint8")


def cast(plan: Plan, src: Tensor, dst: Tensor) -> None:
    """Appends `dst = src`, for one float32 and one narrow tensor that lie alike in memory.

    Narrowing rounds to nearest even, and integers saturate.
    """
    _flat(plan, f"to_{dst.dtype}" if src.dtype == "float32" else f"from_{src.dtype}", src, dst)


def spread(plan: Plan, src: Tensor, dtype: str) -> Tensor:
    """Row-major bytes with a zero after each, so that the last axis is twice as long.

    Spreading int8 as uint8 adds 128 to each value.
    """
    pairs = plan.scratch(src.shape, "uint16")
    name = "spread" if dtype == src.dtype else "spread_unsigned"
    _flat(plan, name, replace(src, dtype="uint8"), pairs)
    return replace(Tensor.dense((*src.shape[:-1], 2 * src.shape[-1]), dtype), buffer=pairs.buffer)


def unsigned(plan: Plan, src: Tensor) -> Tensor:
    """An int8 tensor plus 128, as uint8."""
    _flat(plan, "unsigned", replace(src, dtype="uint8"), dst := plan.scratch_like(src, "uint8"))
    return dst


def _flat(plan: Plan, name: str, src: Tensor, dst: Tensor) -> None:
    src, dst = (
        replace(each, dtype="uint16" if each.itemsize == 2 else each.dtype)
        .in_memory_order()
        .reshape((-1,))
        for each in (src, dst)
    )
    # Tasks of whole cache lines share none, and end on whole vectors.
    size = 64 * math.ceil(dst.size / (64 * tasks.count(plan, dst.size // 2)))
    pipeline.add(plan, f"convert.{name}", src=src, dst=dst, elements_per_task=size)
