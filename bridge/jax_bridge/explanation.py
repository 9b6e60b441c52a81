"""`explain`: what runs on which kernel, and why the rest does not."""

from __future__ import annotations

import math
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core, source_info_util

from . import dispatch
from .call import Call, reference
from .kernels.runtime import cache
from .primitive import bind
from .rewrite import accelerate, flatten, nested, passes
from .rewrite.arguments import Skeleton
from .rewrite.graph import Node, Value

_PRODUCTS = ("conv_general_dilated", "dot_general")
_LEFT_OVER = (*_PRODUCTS, "reduce_window", "reduce_window_min", *passes.POOLS)
#: The patterns whose matchers leave their note on one of their steps.
_PATTERNS = {"reduce_sum": "norm", "exp": "softmax"}
_LIBRARIES = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))
_PACKAGE = Path(__file__).parent
_PROFILED = "profiled"  # the name of random data that stands in for frozen weights


@dataclass(frozen=True)
class Row:
    """One op, or one heavy piece of work that stayed with XLA."""

    op: str
    source: str
    shape: tuple[Any, ...]
    #: The kernels that run it; empty if XLA does.
    kernels: tuple[str, ...]
    fused: tuple[str, ...]
    #: The tensors that XLA transposes for it.
    conversions: tuple[str, ...]
    #: Why XLA does it, or part of it.
    reason: str
    #: Multiplications and additions of a direct convolution or product, times any scan's length.
    flops: int
    #: The time of one run alone, if it was measured.
    seconds: float | None = None


@dataclass(frozen=True)
class Explanation:
    """What `explain` found. It prints as a table."""

    rows: tuple[Row, ...]

    @property
    def kernel_share(self) -> float:
        """The share of convolution and product FLOPs that run on kernels."""
        total = sum(row.flops for row in self.rows)
        return sum(row.flops for row in self.rows if row.kernels) / total if total else 0.0

    def __repr__(self) -> str:
        if not self.rows:
            return "No convolution, norm, pool or product: XLA runs all of this function."
        notes = list(dict.fromkeys(row.reason for row in self.rows if row.reason))
        table = [["op", "result", "kernel", "fused", "converts", "MFLOP", "ms", "source"]]
        for row in self.rows:
            kernels = " + ".join(row.kernels) or "xla"
            table.append([
                row.op,
                "x".join(map(str, row.shape)),
                f"{kernels} [{notes.index(row.reason) + 1}]" if row.reason else kernels,
                ", ".join(row.fused),
                ", ".join(row.conversions),
                f"{row.flops / 1e6:.1f}" if row.flops else "",
                "" if row.seconds is None else f"{row.seconds * 1e3:.3f}",
                row.source,
            ])  # fmt: skip
        columns = [column for column in zip(*table, strict=True) if any(column[1:])]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
        lines += ["", *(f"[{number}] {note}" for number, note in enumerate(notes, 1))]
        conversions = sum(len(row.conversions) for row in self.rows)
        lines.append(
            f"{self.kernel_share:.1%} of FLOPs on kernels; {conversions} layout conversions"
        )
        return "\n".join(lines)


def explain(
    fn: Callable[..., Any], *args: Any, profile: bool = False, **kwargs: Any
) -> Explanation:
    """How `accelerate(fn)` runs on these arguments. `fn` may be accelerated or frozen already.

    With `profile`, each op is also timed alone, on random data of its shapes.

    >>> print(explain(model, weights, images))
    """
    skeleton, arrays = Skeleton.of(jax.tree.map(_placeholder, (args, kwargs)))

    def flat(*tracers: Any) -> Any:
        positional, named = skeleton.build(tracers)
        return Skeleton.of(accelerate(fn)(*positional, **named))[1]

    traced = jax.make_jaxpr(flat)(*arrays)
    return Explanation(tuple(_rows(traced.jaxpr, 1, profile)))


def _placeholder(leaf: Any) -> Any:
    is_shape = isinstance(leaf, jax.ShapeDtypeStruct)
    return np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape) if is_shape else leaf


