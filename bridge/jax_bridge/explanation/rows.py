"""Finds the ops in a rewritten program, and the heavy work that stayed with XLA."""

import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
from jax.extend import core, source_info_util

from .. import dispatch, gpu_dispatch, planar
from ..call import Call
from ..rewrite import flatten, nested, passes
from ..rewrite.graph import TRANSPARENT, Node, Value
from . import costs
from .table import Row

_LEFT_OVER = (*costs.PRODUCTS, "reduce_window", "reduce_window_min", *passes.POOLS)
#: The patterns whose matchers leave their note on one of their steps.
_PATTERNS = {"reduce_sum": "norm", "exp": "softmax"}
_LIBRARIES = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))
_PACKAGE = Path(__file__).parents[1]


def of(jaxpr: Any, profile: bool, repeats: int = 1) -> Iterator[Row]:
    """The rows of a program that runs `repeats` times, and of those inside it."""
    constants = [None] * len(jaxpr.constvars)
    # Rewriting again changes nothing, but has each matcher say why it passes a node over.
    notes = {id(node.equation): node.note for node in passes.fuse(jaxpr, constants, ())[0].nodes}
    for node in flatten.read(jaxpr, constants).schedule():
        note = notes.get(id(node.equation))
        if node.name == "jax_bridge" or node.name in _LEFT_OVER or note:
            row = Row(
                op=_PATTERNS.get(node.name, node.name),
                source=_source(node),
                shape=node.outputs[0].shape,
                kernels=(),
                fused=(),
                conversions=(),
                reason=note or "no kernel computes this window function",
                flops=repeats * costs.flops(node),
                seconds=costs.seconds(node) if profile else None,
            )
            yield _as_op(row, node) if node.name == "jax_bridge" else row
        elif node.name in nested.NESTING:
            times = repeats * (node.params["length"] if node.name == "scan" else 1)
            for inner in core.jaxprs_in_params(node.params):
                yield from of(inner, profile, times)


def _as_op(row: Row, node: Node) -> Row:
    call: Call = node.params["call"]
    types = [jax.core.ShapedArray(each.shape, each.dtype) for each in node.inputs]
    decision, conversions = _decide(call, types), tuple(_conversions(call, node))
    tensors = zip((*call.operands, *call.wanted), (*node.inputs, *node.outputs), strict=True)
    images = tuple(name for name, each in tensors if call.is_image(name, each.shape))
    is_alone = jax.default_backend() == "cpu" and images and conversions == images
    if is_alone and (unconverted := planar.decide(call, types)):
        decision, conversions = unconverted, ()
    kernels = tuple(launch.kernel for launch in decision.launches)
    fused = [str(call.activation) if name == "fuse_activation" else name for name in call.post_ops]
    reasons = "; ".join(dict.fromkeys(decision.reasons))
    reason = "" if kernels else reasons
    if decision.unfused:
        reason = f"XLA applies {fused.pop()}: {reasons}"
    return replace(
        row,
        op=call.op.spec.name,
        kernels=kernels,
        fused=tuple(fused),
        conversions=conversions,
        reason=reason,
    )


def _decide(call: Call, types: Sequence[Any]) -> dispatch.Decision:
    platform = jax.default_backend()
    if platform == "cpu":
        return dispatch.decide(call, types)
    if platform == "gpu":
        return gpu_dispatch.decide(call, types)
    return dispatch.Decision(reasons=(f"there are no {platform} kernels",))


def _conversions(call: Call, node: Node) -> Iterator[str]:
    laid_out = (*call.op.spec.data_format_tensors, *call.op.spec.layout_outputs)
    for name, value in zip(call.operands, node.inputs, strict=True):
        if name in laid_out and value.through(*TRANSPARENT).made_by("transpose"):
            yield name
    for name, value in zip(call.wanted, node.outputs, strict=True):
        if name in laid_out and _gets_converted(value):
            yield name


def _gets_converted(value: Value) -> bool:
    """Whether a result is transposed before any other op reads it."""
    seen, pending = {value}, [value]
    while pending:
        for user in pending.pop().users:
            if user.name == "transpose" and not any(
                u.name == "jax_bridge" for u in user.outputs[0].users
            ):
                return True
            if user.name != "jax_bridge":
                fresh = [
                    each for each in user.outputs if each not in seen and each.size == value.size
                ]
                seen.update(fresh)
                pending += fresh
    return False


def _source(node: Node) -> str:
    """The innermost line of the user's code, or failing that of a library's."""
    info = node.origin.source_info
    frames = info.traceback.frames if info.traceback else []
    for frame in frames:
        path = Path(frame.file_name)
        if path.is_relative_to(_PACKAGE / "rewrite") and frame.function_name.endswith("call"):
            break
        is_ours = path.is_relative_to(_PACKAGE) and not path.is_relative_to(_PACKAGE / "demo")
        if not is_ours and not frame.file_name.startswith((*_LIBRARIES, "<ops")):
            return f"{path.name}:{frame.line_num}"
    return Path(source_info_util.summarize(info).partition(" ")[0]).name
