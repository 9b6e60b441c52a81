"""`freeze`: a compiled function with its weights fixed, and all work on them done once."""

from __future__ import annotations

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import cudnn, gpu_dispatch
from .call import Call
from .kernels.runtime import native
from .primitive import bind
from .rewrite import accelerate, chunking, constants, emit, entry, flatten, passes
from .rewrite.arguments import Signature, Skeleton, Updates, is_array

#: How many input signatures keep their compiled program.
_MOST_PROGRAMS = 64
#: A constant this small is written into the program, which spares an argument on each call.
_EMBEDDED_BYTES = 16 << 10


def freeze(fn: Callable[..., Any], weights: Any) -> Callable[..., Any]:
    """A compiled `g` with `g(*inputs) == fn(weights, *inputs)`.

    `fn` is accelerated, and whatever depends on the weights alone, such as folding batch norm and
    packing filters, is done once. `g` keeps its own copy of the weights, takes inputs of any
    shape, and can be called under `jit`, `vmap` and `grad`.

    >>> classify = freeze(model.apply, variables)
    >>> logits = classify(images)
    """
    if not callable(fn):
        raise TypeError(f"freeze takes a function and its weights, got {type(fn).__name__}")
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(weights)):
        return functools.partial(accelerate(fn), weights)  # they have no values to fix yet
    return Frozen(fn, weights)


@dataclass(frozen=True)
class _Program:
    run: Callable[..., list[jax.Array]]
    arguments: list[jax.Array]  # the constants that are not written into `run`
    constants: list[constants.Constant]
    skeleton: Skeleton
    updates: Updates


class Frozen:
    """What `freeze` returns."""

    def __init__(self, fn: Callable[..., Any], weights: Any) -> None:
        self.__name__ = getattr(fn, "__name__", type(fn).__name__)
        self._fn = fn
        self._skeleton, arrays = Skeleton.of(weights)
        with jax.core.eval_context():
            self._weights = [jnp.array(each, copy=True) for each in arrays]
        self._programs: OrderedDict[Any, _Program] = OrderedDict()
        self._lock = threading.RLock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        signature, arrays = Signature.of((args, kwargs))
        try:
            program = self._program(signature, arrays)
            result, stored = program.skeleton.build(program.run(program.arguments, arrays))
            program.updates.apply(signature, stored)
            return result
        finally:
            signature.nodes.clear()

    def _program(self, signature: Signature, arrays: Sequence[Any]) -> _Program:
        if not signature.is_hashable():
            return self._compile(signature, arrays)
        settings = jax.default_matmul_precision.value, jax.enable_x64.value
        key = signature, tuple(map(jax.typeof, arrays)), settings
        with self._lock:
            if key not in self._programs:
                self._programs[key] = self._compile(signature, arrays)
                if len(self._programs) > _MOST_PROGRAMS:
                    self._programs.popitem(last=False)
            self._programs.move_to_end(key)
            return self._programs[key]

    def _compile(self, signature: Signature, arrays: Sequence[Any]) -> _Program:
        count, found = len(self._weights), []

        def fused(weights: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
            traced = entry.trace(
                lambda *a, **k: self._fn(self._skeleton.build(weights), *a, **k), signature, inputs
            )
            found.append(traced)
            return jax.core.eval_jaxpr(traced.program.jaxpr, traced.program.consts, *inputs)

        plain = jax.make_jaxpr(fused)(self._weights, arrays)
        types = plain.in_avals
        rewritten = jax.make_jaxpr(
            lambda *xs: passes.rewrite(plain.jaxpr, plain.consts, [True] * count, xs)
        )(*types)
        if jax.default_backend() == "gpu" or gpu_dispatch.interpret.value:
            rewritten = jax.make_jaxpr(functools.partial(_for_cudnn, rewritten))(*types)
        graph = flatten.read(rewritten.jaxpr, rewritten.consts)
        given = dict(zip(graph.inputs, self._weights, strict=False))
        given |= {
            v: c
            for v, c in graph.constants.items()
            if is_array(c) and not isinstance(c, jax.core.Tracer)
        }
        nodes, folded = constants.fold(graph, given)
        shared = {value: constants.intern(array) for value, array in folded.items()}
        constants.mark(nodes, {value: each.token for value, each in shared.items()})
        if jax.default_backend() == "cpu" and jax.device_count() == 1 and native.is_built():
            nodes = chunking.split_batches(nodes, graph.result.inputs, shared)
        small = {v: np.asarray(a) for v, a in folded.items() if _is_small(a)}
        large = {value: each.array for value, each in shared.items() if value not in small}
        fixed, places = graph.constants | small, (*large, *graph.inputs[count:])

        def run(weights: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
            values = fixed | dict(zip(places, (*weights, *inputs), strict=True))
            return emit.run_nodes(nodes, values, graph.result.inputs)

        run.__name__ = self.__name__
        outcome = found[0].skeleton, found[0].updates
        return _Program(jax.jit(run), list(large.values()), list(shared.values()), *outcome)


def _for_cudnn(program: Any, *arguments: Any) -> list[Any]:
    """Runs a program with each convolution's work on its weights apart, where it can be folded."""

    def prepared(call: Call, *operands: Any) -> list[jax.Array]:
        call, tensors = cudnn.prepare(call, operands)
        return bind(call, *tensors)

    graph = flatten.read(program.jaxpr, program.consts)
    for node in graph.nodes:
        avals = [each.aval for each in node.inputs]
        if node.name == "jax_bridge" and cudnn.applies(node.params["call"], avals):
            node.function = functools.partial(prepared, node.params["call"])
    return emit.run(graph, arguments)


def _is_small(array: Any) -> bool:
    return (
        not jnp.issubdtype(array.dtype, jax.dtypes.extended)
        and array.nbytes <= _EMBEDDED_BYTES
        and not jax.typeof(array).weak_type
    )
