"""Runs the matchers over a program."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from .. import derivatives  # noqa: F401  (registers the rules)
from . import (
    attention,
    concatenation,
    convolution,
    dot,
    emit,
    epilogue,
    flatten,
    graph,
    inverted_residual,
    nested,
    norm,
    norm_gradient,
    pointwise,
    pooling,
    resize,
    rms_norm,
    softmax,
)
from .fusion import Fusion, MissError, View, require_floats
from .graph import CycleError, Graph, Node
from .layouts import OPS
from .scalars import UnknownError

POOLS = ("reduce_window_max", "reduce_window_sum", "select_and_scatter_add")
ANCHORS = (
    "conv_general_dilated",
    "dot_general",
    "rsqrt",
    "sqrt",
    "reduce_max",
    "jax_bridge",
    *POOLS,
)


def rewrite(
    jaxpr: Any, constants: Sequence[Any], frozen: Sequence[Any], arguments: Sequence[Any]
) -> list[Any]:
    """Runs an open jaxpr with its patterns fused. `frozen` marks weights that never change."""
    program, nodes = fuse(jaxpr, constants, frozen)
    for node in nodes:
        nested.descend(node, [each.frozen or None for each in node.inputs], rewrite, ANCHORS)
    return emit.run(program, arguments, nodes)


def fuse(jaxpr: Any, constants: Sequence[Any], frozen: Sequence[Any]) -> tuple[Graph, list[Node]]:
    """The fused graph of one program, and its schedule."""

    def attempt(share_statistics: bool) -> tuple[Graph, list[Node]]:
        program = flatten.read(jaxpr, constants, [bool(each) for each in frozen])
        _each(program.nodes, ["reduce_sum"], lambda node: _norm(node, share_statistics))
        _each(
            program.nodes,
            ["conv_general_dilated"],
            lambda n: epilogue.extend(convolution.match(n)).commit(),
        )
        _each(program.nodes, ["exp"], _softmax)
        _each(program.nodes, ["dot_general"], lambda node: _if_faster(dot.match(node)))
        _each(program.nodes, ["jax_bridge"], _existing)
        _each(program.nodes, POOLS, lambda node: _if_faster(pooling.match(node)))
        _each(program.nodes, ["gather"], _resize)
        if jax.default_backend() == "cpu":
            _each(program.schedule(), OPS, lambda n: _offer(inverted_residual.match(n)))
            if any(frozen):
                _each(program.schedule(), (*OPS, "concatenate"), _between_ops)
        return program, program.schedule()

    with contextlib.suppress(CycleError):
        return attempt(share_statistics=True)
    # Something that a norm takes in is computed from that norm's own statistics.
    return attempt(share_statistics=False)


def _each(nodes: Sequence[Node], names: Sequence[str], rule: Callable[[Node], object]) -> None:
    for node in nodes:
        if node.attached and node.name in names:
            try:
                rule(node)
            except MissError as miss:
                node.note = str(miss)
            except (core.InconclusiveDimensionOperation, UnknownError):
                node.note = "its shapes are symbolic"


def _if_faster(fusion: Fusion) -> None:
    fusion = epilogue.extend(fusion)
    fusion.require_kernel()
    fusion.commit()


def _norm(node: Node, share_statistics: bool) -> None:
    if node.inputs[0].size == 0:
        return
    if not (found := norm.match(node)):
        if fusion := rms_norm.match(node):
            require_floats(fusion.result)
            _if_faster(fusion)
        return
    require_floats(found.result)
    gradient = norm_gradient.match(found)
    fusion = found.fusion(node.origin, may_narrow=not gradient)
    fusion.require_kernel()
    if gradient:
        outputs = norm_gradient.commit(fusion, gradient)
    else:
        outputs = epilogue.extend(fusion).commit()
    if share_statistics:
        for old, new in list(found.statistics(outputs["saved_mean"], outputs["saved_variance"])):
            graph.replace(old, new)


def _softmax(node: Node) -> None:
    if not (found := softmax.match(node)):
        return
    require_floats(found.result)
    with contextlib.suppress(MissError):
        if whole := attention.match(found):
            return _if_faster(whole)
    _if_faster(found)


def _resize(node: Node) -> None:
    if found := resize.match(node):
        _if_faster(found)


def _between_ops(node: Node) -> None:
    op = node if node.name in OPS else _offer(concatenation.match(node))
    for found in pointwise.matches(op) if op else ():
        _offer(found)


def _offer(fusion: Fusion | None) -> Node | None:
    """Commits an op that has a kernel. Without it the program is fast too, so it leaves no note."""
    if fusion:
        with contextlib.suppress(MissError):
            fusion.require_kernel()
            return fusion.commit()["out"].node
    return None


def _existing(node: Node) -> None:
    """An op that the program calls can take in what follows it, too."""
    call, out = node.params["call"], node.outputs[0]
    spec = call.op.spec
    if (
        spec.forward
        or call.parts
        or call.implementation != "auto"
        or not (spec.post_ops and out.ndim)
    ):
        return
    if not jnp.issubdtype(out.dtype, jnp.floating):  # post-ops come before rounding to integers
        return
    tensors = dict(zip(call.operands, node.inputs, strict=True))
    fusion = Fusion(
        call.op,
        tensors,
        {},
        node.origin,
        out,
        View(),
        out.ndim - 1,
        activation=call.activation,
        base=call,
    )
    longer = epilogue.extend(fusion)
    if longer.result is not out and not any(each.users for each in node.outputs[1:]):
        longer.commit()
