"""What generated wrappers are made of."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from . import (
    activations,
    blocking,
    checks,
    derivatives,  # noqa: F401  (registers the rules)
    expressions,
    transposing,
)
from .call import Call, available, channels_first, result_types
from .layout import CHANNELS_FIRST, CHANNELS_LAST, Uninitialized, convert, to_layout
from .op import BUILTIN, CONSUMED, Library, Op
from .primitive import bind

__all__ = ["BUILTIN", "INF", "NAN", "NEG_INF", "Ints", "Invocation", "Library", "compiled"]

INF, NEG_INF, NAN = math.inf, -math.inf, math.nan
Ints: TypeAlias = int | Sequence[int] | Sequence[Sequence[int]]

_TENSOR_TYPES = (jax.Array, np.ndarray, type(None), Uninitialized, numbers.Number, np.generic)
_Wrapper = TypeVar("_Wrapper", bound=Callable[..., Any])
#: Inlines a wrapper in its caller's jaxpr, where its conversions meet those of its neighbours.
_WHILE_TRACING: Any = getattr(getattr(jax, "Inline", None), "JAX_EARLY", True)


@functools.cache
def _is_concrete(kind: type) -> bool:
    """Whether a type stands for a tensor that is not being traced."""
    return issubclass(kind, _TENSOR_TYPES) and not issubclass(kind, jax.core.Tracer)


def compiled(function: _Wrapper) -> _Wrapper:
    """Jits a wrapper on its attributes, so an eager call and its conversions are one program."""
    parameters = inspect.signature(function).parameters.values()
    tensors = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    known = frozenset(tensors)

    @functools.lru_cache(256)
    def jitted(generation: int, is_eager: bool, *attributes: tuple[str, Any]) -> Callable[..., Any]:
        settings = statics(*attributes)

        def traced(*args: Any, **named: Any) -> Any:
            results = function(*args, **named, **dict(settings))
            return blocking.on_caller(results) if is_eager else results

        traced.__name__ = function.__name__
        return jax.jit(traced, inline=False if is_eager else _WHILE_TRACING)

    def static(name: str, value: Any) -> Any:
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, jax.core.Tracer):
            raise TypeError(f"{function.__name__}: {name} must be known when tracing, got {value}")
        if isinstance(value, jax.lax.Precision):
            return value.name.lower()
        if isinstance(value, np.dtype | type) and name.endswith("dtype"):
            return np.dtype(value).name
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return static(name, value.tolist())
        if isinstance(value, Sequence):
            return tuple(static(name, each) for each in value)
        raise TypeError(f"{function.__name__}: {name} cannot be a {type(value).__name__}")

    def statics(*given: tuple[str, Any]) -> tuple[tuple[str, Any], ...]:
        return tuple((name, static(name, value)) for name, value in given)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        named = {}
        if not known.isdisjoint(kwargs):
            named = {name: kwargs.pop(name) for name in tensors[len(args) :] if name in kwargs}
        is_eager = all(map(_is_concrete, map(type, (*args, *named.values()))))
        for name, value in () if is_eager else (*zip(tensors, args, strict=False), *named.items()):
            kind: type = type(value)
            if not _is_concrete(kind) and not hasattr(value, "aval"):
                got = kind.__name__
                raise TypeError(f"{function.__name__}: {name} must be an array, got a {got}")
        try:
            run = jitted(Library.generation, is_eager, *kwargs.items())
        except TypeError:  # a list or an array has no hash
            run = None
        if run is None:
            run = jitted(Library.generation, is_eager, *statics(*kwargs.items()))
        return run(*args, **named)

    return cast(_Wrapper, wrapper)


class Invocation:
    """One call of a wrapper: checked arguments, layout instructions, then the op itself."""

    def __init__(self, op: Op, implementation: str, /, **arguments: Any) -> None:
        self._op, self._implementation = op, implementation
        with checks.naming(op):
            checks.implementation(op, implementation)
            self._values = checks.attributes(op, arguments)
            self._tensors = checks.present(op, arguments)
            self._channels = arguments.get("channels") if op.spec.blocked else None
            layout = self._values.get("data_format", CHANNELS_FIRST)
            plain, self._layout = checks.unblocked(op, self._tensors, layout, self._channels)
            checks.tensors(op, plain, self._values, self._layout)
            self._activation = self._find_activation()
        if self._values.get("precision") == "":
            self._values["precision"] = jax.config.values["jax_default_matmul_precision"] or ""

    def to_layout(self, name: str, src: str, dst: str) -> None:
        """Converts a tensor or an output. One that is absent is skipped."""
        if name in self._tensors:
            move: Any = functools.partial(transposing.transpose, remains=False)
            if not self._op.spec.kernels or self._implementation == "xla":
                move = jax.lax.transpose
            with checks.naming(self._op):
                self._tensors[name] = convert(self._tensors[name], src, dst, self._channels, move)

    def run(self) -> None:
        """Computes the outputs."""
        spec = self._op.spec
        with checks.naming(self._op):
            if forward := self._op.forward:
                self._complete(forward)
            else:
                self._check_post_ops(self._op)
            call, operands = self._call(self._op)
            if not call.wanted:
                raise ValueError(f"{call.hollow[0][0]} must hold data, got {call.hollow[0][1]}")
        if spec.finish and not jnp.issubdtype(result_types(call, operands)[0].dtype, jnp.inexact):
            # Derivatives take post-ops apart, which would move them after the rounding.
            operands = jax.lax.stop_gradient(operands)
        self._tensors |= zip(call.wanted, bind(call, *operands), strict=True)
        for name, code in spec.derived:
            scope = call.scope(operands) | dict.fromkeys(spec.computed)
            scope |= channels_first(self._op, self._tensors)
            self._tensors[name] = expressions.evaluate(code, scope)

    def outputs(self) -> list[Any]:
        """The outputs in the spec's order, with None for those that do not apply."""
        return [self._tensors.get(name) for name in self._op.spec.outputs]

    def _call(self, op: Op, post_ops: bool = True) -> tuple[Call, list[jax.Array]]:
        names = [each.name for each in op.spec.attributes if each.name not in CONSUMED]
        given = {name: self._tensors[name] for name in op.spec.tensors if name in self._tensors}
        hollow = {name: each for name, each in given.items() if isinstance(each, Uninitialized)}
        call = Call(
            op,
            tuple((name, self._values[name]) for name in names),
            tuple(name for name in given if name not in hollow),
            tuple(hollow.items()),
            self._activation,
            implementation=self._implementation,
            strict=op is self._op,
        )
        call = call if post_ops else call.without(call.post_ops)
        operands = [given[name] for name in call.operands]
        return replace(call, wanted=available(call, operands)), operands

    def _find_activation(self) -> activations.Fused | None:
        values = {name: self._values.get(name) for name in CONSUMED}
        post_ops = self._op.spec.post_ops
        name = values["fuse_activation"] if "fuse_activation" in post_ops else ""
        if values["fuse_with_relu"] and "fuse_with_relu" in post_ops:
            if name not in ("", "relu"):
                raise ValueError(f"fuse_with_relu rules out fuse_activation={name!r}")
            name = "relu"
        if not name or name == "identity":
            return None
        return activations.named(name, self._op.library, values["fuse_alpha"], values["fuse_beta"])

    def _check_post_ops(self, op: Op, like_result: Sequence[str] = ()) -> None:
        """Post-op tensors must fit the result, and so must those in `like_result`."""
        fused = [name for name in op.spec.post_ops if name in self._tensors]
        if not fused and not like_result:
            return
        call, operands = self._call(op, post_ops=False)
        result = result_types(replace(call, wanted=op.spec.outputs[:1]), operands)[0]
        layout = self._layout if op.spec.data_format_tensors else CHANNELS_LAST
        for name in (*fused, *like_result):
            have, want = self._tensors[name], Uninitialized(result.shape, result.dtype)
            if name in ("scale", "bias"):
                checks.shape(name, have.shape, want.shape[-1:])
            else:
                seen = (
                    to_layout(Uninitialized(t.shape), CHANNELS_LAST, layout) for t in (have, want)
                )
                checks.shape(name, *(each.shape for each in seen))

    def _complete(self, forward: Op) -> None:
        """Checks the forward op's outputs that a backward op got, and computes those it lacks."""
        first = forward.spec.outputs[0]
        self._check_post_ops(forward, [n for n in (f"{first}_grad", first) if n in self._tensors])
        call, operands = self._call(forward)
        for name, aval in zip(call.wanted, result_types(call, operands), strict=True):
            if name in self._tensors:
                checks.shape(name, self._tensors[name].shape, aval.shape)
        needed = [n for n in call.wanted if n in self._op.kernel_reads or self._op.spec.reference]
        if not set(needed) <= set(self._tensors):
            results = dict(zip(call.wanted, bind(call, *operands), strict=True))
            self._tensors = {name: results[name] for name in needed} | self._tensors