def _rows(jaxpr: Any, repeats: int, profile: bool) -> Iterator[Row]:
    constants = [None] * len(jaxpr.constvars)
    # Rewriting again changes nothing, but has each matcher say why it passes a node over.
    notes = {id(node.equation): node.note for node in passes.fuse(jaxpr, constants, ())[0].nodes}
    for node in flatten.read(jaxpr, constants).schedule():
        note = notes.get(id(node.equation))
        if node.name == "jax_bridge":
            yield _op_row(node, repeats, profile)
        elif node.name in _LEFT_OVER or note:
            reason = note or "no kernel computes this window function"
            seconds = (
                _time(lambda *xs, n=node: n.equation.primitive.bind(*xs, **n.params), node.inputs)
                if profile
                else None
            )
            name = _PATTERNS.get(node.name, node.name)
            yield Row(
                name,
                _source(node),
                node.outputs[0].shape,
                (),
                (),
                (),
                reason,
                repeats * _flops(node),
                seconds,
            )
        elif node.name in nested.NESTING:
            times = repeats * (node.params["length"] if node.name == "scan" else 1)
            for inner in core.jaxprs_in_params(node.params):
                yield from _rows(inner, times, profile)


def _op_row(node: Node, repeats: int, profile: bool) -> Row:
    call: Call = node.params["call"]
    types = [jax.core.ShapedArray(each.shape, each.dtype) for each in node.inputs]
    decision = _decide(call, types)
    kernels = tuple(launch.kernel for launch in decision.launches)
    fused = [str(call.activation) if name == "fuse_activation" else name for name in call.post_ops]
    reason = "; ".join(dict.fromkeys(decision.reasons)) if not kernels else ""
    if decision.unfused:
        reason = f"XLA applies {fused.pop()}: {'; '.join(dict.fromkeys(decision.reasons))}"
    laid_out = (*call.op.spec.data_format_tensors, *call.op.spec.layout_outputs)
    conversions = [
        n
        for n, v in zip(call.operands, node.inputs, strict=True)
        if n in laid_out and _is_converted(v)
    ]
    conversions += [
        n
        for n, v in zip(call.wanted, node.outputs, strict=True)
        if n in laid_out and _gets_converted(v)
    ]
    return Row(
        op=call.op.spec.name,
        source=_source(node),
        shape=node.outputs[0].shape,
        kernels=kernels,
        fused=tuple(fused),
        conversions=tuple(conversions),
        reason=reason,
        flops=repeats * _op_flops(call, node),
        seconds=_time(lambda *xs: bind(_retagged(call), *xs), node.inputs) if profile else None,
    )


def _decide(call: Call, types: Sequence[Any]) -> dispatch.Decision:
    platform = jax.default_backend()
    if platform == "cpu":
        return dispatch.decide(call, types)
    if platform == "gpu":
        from . import gpu_dispatch

        return gpu_dispatch.decide(call, types)
    return dispatch.Decision(reasons=(f"there are no {platform} kernels",))


def _is_converted(value: Value) -> bool:
    return bool(value.through("reshape", "pvary").made_by("transpose"))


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


def _flops(node: Node) -> int:
    if node.name not in _PRODUCTS:
        return 0
    (lhs, rhs), numbers = node.inputs, node.params["dimension_numbers"]
    if node.name == "dot_general":
        depth = math.prod(lhs.shape[axis] for axis in numbers[0][0])
    else:  # products with the zeros of a spread input do not count
        depth = math.prod(rhs.shape[a] for a in numbers.rhs_spec[1:]) / math.prod(
            node.params["lhs_dilation"]
        )
    return int(2 * node.outputs[0].size * depth)


def _op_flops(call: Call, node: Node) -> int:
    """Those of the op's reference."""
    types = [jax.core.ShapedArray(each.shape, each.dtype) for each in node.inputs]
    traced = jax.make_jaxpr(lambda *xs: reference(call, *xs))(*types)
    return sum(map(_flops, flatten.read(traced.jaxpr, traced.consts).schedule()))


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


def _retagged(call: Call) -> Call:
    """Random data must not be packed under the name of a real weight."""
    return replace(
        call, constants=tuple((name, f"{_PROFILED}.{name}") for name, _ in call.constants)
    )


def _time(function: Callable[..., Any], inputs: Sequence[Value]) -> float:
    """The least of a few runs, in seconds."""
    random = np.random.default_rng(0)
    with jax.core.eval_context():
        arrays = [
            jnp.asarray(random.random(each.shape, np.float32) + 0.5, each.dtype) for each in inputs
        ]
        compiled, times = jax.jit(function), []
        for _ in range(8):
            start = time.perf_counter()
            jax.block_until_ready(compiled(*arrays))
            times.append(time.perf_counter() - start)
    cache.forget([_PROFILED])
    return min(times)
