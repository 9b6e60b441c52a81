"""Checks a call's arguments. Each error names the op, the argument, the expected and the given."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jax.numpy as jnp

from . import dispatch, expressions
from .layout import CHANNELS_FIRST, Uninitialized, is_blocked, to_layout
from .op import Op
from .spec import SpecError, signature
from .spec.records import suggestion

_KINDS = {"floating": jnp.floating, "integer": jnp.integer}


@contextmanager
def naming(op: Op) -> Iterator[None]:
    """Puts the op's name before the message of an error about its arguments."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if type(error) in (TypeError, ValueError) and not isinstance(error, SpecError):
            error.args = (f"{op}: {error}",)
        raise


def implementation(op: Op, name: str) -> None:
    """Refuses an `implementation=` that names nothing."""
    kernels = [kernel.name for kernel in op.spec.kernels]
    if name not in ("auto", "xla") and not any(dispatch.matches(each, name) for each in kernels):
        choices = dict.fromkeys(
            ["auto", "xla", *(each.split(".")[0] for each in kernels), *kernels]
        )
        raise ValueError(f"there is no implementation {name!r}; {suggestion(str(name), choices)}")


def attributes(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes as their declared types."""
    converted = {}
    for each in op.spec.attributes:
        value = given[each.name]
        try:
            unset = value is None and each.has_default and each.default is None
            converted[each.name] = None if unset else signature.convert(each.type, value)
        except TypeError:
            raise TypeError(f"{each.name} must be of type {each.type}, got {value!r}") from None
    return converted


def present(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors that are there: arrays, and the shapes in `no_need_buffer` slots."""
    spec, tensors = op.spec, {}
    for name in spec.tensors:
        value = given[name]
        stored = value is not None and not isinstance(value, Uninitialized)
        if stored:
            value = jnp.asarray(value)
        if name in spec.optional:
            if stored and 0 not in value.shape:
                tensors[name] = value
        elif stored or (value is not None and name in spec.no_need_buffer):
            tensors[name] = value
        else:
            raise ValueError(f"{name} is required and must hold data, got {value!r}")
    return tensors


def unblocked(
    op: Op, given: Mapping[str, Any], layout: str, channels: int | None
) -> tuple[dict[str, Any], str]:
    """The tensors and their layout for `tensors` to check: blocked ones become plain shapes."""
    if not is_blocked(layout):
        if channels is not None:
            raise ValueError(f"channels is for a blocked data_format, got {channels} with {layout}")
        return dict(given), layout
    if not op.spec.blocked:
        raise ValueError(f"data_format must be a plain layout, got {layout}; use ops.reorder first")
    return {
        name: to_layout(Uninitialized(each.shape, each.dtype), layout, CHANNELS_FIRST, channels)
        if name in op.spec.data_format_tensors
        else each
        for name, each in given.items()
    }, CHANNELS_FIRST


def tensors(op: Op, given: Mapping[str, Any], values: Mapping[str, Any], layout: str) -> None:
    """Runs the spec's `rank`, `expect` and `checks` on tensors in the caller's layout."""
    spec = op.spec
    first = spec.tensors[0]
    if spec.ranks and first in given and given[first].ndim not in spec.ranks:
        ranks = " or ".join(map(str, spec.ranks))
        raise ValueError(f"{first} must have rank {ranks}, got shape {given[first].shape}")
    expectations = [each for each in spec.expectations if each.tensor in given]
    for each in expectations:
        have = given[each.tensor].dtype
        want = given[each.dtype].dtype.name if each.dtype and each.dtype in given else each.dtype
        if want and want not in spec.tensors and not jnp.issubdtype(have, _KINDS.get(want, want)):
            like = f", as {each.dtype} is" * (each.dtype in given)
            raise TypeError(f"{each.tensor} must be {want}{like}, got {have}")

    def converted(name: str, shape: Any, src: str, dst: str) -> Uninitialized:
        tensor = Uninitialized(shape, given[name].dtype)
        return to_layout(tensor, src, dst) if name in spec.data_format_tensors else tensor

    shapes = {name: converted(name, t.shape, layout, CHANNELS_FIRST) for name, t in given.items()}
    scope = {**dict.fromkeys(spec.tensors), **shapes, **values}
    for check in spec.checks:
        if not expressions.evaluate(check.condition, scope):
            raise ValueError(expressions.evaluate(check.message, scope))
    scope = op.scope(shapes, values)
    for each in expectations:
        if each.shape:
            sizes = expressions.evaluate(each.shape, scope)
            if not isinstance(sizes, tuple | list):
                message = f"`shape` must give a tuple, got {sizes!r}; write one axis as (N,)"
                raise SpecError(each.shape.where, message)
            want = converted(each.tensor, sizes, CHANNELS_FIRST, layout)
            shape(each.tensor, given[each.tensor].shape, want.shape)


def shape(name: str, have: tuple[int, ...], want: tuple[int, ...]) -> None:
    """Refuses a tensor of another shape."""
    if have != want:
        raise ValueError(f"{name} must have shape {want}, got {have}")
