"""Adds a compiled Halide pipeline to a plan."""

import ctypes
import functools
import json
from typing import Any

import numpy as np

from ..runtime import native
from ..runtime.plan import Argument, Plan, Step
from ..runtime.tensor import Tensor

#: Halide's `halide_type_code_t`. Pipelines take a bfloat16 as its bits.
_TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 1}


def storage(plan: Plan, *tensors: Tensor | None) -> str:
    """The type of these tensors, for the pipelines that are compiled for bfloat16 too."""
    if all(each.dtype == "bfloat16" for each in tensors if each):
        return "bfloat16"
    plan.require_float32(*tensors)
    return "float32"


def add(plan: Plan, name: str, /, **values: Tensor | float) -> None:
    """Appends the pipeline `module.name`, with a tensor or a number for each of its arguments.

    Halide sees a tensor's axes in reverse: the last axis here is dimension 0 there.
    """
    module, function = name.split(".")
    library = f"pipelines.{module}.{plan.target.name}"
    signature = _signatures(library)[function]
    names = [*signature["inputs"], *signature["outputs"]]
    if values.keys() != set(names):
        raise TypeError(f"the pipeline {name} takes {names}, not {list(values)}")
    arguments = []
    for each in names:
        value = values[each]
        if isinstance(value, Tensor):
            reach = sum(abs(s) * (n - 1) for s, n in zip(value.strides, value.shape, strict=True))
            plan.require(
                max(reach, value.size) * value.itemsize < 2**31, "a tensor of 2 GiB or more"
            )
            arguments.append(Argument(value, each in signature["outputs"], _describe(value)))
        else:
            declared = signature["inputs"][each]
            dtype = "bool" if declared == "uint1" else declared
            arguments.append(Argument(plan.literal(value, dtype), written=False))

    def create() -> dict[str, Any]:
        entry = getattr(_library(library), f"{module}_{function}_argv")
        return {
            "pipeline": native.load().ffi.cast("void *", ctypes.cast(entry, ctypes.c_void_p).value)
        }

    plan.steps.append(Step(f"halide:{name}", tuple(arguments), create))


@functools.cache
def _signatures(library: str) -> Any:
    return json.loads((native.FOLDER / f"{library}.json").read_text())


@functools.cache
def _library(library: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(native.FOLDER / f"{library}.so"))


def _describe(tensor: Tensor) -> Any:
    """A halide_buffer_t without its address, which the executor fills in on each call."""
    ffi = native.load().ffi
    axes = list(zip(tensor.shape, tensor.strides, strict=True))[::-1]
    if axes and axes[0][0] == 1:
        axes[0] = (1, 1)  # pipelines want stride 1 innermost, and one element has any stride
    dimensions = ffi.new("halide_dimension_t[]", [(0, size, stride) for size, stride in axes])
    kind = _TYPE_CODES[tensor.dtype.rstrip("0123456789")]
    element = (kind, 8 * np.dtype(tensor.dtype).itemsize, 1)
    buffer = ffi.new(
        "halide_buffer_t *", {"type": element, "dimensions": len(axes), "dim": dimensions}
    )
    return ffi.gc(buffer, lambda _, keep=dimensions: None)
