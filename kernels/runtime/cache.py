"""Answers the executor's requests for plans, and bounds how many are kept.

A plan that was dropped is made again when its call next runs, so no program ever loses one.
"""

import atexit
import functools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from . import call, native
from .compiled import Compiled, compile_plan

#: Several times the distinct calls of a large model's training step.
CAPACITY = 4096

_DTYPES = {  # XLA_FFI_DataType
    1: "bool", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "uint8", 7: "uint16",
    8: "uint32", 9: "uint64", 10: "float16", 11: "float32", 12: "float64", 16: "bfloat16",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Entry:
    """A plan that the executor holds."""

    text: str
    shapes: tuple[tuple[int, ...], ...]
    threads: int
    kernel: str
    steps: tuple[str, ...]
    compiled: Compiled
    tokens: frozenset[str]

    @property
    def calls(self) -> int:
        return int(self.compiled.pointer.calls)

    @property
    def seconds(self) -> float:
        return int(self.compiled.pointer.nanoseconds) / 1e9


_entries: dict[Entry, None] = {}


def entries() -> list[Entry]:
    """The plans held now, with how often and how long each has run."""
    return list(_entries)


def forget(tokens: Collection[str]) -> None:
    """Drops the plans that hold any of these weights in packed form."""
    _drop([entry for entry in entries() if not entry.tokens.isdisjoint(tokens)])


def _drop(unwanted: Collection[Entry]) -> None:
    for entry in unwanted:
        if native.load().lib.jb_forget(entry.compiled.pointer):
            _entries.pop(entry, None)


def _plan(text: str, buffers: Any, operands: int, results: int, threads: int) -> Entry:
    types = [
        (tuple(buffer.shape[0 : buffer.rank]) if buffer.rank else (), _DTYPES[buffer.dtype])
        for buffer in buffers[0 : operands + results]
    ]
    kernel, plan = call.plan(text, types, results, threads)
    used = [argument.tensor.buffer for step in plan.steps for argument in step.arguments]
    # A token such as `a.b` names a view of the weight `a`.
    tokens = frozenset(b.token.partition(".")[0] for b in used if b.token and b.slot is not None)
    shapes = tuple(shape for shape, _ in types)
    steps = tuple(step.name for step in plan.steps)
    return Entry(text, shapes, threads, kernel, steps, compile_plan(plan.steps, buffers), tokens)


@functools.cache
def handler() -> Any:
    """The address of the custom call's handler, ready to register with XLA."""
    ffi, lib = native.load().ffi, native.load().lib

    def planner(text: Any, size: int, *buffers_and_counts: Any) -> Any:
        try:
            if len(_entries) >= CAPACITY:
                by_age = sorted(entries(), key=lambda entry: entry.compiled.pointer.last_used)
                _drop(by_age[: len(by_age) - CAPACITY * 3 // 4])
            entry = _plan(ffi.unpack(text, size).decode(), *buffers_and_counts)
        except BaseException as error:  # nothing may unwind into XLA
            lib.jb_fail(f"{type(error).__name__}: {error}".encode(errors="replace"))
            return ffi.NULL
        entry.compiled.pointer.running = 1
        _entries[entry] = None
        return entry.compiled.pointer

    callback = ffi.callback("jb_planner", planner)
    lib.jb_set_planner(callback)
    atexit.register(_close, callback)
    return int(ffi.cast("uintptr_t", lib.jb_handler()))


def _close(*kept: Any) -> None:
    """Stops planning, and leaves the plans in memory for calls that are still in flight."""
    import ctypes

    import jax

    try:
        jax.effects_barrier()
    finally:
        native.load().lib.jb_set_planner(native.load().ffi.NULL)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((kept, entries())))
