"""One use of an op, and what it computes in plain JAX.

From here down to the custom call, the tensors in `data_format_tensors` have channels last.
"""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import partial_eval

from . import expressions
from .activations import Fused
from .kernels.reference.dtypes import widen
from .layout import CHANNELS_FIRST, CHANNELS_LAST, Uninitialized, to_layout
from .op import Op
from .spec import SpecError

_ARRAYS = (jax.Array, np.ndarray, np.generic, numbers.Number)


@dataclass(frozen=True, repr=False)
class Call:
    """All that is static about a use of an op."""

    op: Op
    attributes: tuple[tuple[str, Any], ...]
    #: The tensors that are present, in the order of the operands.
    operands: tuple[str, ...]
    #: The tensors of which only the shape is given.
    hollow: tuple[tuple[str, Uninitialized], ...] = ()
    activation: Fused | None = None
    #: The outputs to compute, in the order of the results.
    wanted: tuple[str, ...] = ()
    implementation: str = "auto"
    #: Whether it is an error if `implementation` cannot serve the call.
    strict: bool = True
    #: For operands that are the same on every run, a name for their contents.
    constants: tuple[tuple[str, str], ...] = ()
    #: Whether the kernels get images with channels first in memory. Only lowering sets this.
    is_planar: bool = False
    #: If the call stands for several ops, a function that runs them. It gives the derivatives.
    parts: Callable[..., list[jax.Array]] | None = None

    def __repr__(self) -> str:
        changed = [f"{k}={v}" for k, v in self.attributes if self.op.defaults.get(k) != v]
        fused = [f"activation={self.activation}"] * bool(self.activation)
        return f"{self.op}({', '.join([*self.operands, *changed, *fused])})"

    @property
    def post_ops(self) -> tuple[str, ...]:
        """The post-ops in use, in order. The activation is called `fuse_activation`."""
        tensors = [name for name in self.op.spec.post_ops if name in self.operands]
        return (*tensors, *["fuse_activation"] * bool(self.activation))

    def without(self, post_ops: Collection[str]) -> Call:
        """The same call with some post-ops left out."""
        return replace(
            self,
            operands=tuple(name for name in self.operands if name not in post_ops),
            activation=None if "fuse_activation" in post_ops else self.activation,
        )

    def scope(self, operands: Sequence[Any]) -> dict[str, Any]:
        """What the spec's expressions see, with shapes in place of tensors."""
        shapes = {
            name: Uninitialized(each.shape, each.dtype)
            for name, each in (*zip(self.operands, operands, strict=True), *self.hollow)
        }
        return self.op.scope(channels_first(self.op, shapes), dict(self.attributes))

    def is_image(self, name: str, shape: Sequence[Any]) -> bool:
        """Whether a tensor or an output has a layout."""
        spec = self.op.spec
        return len(shape) > 2 and name in (*spec.data_format_tensors, *spec.layout_outputs)

    def stored_shape(self, name: str, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        """The shape of a tensor's buffer."""
        is_moved = self.is_planar and self.is_image(name, shape)
        return (shape[0], shape[-1], *shape[1:-1]) if is_moved else shape

    def batch(self, operands: Sequence[Any]) -> tuple[str, ...]:
        """The tensors and outputs whose first axis counts samples that do not interact."""
        when = self.op.spec.batch_when
        return (
            self.op.spec.batch
            if not when or expressions.evaluate(when, self.scope(operands))
            else ()
        )


def apply_post_ops(
    y: jax.Array, names: Iterable[str], tensors: Mapping[str, jax.Array], activation: Fused | None
) -> jax.Array:
    """The named post-ops, applied in float32 or wider to a result with channels last."""
    dtype = y.dtype
    y = widen(y) if jnp.issubdtype(dtype, jnp.floating) else y
    for name in names:
        if name == "fuse_activation":
            assert activation
            y = activation.function(y)
        else:
            other = jax.lax.broadcast_to_rank(tensors[name], y.ndim)
            y = y * other if name == "scale" else y + other
    return y.astype(dtype)


def aval_of(value: Any) -> Any:
    """The abstract value of an array, or of an abstract value."""
    return value if isinstance(value, jax.core.ShapedArray) else jax.typeof(value)


def varying_axes(values: Iterable[Any]) -> frozenset[Any]:
    """The `shard_map` axes over which any of these arrays or abstract values varies."""
    return frozenset().union(*(aval_of(value).manual_axis_type.varying for value in values))


def vary(value: Any, axes: frozenset[Any]) -> Any:
    """`value`, typed as varying over `axes`."""
    missing = tuple(sorted(axes - varying_axes([value]), key=str))
    return jax.lax.pcast(value, missing, to="varying") if missing else value


def available(call: Call, operands: Sequence[Any]) -> tuple[str, ...]:
    """The outputs that a call can give: not None, and in need of no hollow tensor's values."""
    names, closed = (_trace if call.hollow else _trace_types)(call, operands)

    def is_known(name: str) -> bool:
        _, used = partial_eval.dce_jaxpr(closed.jaxpr, [each == name for each in names])
        return not any(used[len(used) - len(call.hollow) :])

    return tuple(
        n for n in call.op.spec.computed if n in names and (not call.hollow or is_known(n))
    )


def result_types(call: Call, operands: Sequence[Any]) -> list[Any]:
    """The abstract values of a call's results."""
    names, closed = _trace_types(call, operands)
    return [closed.out_avals[names.index(name)] for name in call.wanted]


def reference(call: Call, *operands: Any) -> list[jax.Array]:
    """A call's results, in plain JAX."""
    names, closed = _trace(call, operands)
    kept = [name for name in names if name in call.wanted]
    jaxpr, _ = partial_eval.dce_jaxpr(closed.jaxpr, [name in kept for name in names], True)
    unread = [
        vary(jnp.zeros(each.shape, each.dtype), varying_axes(operands)) for _, each in call.hollow
    ]
    results = jax.core.eval_jaxpr(jaxpr, closed.consts, *operands, *unread)
    return [results[kept.index(name)] for name in call.wanted]


def completed(call: Call, found: Mapping[str, Any], operands: Sequence[Any]) -> list[jax.Array]:
    """A call's results: those that are `found`, and the others from the reference."""
    if rest := tuple(name for name in call.wanted if name not in found):
        others = reference(replace(call, wanted=rest), *operands)
        found = {**found, **dict(zip(rest, others, strict=True))}
    return [found[name] for name in call.wanted]


def _trace_types(call: Call, operands: Sequence[Any]) -> tuple[list[str], Any]:
    """`_trace` without the activation, which changes no type and takes the longest to trace."""
    return _trace(call.without(["fuse_activation"]), operands)


def _trace(call: Call, operands: Sequence[Any]) -> tuple[list[str], Any]:
    """The program of all a call's outputs, on its operands and then its hollow tensors."""
    bare = Call(call.op, call.attributes, (*call.operands, *dict(call.hollow)), (), call.activation)
    shapes = [jax.core.ShapedArray(each.shape, each.dtype) for _, each in call.hollow]
    # Naming the mesh that is in force anyway gives tracing and lowering one key in JAX's cache.
    with jax.sharding.use_abstract_mesh(jax.sharding.get_abstract_mesh()):
        traced = _all_outputs.trace(bare, *map(aval_of, operands), *shapes)
    return sorted(traced.out_info), traced.jaxpr


def _outputs(call: Call, *operands: jax.Array) -> dict[str, jax.Array]:
    spec = call.op.spec
    axes = varying_axes(operands)
    tensors = {name: vary(each, axes) for name, each in zip(call.operands, operands, strict=True)}
    if spec.reference is None:
        return _gradients(call, tensors)
    hidden = () if spec.forward else spec.post_ops
    scope = call.scope(operands) | channels_first(call.op, tensors)
    try:
        value = expressions.run(
            spec.reference,
            scope,
            [name for name in spec.tensors if name not in hidden],
            list(dict(call.attributes)),
        )
    except SpecError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise SpecError(
            spec.reference.where, f"the reference of {spec.name} raised {cause}"
        ) from error
    values = value if isinstance(value, tuple | list) else (value,)
    given = [isinstance(each, _ARRAYS) for each in values if each is not None]
    if len(values) != len(spec.computed) or not (given and all(given)):
        raise SpecError(
            spec.reference.where,
            f"the reference of {spec.name} must return {', '.join(spec.computed)}, got {value!r}",
        )
    results = {
        name: to_layout(
            each, CHANNELS_FIRST, CHANNELS_LAST if name in spec.layout_outputs else CHANNELS_FIRST
        )
        for name, each in zip(spec.computed, values, strict=True)
        if each is not None
    }
    first = spec.outputs[0]
    if not spec.forward and call.post_ops:
        results[first] = apply_post_ops(results[first], call.post_ops, tensors, call.activation)
    if spec.finish:
        results[first] = expressions.evaluate(spec.finish, scope | {first: results[first]})
    return {name: vary(each, axes) for name, each in results.items()}


def _sharded_outputs(call: Call, *operands: jax.Array) -> dict[str, jax.Array]:
    """`_outputs` on any explicit shardings, also those for which JAX's rules give no type.

    There, a gradient is sharded as its tensor is, and other outputs by the batch alone.
    """
    given = {n: jax.typeof(x).sharding for n, x in zip(call.operands, operands, strict=True)}
    split = next((each for each in given.values() if any(each.spec)), None)
    try:
        return _outputs(call, *operands)
    except Exception:  # any other fault is raised again below
        if split is None:
            raise
    batch = call.op.spec.batch
    samples = next((given[name].spec[:1] for name in batch if name in given), ())
    plain = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in operands]
    function = functools.partial(_outputs, call)
    shardings = {}
    for name in jax.eval_shape(function, *plain):
        like = given.get(name.removesuffix("_grad"))
        spec = like.spec if like else jax.P(*samples * (name in batch))
        shardings[name] = split.update(spec=spec)
    return jax.sharding.auto_axes(function, axes=split.mesh.explicit_axes, out_sharding=shardings)(
        *operands
    )


