"""Runs a stretch of ops on a few samples at a time, so that its tensors stay in cache.

A large batch makes each layer write its result to main memory for the next one to read back.
"""

import functools
import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

import jax

from ..kernels.runtime import native
from . import emit
from .graph import Node, Value

#: About a core's share of the last-level cache.
_BYTES_PER_THREAD = 6 << 20
#: An op with more FLOPs for each byte that it moves hides main memory behind its arithmetic.
_FLOPS_PER_BYTE = 12
#: A loop copies its inputs and outputs, so it must keep several times as much in cache.
_LEAST_GAIN = 10
#: Looks this many ops ahead for a smaller tensor at which to end a stretch.
_REACH = 4


def split_batches(
    nodes: Sequence[Node], results: Sequence[Value], constants: Collection[Value]
) -> list[Node]:
    """The schedule of a frozen program, with loops where main memory would be the limit."""
    last_read = {value: at for at, node in enumerate(nodes) for value in node.inputs}
    last_read |= dict.fromkeys(results, len(nodes))
    schedule: list[Node] = []

    def leaving(start: int, stop: int) -> list[Value]:
        made = (value for node in nodes[start:stop] for value in node.outputs)
        return [value for value in made if last_read.get(value, -1) >= stop]

    def add_run(start: int, end: int, samples: int) -> None:
        traffic = {at: _traffic(nodes[at], constants) for at in range(start, end)}
        room = _BYTES_PER_THREAD * native.expected_threads()
        sizes = {at: _chunk(samples, moved / room) for at, moved in traffic.items()}
        while start < end:
            size = min(sizes[at] for at in range(start, end))
            first = max(at for at in range(start, end) if sizes[at] == size) + 1
            stops = range(first, min(first + _REACH, end) + 1)
            _, stop = min((sum(map(_bytes, leaving(start, at))), at) for at in stops)
            stretch, outputs = nodes[start:stop], leaving(start, stop)
            copied = [v for v in (*_inputs(stretch), *outputs) if v not in constants]
            kept = sum(traffic[at] for at in range(start, stop) if sizes[at] < samples)
            is_worth = kept > _LEAST_GAIN * sum(map(_bytes, copied))
            schedule.extend([_loop(stretch, outputs, constants, size)] if is_worth else stretch)
            start = stop

    for samples, run in itertools.groupby(
        range(len(nodes)), lambda at: _samples(nodes[at], constants)
    ):
        places = list(run)
        if samples:
            add_run(places[0], places[-1] + 1, samples)
        else:
            schedule += [nodes[at] for at in places]
    return schedule


def _bytes(value: Value) -> int:
    return int(value.size * value.dtype.itemsize)


def _samples(node: Node, constants: Collection[Value]) -> int | None:
    """The batch size of an op whose samples do not interact, and whose weights are constant."""
    if node.name != "jax_bridge":
        return None
    call, values = node.params["call"], (*node.inputs, *node.outputs)
    batch = call.batch(node.inputs)
    named = zip((*call.operands, *call.wanted), values, strict=True)
    if call.hollow or any(each.literal is not None for each in node.inputs):
        return None
    if any((name in batch) == (value in constants) for name, value in named):
        return None
    if not all(isinstance(each.size, int) for each in values):
        return None
    return int(node.outputs[0].shape[0])


def _traffic(node: Node, constants: Collection[Value]) -> int:
    """The bytes of samples that an op reads and writes; 0 if its arithmetic takes longer."""
    moved = sum(_bytes(each) for each in (*node.inputs, *node.outputs) if each not in constants)
    positions = math.prod(node.outputs[0].shape[:-1])
    flops = 2 * positions * sum(each.size for each in node.inputs if each in constants)
    return moved if flops < _FLOPS_PER_BYTE * moved else 0


def _chunk(samples: int, excess: float) -> int:
    """The most samples that divide a batch that is `excess` times too large, or one."""
    most = max(1, int(samples / max(excess, 1)))
    return next(size for size in range(most, 0, -1) if samples % size == 0)


def _inputs(nodes: Sequence[Node]) -> list[Value]:
    made = {value for node in nodes for value in node.outputs}
    return list(dict.fromkeys(each for node in nodes for each in node.inputs if each not in made))


def _loop(
    nodes: Sequence[Node], outputs: list[Value], constants: Collection[Value], size: int
) -> Node:
    inputs = _inputs(nodes)

    def one(fixed: dict[Value, Any], chunks: list[Any]) -> list[Any]:
        values = fixed | dict(zip((v for v in inputs if v not in constants), chunks, strict=True))
        for node in nodes:
            results = emit.bind(node, *(values[each] for each in node.inputs))
            values.update(zip(node.outputs, results, strict=True))
        return [values[each] for each in outputs]

    def run(*arrays: Any) -> list[Any]:
        given = dict(zip(inputs, arrays, strict=True))
        fixed = {value: array for value, array in given.items() if value in constants}
        chunks = [a.reshape(-1, size, *a.shape[1:]) for v, a in given.items() if v not in fixed]
        results = jax.lax.map(functools.partial(one, fixed), chunks)
        return [each.reshape(value.shape) for each, value in zip(results, outputs, strict=True)]

    loop = Node("loop", inputs, {}, outputs, function=run, origin=nodes[0].origin)
    for value in outputs:
        value.node = loop
    return loop
