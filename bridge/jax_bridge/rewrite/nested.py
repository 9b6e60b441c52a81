"""Applies a transformation to the programs inside loops, branches and custom rules."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core, linear_util

from .arguments import Skeleton
from .graph import Node

#: `transform(jaxpr, constants, tags, arguments)` runs a program. A tag says what is known about
#: an argument that has the same value on every run, and is None for any other.
Transform = Callable[[Any, Sequence[Any], Sequence[Any], Sequence[Any]], list[Any]]

NESTING = (
    "jit", "closed_call", "remat2", "scan", "while", "cond", "shard_map", "custom_jvp_call",
    "custom_vjp_call",
)  # fmt: skip


def contains(jaxpr: Any, names: Sequence[str]) -> bool:
    """Whether a program, or one inside it, has a primitive with one of these names."""
    return any(
        each.primitive.name in names
        or any(contains(inner, names) for inner in core.jaxprs_in_params(each.params))
        for each in jaxpr.eqns
    )


def descend(node: Node, tags: Sequence[Any], transform: Transform, names: Sequence[str]) -> None:
    """Has a node run `transform` of its inner programs, if they hold a named primitive."""
    if node.name not in NESTING or not any(
        contains(each, names) for each in core.jaxprs_in_params(node.params)
    ):
        return
    if all(isinstance(each.aval, jax.core.ShapedArray) for each in node.inputs):
        node.function = functools.partial(
            _shard_map if node.name == "shard_map" else _rebind, node, tags, transform
        )


def _retraced(program: Any, tags: Sequence[Any], transform: Transform) -> Any:
    """A closed or an open jaxpr, transformed, as the same kind."""
    is_closed = isinstance(program, core.ClosedJaxpr)
    jaxpr, constants = (program.jaxpr, program.consts) if is_closed else (program, ())

    def run(*arguments: Any) -> list[Any]:
        return transform(jaxpr, constants, tags, arguments)

    types = [each.aval for each in jaxpr.invars]
    traced = jax.make_jaxpr(run)(*types)
    if traced.consts and not constants:  # they came from an inner `jit`, and need one again
        traced = jax.make_jaxpr(jax.jit(run))(*types)
    if traced.consts and not constants:
        return program
    return traced if is_closed else traced.jaxpr


def _rebind(node: Node, tags: Sequence[Any], transform: Transform, *arrays: Any) -> Sequence[Any]:
    params = dict(node.params)
    for key, inner in _inner_tags(node, tags).items():
        if key == "branches":
            params[key] = tuple(_retraced(each, inner, transform) for each in params[key])
        else:
            params[key] = _retraced(params[key], inner, transform)
    for key in params.keys() & {"jvp_jaxpr_fun", "fwd_jaxpr_thunk"}:
        params[key] = _rule(params[key], transform)
    if "bwd" in params:
        params["bwd"] = _backward_rule(params["bwd"], transform)
    primitive = node.equation.primitive
    return primitive.bind(*arrays, **primitive.get_bind_params(params))  # type: ignore[no-any-return]


def _inner_tags(node: Node, tags: Sequence[Any]) -> dict[str, Sequence[Any]]:
    """For each inner program, the tags of its leading inputs."""
    params = node.params
    if node.name == "cond":
        return {"branches": tags[1:]}
    if node.name == "while":
        split, stop = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        return {"cond_jaxpr": tags[:split], "body_jaxpr": tags[split:stop]}
    if node.name == "scan":
        # Constants, carries, then slices. The parameters that count them differ between versions.
        body = params["jaxpr"]
        whole_in = sum(a.ndim == v.ndim for a, v in zip(body.in_avals, node.inputs, strict=True))
        carried = sum(a.ndim == v.ndim for a, v in zip(body.out_avals, node.outputs, strict=True))
        return {"jaxpr": tags[: whole_in - carried]}
    return {"call_jaxpr" if "call_jaxpr" in params else "jaxpr": tags}


def _shard_map(
    node: Node, tags: Sequence[Any], transform: Transform, *arrays: Any
) -> Sequence[Any]:
    params = node.params
    whole = [
        tag if not any(spec) else None for tag, spec in zip(tags, params["in_specs"], strict=True)
    ]
    return jax.shard_map(  # type: ignore[no-any-return]
        lambda *shards: tuple(transform(params["jaxpr"], (), whole, shards)),
        mesh=params["mesh"],
        in_specs=params["in_specs"],
        out_specs=params["out_specs"],
        axis_names=params["newly_manual_axes"],
        check_vma=params["check_vma"],
    )(*arrays)


def _rule(thunk: Any, transform: Transform) -> Any:
    """A custom rule is traced on demand, to an open jaxpr, its constants and perhaps more."""

    def transformed(*zeros: bool) -> Any:
        jaxpr, constants, *rest = thunk.call_wrapped(*zeros)
        traced = _retraced(core.ClosedJaxpr(jaxpr, constants), (), transform)
        return traced.jaxpr, traced.consts, *rest

    return linear_util.wrap_init(transformed, debug_info=thunk.debug_info)


def _backward_rule(rule: Any, transform: Transform) -> Any:
    """`custom_vjp`'s backward function, whose arguments and results may be symbolic zeros."""

    def transformed(*arguments: Any) -> Any:
        skeletons = []

        def arrays() -> list[Any]:
            skeleton, results = Skeleton.of(rule.call_wrapped(*arguments))
            skeletons.append(skeleton)
            return results

        traced = jax.make_jaxpr(arrays)()
        return skeletons[0].build(transform(traced.jaxpr, traced.consts, (), ()))

    return linear_util.wrap_init(transformed, debug_info=rule.debug_info)
