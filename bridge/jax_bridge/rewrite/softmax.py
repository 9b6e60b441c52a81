"""`exp(x - max(x)) / sum(...)` and its logarithm."""

import math
from collections.abc import Sequence
from typing import Any

from ..op import BUILTIN
from .fusion import Fusion
from .graph import TRANSPARENT, Node, Value
from .walks import is_private, steps


def match(node: Node) -> Fusion | None:
    """The softmax that this `exp` is part of, if nothing else reads its intermediates."""
    (powers,), shift = node.outputs, node.inputs[0].made_by("sub")
    if not shift:
        return None
    x, peak = shift.inputs[0], shift.inputs[1].through(*TRANSPARENT, "stop_gradient")
    if (floor := peak.made_by("max")) and floor.inputs[0].uniform() == -math.inf:
        peak = floor.inputs[1]
    maximum, root = peak.made_by("reduce_max"), x.through("reshape")
    if not maximum or maximum.inputs[0].through("reshape") is not root:
        return None
    kept = shift.inputs[1].shape
    axes = tuple(axis for axis, size in enumerate(kept) if size != x.shape[axis])
    if len(axes) != 1 or _cut(maximum.inputs[0], maximum.params["axes"]) != _cut(x, axes):
        return None

    def is_total(value: Value) -> bool:
        total = _unconverted(value).through(*TRANSPARENT).made_by("reduce_sum")
        is_same = total and _unconverted(total.inputs[0]) is powers and total.params["axes"] == axes
        return bool(is_same and value.shape == kept)

    def is_log_total(value: Value) -> bool:
        log = value.made_by("log")
        return bool(log and is_total(log.inputs[0]))

    for name, first, last, fits in (
        ("softmax", powers, "div", is_total),
        ("log_softmax", shift.outputs[0], "sub", is_log_total),
    ):
        for user in first.users:
            if user.name == last and user.inputs[0] is first and fits(user.inputs[1]):
                (result,) = user.outputs
                if is_private([], steps(result, [root, x]), [result]):
                    return Fusion(
                        BUILTIN[name], {"x": x}, {"axis": int(axes[0])}, node.origin, result
                    )
    return None


def _unconverted(value: Value) -> Value:
    """`value` before a conversion to or from float32, in which JAX sums 16-bit floats."""
    node = value.made_by("convert_element_type")
    dtypes = {value.dtype.name, node.inputs[0].dtype.name} if node else set()
    is_for_sum = dtypes in ({"float32", "bfloat16"}, {"float32", "float16"})
    return node.inputs[0] if node and is_for_sum else value


def _cut(value: Value, axes: Sequence[int]) -> tuple[Any, ...]:
    """Where a reduction cuts the row-major order, which no reshape changes."""
    return tuple((math.prod(value.shape[:axis]), value.shape[axis]) for axis in axes)
