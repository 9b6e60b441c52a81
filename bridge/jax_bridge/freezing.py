"""`freeze`: a compiled function with its weights fixed, and all work on them done once."""

from __future__ import annotations

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from . import blocking, cudnn, gpu_dispatch
from .call import Call
from .kernels.runtime import native
from .primitive import bind
from .rewrite import accelerate, chunking, constants, emit, entry, flatten, image_sums, passes
from .rewrite.arguments import Signature, Skeleton, Updates, is_array
from .rewrite.graph import Value

_R = TypeVar("_R")

#: How many input signatures keep their compiled program.
_MOST_PROGRAMS = 64
#: The smallest constants are written into a program, up to this size in all. Each spares an
#: argument, which costs over a microsecond a call once the kernels have emptied the caches.
_EMBEDDED_BYTES = 2 << 20
#: Other than on one CPU device, a constant that is larger than this keeps its place and sharding.
_PLACED_BYTES = 16 << 10


def freeze(fn: Callable[..., _R], weights: Any) -> Callable[..., _R]:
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
    run_now: Callable[..., list[jax.Array]]  # for inputs that are not being traced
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
        #: The programs of the simplest calls, by a key that is quick to make.
        self._shortcuts: dict[Any, _Program] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree_util.default_registry.flatten((args, kwargs))
        key = _shortcut(leaves, structure)
        if program := self._shortcuts.get(key):
            outputs = program.run_now(program.arguments, leaves)
            return program.skeleton.build(outputs)[0]
        signature, arrays = Signature.of((args, kwargs))
        try:
            program = self._program(signature, arrays)
            if key and not (program.updates.places or signature.shared) and signature.is_hashable():
                self._shortcuts[key] = program
            is_traced = any(isinstance(each, jax.core.Tracer) for each in arrays)
            run = program.run if is_traced else program.run_now
            result, stored = program.skeleton.build(run(program.arguments, arrays))
            program.updates.apply(signature, stored)
            return result
        finally:
            signature.nodes.clear()

    def _program(self, signature: Signature, arrays: Sequence[Any]) -> _Program:
        if not signature.is_hashable():
            return self._compile(signature, arrays)
        key = signature, tuple(map(jax.typeof, arrays)), _settings()
        with self._lock:
            if key not in self._programs:
                self._programs[key] = self._compile(signature, arrays)
                if len(self._programs) > _MOST_PROGRAMS:
                    self._programs.popitem(last=False)
                    self._shortcuts.clear()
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
        is_local = jax.default_backend() == "cpu" and jax.device_count() == 1
        if is_local and native.is_built():
            nodes = chunking.split_batches(nodes, graph.result.inputs, shared)
            image_sums.use_kernels(nodes)
        small = _smallest(folded, _EMBEDDED_BYTES if is_local else _PLACED_BYTES)
        large = {value: each.array for value, each in shared.items() if value not in small}
        fixed, places = graph.constants | small, (*large, *graph.inputs[count:])

        def run(weights: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
            values = fixed | dict(zip(places, (*weights, *inputs), strict=True))
            return emit.run_nodes(nodes, values, graph.result.inputs)

        def run_now(weights: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
            return blocking.on_caller(run(weights, inputs))

        run.__name__ = run_now.__name__ = self.__name__
        held = list(large.values()), list(shared.values())
        return _Program(jax.jit(run), jax.jit(run_now), *held, found[0].skeleton, found[0].updates)


def _settings() -> tuple[Any, ...]:
    return jax.default_matmul_precision.value, jax.enable_x64.value


def _shortcut(leaves: Sequence[Any], structure: Any) -> Any:
    """A key for a call on distinct, concrete arrays and nothing else; None for any other call."""
    types = []
    for leaf in leaves:
        kind: type = type(leaf)
        if kind is np.ndarray:
            types.append((leaf.shape, leaf.dtype))
        elif _is_device_array(kind):
            types.append(leaf.aval)
        else:
            return None
    is_distinct = len(leaves) == 1 or len(set(map(id, leaves))) == len(leaves)
    return (structure, _settings(), *types) if is_distinct else None


@functools.cache
def _is_device_array(kind: type) -> bool:
    return issubclass(kind, jax.Array) and not issubclass(kind, jax.core.Tracer)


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


def _smallest(arrays: Mapping[Value, Any], largest: int) -> dict[Value, np.ndarray]:
    """The constants to write into a program."""
    room, chosen = _EMBEDDED_BYTES, {}
    for value, array in sorted(arrays.items(), key=lambda each: each[0].size):
        is_plain = not jnp.issubdtype(array.dtype, jax.dtypes.extended)
        if is_plain and not jax.typeof(array).weak_type and array.nbytes <= min(room, largest):
            chosen[value] = np.asarray(array)
            room -= array.nbytes
    return chosen