_all_outputs = jax.jit(_sharded_outputs, static_argnums=0)


def _gradients(call: Call, tensors: Mapping[str, jax.Array]) -> dict[str, jax.Array]:
    """A backward op's default reference: the gradient of the forward one."""
    op = call.op.forward
    assert op
    inputs = {name: tensors[name] for name in op.spec.tensors if name in tensors}
    attributes = tuple(
        each for each in call.attributes if each[0] in {a.name for a in op.spec.attributes}
    )
    forward = Call(op, attributes, tuple(inputs), activation=call.activation)
    first = op.spec.outputs[0]
    moving = {
        name: each
        for name, each in inputs.items()
        if f"{name}_grad" in call.op.spec.outputs and jnp.issubdtype(each.dtype, jnp.inexact)
    }
    out, pullback = jax.vjp(lambda m: _outputs(forward, *(inputs | m).values())[first], moving)
    (gradients,) = pullback(tensors[f"{first}_grad"].astype(out.dtype))
    return {f"{name}_grad": each for name, each in gradients.items()}


def channels_first(op: Op, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """Tensors and outputs in the layout that a spec's expressions see."""
    convert = functools.partial(to_layout, src=CHANNELS_LAST, dst=CHANNELS_FIRST)
    laid_out = (*op.spec.data_format_tensors, *op.spec.layout_outputs)
    return {name: convert(each) if name in laid_out else each for name, each in tensors.items()}
