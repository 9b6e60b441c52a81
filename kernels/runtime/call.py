"""The `call` attribute of the custom call: kernels to try, by name, with their arguments.

Exported programs and JAX's compilation cache store this text. It holds no code, no address and
nothing about one CPU: the machine that runs it plans it, from the shapes it then has.
"""

from __future__ import annotations

import importlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import records, widening
from .plan import Plan
from .tensor import Decline, Tensor

VERSION = 1
TARGET = "jax_bridge_cpu_v1"

#: Kernels, oneDNN's among them, count elements in 32 bits.
_TOO_MANY_ELEMENTS = 2**31
_RECORDS = {kind.__name__: kind for kind in (records.Window, records.Activation, records.PostOps)}
_VIEWS = ("transpose", "swapaxes", "reshape", "channels_first", "channels_last")


@dataclass(frozen=True)
class Operand:
    """A tensor in a spec's `param`. It notes the views taken of it, for the kernel to get."""

    name: str
    shape: tuple[Any, ...]
    dtype: str
    views: tuple[tuple[Any, ...], ...] = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def __getattr__(self, view: str) -> Callable[..., Operand]:
        if view not in _VIEWS:
            raise AttributeError(
                f"a kernel's tensor has shape, size, ndim, dtype, {', '.join(_VIEWS)}"
            )

        def take(*arguments: Any) -> Operand:
            if view in ("reshape", "transpose") and not (arguments and np.iterable(arguments[0])):
                arguments = (arguments or tuple(range(self.ndim))[::-1],)  # as NumPy reads them
            if view == "reshape":
                (sizes,) = arguments
                rest = self.size // math.prod(size for size in sizes if size != -1)
                shape = tuple(rest if size == -1 else size for size in sizes)
            else:  # the sizes may be symbolic, so follow the axes by number
                axes = getattr(Tensor.dense(range(self.ndim), self.dtype), view)(*arguments).shape
                shape = tuple(self.shape[axis] for axis in axes)
            return replace(self, shape=shape, views=(*self.views, (view, *arguments)))

        return take


def resolve(name: str) -> Callable[..., None]:
    """The kernel `family.module.function`, from the `jax_bridge.kernels` package, by keywords."""
    module, _, function = name.rpartition(".")
    path = f"{__name__.rsplit('.', 2)[0]}.{module}"
    try:
        found = getattr(importlib.import_module(path), function, None) if module else None
    except ModuleNotFoundError as error:
        if not path.startswith(error.name or path):
            raise
        found = None
    if found is None or not hasattr(found, "by_keyword"):
        raise LookupError(f"there is no kernel named {name!r}")
    return found.by_keyword  # type: ignore[no-any-return]


def operands_in(value: Any) -> list[str]:
    """The names of the tensors in a kernel's arguments."""
    if isinstance(value, Operand):
        return [value.name]
    parts = value.values() if isinstance(value, Mapping) else value
    is_container = isinstance(value, Mapping | tuple | list)
    return [name for part in parts for name in operands_in(part)] if is_container else []


def encode(
    kernels: Sequence[tuple[str, Mapping[str, Any]]],
    slots: Sequence[str],
    tokens: Mapping[str, str],
) -> str:
    """The text of a call. `slots` names its operands, then its results."""

    def plain(value: Any) -> Any:
        if isinstance(value, Operand):
            return {"tensor": slots.index(value.name), "views": plain(value.views)}
        if type(value) in _RECORDS.values():
            return {"record": type(value).__name__, "fields": plain(tuple(value))}
        if isinstance(value, tuple | list):
            return [plain(part) for part in value]
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        raise Decline(f"{value} is not known until run time")

    content = {
        "version": VERSION,
        "kernels": [[name, {k: plain(v) for k, v in values.items()}] for name, values in kernels],
        "constants": [tokens.get(name) for name in slots],
    }
    return json.dumps(content, separators=(",", ":"))


def plan(
    text: str, types: Sequence[tuple[Sequence[int], str]], results: int, threads: int
) -> tuple[str, Plan]:
    """The kernel whose plan for a call has the best `Plan.rank`, the earliest winning ties.

    `types` gives the shape and dtype of each buffer; the last `results` of them are results.
    """
    content = json.loads(text)
    if content["version"] > VERSION:
        raise Decline(f"format {content['version']} is from a newer jax-bridge; upgrade to run it")
    tensors = [
        Tensor.dense(shape, dtype, slot=slot, token=token)
        for slot, ((shape, dtype), token) in enumerate(
            zip(types, content["constants"], strict=True)
        )
    ]
    if not all(tensor.size for tensor in tensors):
        raise Decline("a tensor is empty")
    if any(tensor.size >= _TOO_MANY_ELEMENTS for tensor in tensors):
        raise Decline("a tensor has 2**31 elements or more")
    offers, refusals = [], []
    for name, values in content["kernels"]:
        try:
            made = _attempt(resolve(name), values, tensors, results, threads)
        except Decline as refusal:
            refusals.append(f"{name}: {refusal}")
            continue
        _check_writes(name, made, range(len(tensors) - results, len(tensors)))
        offers.append((name, made))
        if not any(made.rank):
            break
    if not offers:
        raise Decline("; ".join(refusals))
    return min(offers, key=lambda offer: offer[1].rank)


def _attempt(
    kernel: Callable[..., None],
    values: Mapping[str, Any],
    tensors: Sequence[Tensor],
    results: int,
    threads: int,
) -> Plan:
    """A kernel's plan for the tensors as they are, or else with some widened to float32."""
    refusals = []
    for chosen in widening.choices(tensors):
        made = Plan(threads)
        try:
            with widening.as_float32(made, tensors[:-results], tensors[-results:], chosen) as given:
                kernel(made, **{key: _decode(value, given) for key, value in values.items()})
            return made
        except Decline as refusal:
            refusals.append(str(refusal))
    raise Decline("; ".join(dict.fromkeys(refusals)))


def _decode(value: Any, tensors: Sequence[Tensor]) -> Any:
    if isinstance(value, list):
        return tuple(_decode(part, tensors) for part in value)
    if not isinstance(value, dict):
        return value
    if "record" in value:
        return _RECORDS[value["record"]](*_decode(value["fields"], tensors))
    tensor = tensors[value["tensor"]]
    for view, *arguments in value["views"]:
        tensor = getattr(tensor, _VIEWS[_VIEWS.index(view)])(*arguments)
    return tensor


def _check_writes(name: str, made: Plan, results: range) -> None:
    arguments = (argument for step in made.steps for argument in step.arguments)
    written = {each.tensor.buffer.slot for each in arguments if each.written} - {None}
    if written != set(results):
        raise ValueError(f"{name} must write each of the op's outputs and none of its inputs")
