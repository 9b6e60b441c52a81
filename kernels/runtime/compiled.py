"""Lays a plan out for the executor, and does its weight-only steps once."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from . import native
from .plan import Step
from .tensor import Buffer

_ALIGNMENT = 128


class Compiled:
    """A `jb_plan`, with all that it points to."""

    def __init__(
        self, steps: Sequence[Step], held: Mapping[Buffer, np.ndarray], slots: Sequence[Buffer] = ()
    ) -> None:
        """`held` gives lasting storage for some scratch buffers. A task is handed its `slots`."""
        ffi = native.load().ffi
        self._held, self._slots = held, {buffer: slot for slot, buffer in enumerate(slots)}
        self._offsets, scratch_bytes = share_scratch(steps, {*held, *slots})
        self._steps = steps
        self._functions = [step.create() for step in steps]
        self._arguments = [ffi.new("jb_argument[]", self._place(step)) for step in steps]
        self._table = ffi.new(
            "jb_step[]",
            [
                {**function, "argument_count": len(arguments), "arguments": arguments}
                for function, arguments in zip(self._functions, self._arguments, strict=True)
            ],
        )
        self.pointer = ffi.new(
            "jb_plan *", [native.engine(), len(steps), self._table, scratch_bytes]
        )

    def run(self, buffers: Any) -> None:
        """Runs the steps on an array of `jb_buffer`."""
        loaded = native.load()
        if error := loaded.lib.jb_run(self.pointer, buffers):
            raise RuntimeError(loaded.ffi.string(error).decode())

    def _place(self, step: Step) -> list[tuple[int, int, int, Any]]:
        loaded = native.load()
        placed = []
        for argument in step.arguments:
            tensor, buffer = argument.tensor, argument.tensor.buffer
            if (slot := self._slots.get(buffer, buffer.slot)) is not None:
                start = 0
            elif (data := self._held.get(buffer, buffer.data)) is not None:
                slot, start = loaded.lib.JB_ADDRESS, data.ctypes.data
            else:
                slot, start = loaded.lib.JB_SCRATCH, self._offsets[buffer]
            offset = start + tensor.offset * tensor.itemsize
            placed.append((slot, argument.role, offset, argument.layout or loaded.ffi.NULL))
        return placed


def share_scratch(steps: Sequence[Step], held: Collection[Buffer]) -> tuple[dict[Buffer, int], int]:
    """Each scratch buffer's offset, and the bytes that all need.

    A buffer takes the first gap that fits, and gives it up after the last step that uses it.
    """
    uses = [
        (index, buffer)
        for index, step in enumerate(steps)
        for buffer in (argument.tensor.buffer for argument in step.arguments)
        if buffer.slot is None and buffer.data is None and buffer not in held
    ]
    last_use = {buffer: index for index, buffer in uses}
    offsets: dict[Buffer, int] = {}
    live: list[tuple[int, int, int]] = []  # start, end and last use
    total = 0
    for index, buffer in uses:
        if buffer in offsets:
            continue
        live = sorted(each for each in live if each[2] >= index)
        start, size = 0, -(-buffer.nbytes // _ALIGNMENT) * _ALIGNMENT
        for begin, end, _ in live:
            if start + size <= begin:
                break
            start = max(start, end)
        offsets[buffer], total = start, max(total, start + size)
        live.append((start, start + size, last_use[buffer]))
    return offsets, total


#: Packed weights by content. Plans for different input shapes share them.
_packed: weakref.WeakValueDictionary[object, np.ndarray] = weakref.WeakValueDictionary()


def packed_bytes() -> int:
    """How much memory packed weights hold now."""
    return sum(array.nbytes for array in list(_packed.values()))


def split_fixed(steps: Sequence[Step], varying: set[Buffer]) -> tuple[list[Step], list[Step]]:
    """The steps that depend on nothing in `varying`, and the rest."""

    def varies(step: Step) -> bool:
        return any(argument.tensor.buffer in varying for argument in step.arguments)

    while True:
        written = {
            a.tensor.buffer for step in steps if varies(step) for a in step.arguments if a.written
        }
        if written <= varying:
            return [s for s in steps if not varies(s)], [s for s in steps if varies(s)]
        varying = varying | written


def compile_plan(steps: Sequence[Step], buffers: Any) -> Compiled:
    """Compiles the steps that each call needs, having run the others on this call's buffers."""
    given = (a.tensor for step in steps for a in step.arguments if a.tensor.buffer.slot is not None)
    once, always = split_fixed(steps, {each.buffer for each in given if not each.is_constant})
    needed = {argument.tensor.buffer for step in always for argument in step.arguments}
    numbers: dict[Buffer, int] = {}

    def content(step: Step) -> object:
        tensors = [argument.tensor for argument in step.arguments]
        return step.name, step.settings, *(
            (t.buffer.token or numbers.setdefault(t.buffer, len(numbers)),
             t.dtype, t.shape, t.strides, t.offset)
            for t in tensors
        )  # fmt: skip

    recipe = tuple(content(step) for step in once)
    keys = {buffer: (recipe, number) for buffer, number in numbers.items() if buffer in needed}
    held = {
        buffer: array for buffer, key in keys.items() if (array := _packed.get(key)) is not None
    }
    if len(held) < len(keys):
        held = {buffer: _allocate(buffer.nbytes) for buffer in keys}
        Compiled(once, held).run(buffers)
        _packed.update({keys[buffer]: array for buffer, array in held.items()})
    return Compiled(always, held)


def _allocate(nbytes: int) -> np.ndarray:
    raw = np.empty(nbytes + _ALIGNMENT, np.uint8)  # NumPy asks for huge pages under large arrays
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + nbytes]
