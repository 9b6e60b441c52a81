"""`freeze`: a compiled function with its weights fixed, and all work on them done once."""

from __future__ import annotations

import functools
import hashlib
import threading
import weakref
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import cudnn, gpu_dispatch
from .call import Call
from .kernels.runtime import cache, native
from .primitive import bind
from .rewrite import accelerate, chunking, emit, entry, flatten, nested, passes
from .rewrite.arguments import Signature, Skeleton, Updates, is_array
from .rewrite.graph import Graph, Node, Value

#: How many input signatures keep their compiled program.
_MOST_PROGRAMS = 64
#: A constant this small is written into the program, which spares an argument on each call.
_EMBEDDED_BYTES = 16 << 10
#: Folding may grow a constant, by a broadcast say, up to this many elements.
_MOST_GROWTH = 1 << 16
#: Inside a loop these run on each pass, but their results are as constant as their operands.
_VIEWS = ("reshape", "transpose", "rev", "convert_element_type", "pvary")

#: How many frozen functions hold each weight. The last to go frees its packed copies.
_holders: Counter[str] = Counter()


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
    constants: list[jax.Array]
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
        self._constants: dict[str, jax.Array] = {}  # by content, so that programs share them
        self._lock = threading.RLock()
        weakref.finalize(self, _release, self._constants).atexit = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        signature, arrays = Signature.of((args, kwargs))
        try:
            program = self._program(signature, arrays)
            result, stored = program.skeleton.build(program.run(program.constants, arrays))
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
        nodes, folded = _fold(graph, given)
        tokens = {value: self._intern(array) for value, array in folded.items()}
        _mark(nodes, tokens)
        if jax.default_backend() == "cpu" and jax.device_count() == 1 and native.is_built():
            nodes = chunking.split_batches(nodes, graph.result.inputs, folded)
        small = {v: np.asarray(a) for v, a in folded.items() if _is_small(a)}
        large = [value for value in folded if value not in small]
        fixed = graph.constants | small

        def run(constants: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
            values = fixed | dict(
                zip((*large, *graph.inputs[count:]), (*constants, *inputs), strict=True)
            )
            return emit.run_nodes(nodes, values, graph.result.inputs)

        run.__name__ = self.__name__
        constants = [self._constants[tokens[value]] for value in large]
        return _Program(jax.jit(run), constants, found[0].skeleton, found[0].updates)

    def _intern(self, array: jax.Array) -> str:
        """Names an array by its contents, and keeps one copy for each name."""
        token = next((name for name, kept in self._constants.items() if kept is array), None)
        if token is None:
            is_key = jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
            with jax.core.eval_context():
                data = np.ascontiguousarray(jax.random.key_data(array) if is_key else array)
            token = _digest(f"{array.dtype}{array.shape}", data.reshape(-1).view(np.uint8))
            _holders[token] += token not in self._constants
            self._constants.setdefault(token, array)
        return token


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


def _digest(label: str, data: Any = b"") -> str:
    digest = hashlib.sha256(label.encode())
    digest.update(data)
    return digest.hexdigest()[:32]


def _release(constants: dict[str, Any]) -> None:
    _holders.subtract(constants.keys())
    unused = {token for token in constants if _holders[token] <= 0}
    for token in unused:
        del _holders[token]
    cache.forget(unused)


def _fold(graph: Graph, given: dict[Value, Any]) -> tuple[list[Node], dict[Value, Any]]:
    """Runs the nodes that read only constants. Returns the others, and the constants they read."""
    known, early, late = set(given), [], []
    for node in graph.schedule():
        room = max([_MOST_GROWTH, *(each.size for each in node.inputs if each in known)]) * max(
            len(node.inputs), 1
        )
        if (
            all(each in known or each.literal is not None for each in node.inputs)
            and not node.has_effects
            and all(isinstance(each.size, int) and each.size <= room for each in node.outputs)
            and not any(each.aval.manual_axis_type.varying for each in node.outputs)
        ):
            early.append(node)
            known.update(node.outputs)
        else:
            late.append(node)
    read = dict.fromkeys(
        each for node in (*late, graph.result) for each in node.inputs if each in known
    )
    new = [value for value in read if value not in given]
    with jax.core.eval_context():
        arrays = jax.jit(lambda xs: emit.run_nodes(early, dict(zip(given, xs, strict=True)), new))(
            list(given.values())
        )
        values = given | dict(zip(new, arrays, strict=True))
        return late, {value: jnp.asarray(values[value]) for value in read}


def _mark(nodes: Sequence[Node], tokens: dict[Value, str]) -> None:
    """Tells each op which of its operands are constants, so that its kernel packs them once."""
    for node in nodes:
        tags = [tokens.get(each) for each in node.inputs]
        if node.name == "jax_bridge":
            call = node.params["call"]
            named = {name: tag for name, tag in zip(call.operands, tags, strict=True) if tag}
            node.params = {
                "call": replace(call, constants=tuple((dict(call.constants) | named).items()))
            }
        elif node.name in _VIEWS and tags[0]:
            tokens[node.outputs[0]] = (
                f"{tags[0].partition('.')[0]}.{_digest(f'{tags[0]}{node.name}{node.params}')}"
            )
        elif any(tags):
            nested.descend(node, tags, _marked, ["jax_bridge"])


def _marked(
    jaxpr: Any, constants: Sequence[Any], tags: Sequence[Any], arguments: Sequence[Any]
) -> list[Any]:
    graph = flatten.read(jaxpr, constants)
    nodes = graph.schedule()
    _mark(nodes, {value: tag for value, tag in zip(graph.inputs, tags, strict=False) if tag})
    return emit.run(graph, arguments, nodes)
