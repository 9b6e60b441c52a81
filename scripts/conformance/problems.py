"""Turns a shape into calls of `ops`, each with its inputs and its float64 answers."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import jax_bridge
from jax_bridge import ops

from . import oracle
from .oracle import Arrays, Sketch
from .shapes import Shape

#: Up to this many values a tensor is compared element by element.
MOST_COMPARED = 1 << 18
#: A prime, so that repeating the noise lines up with no axis.
_NOISE = 1_000_003


@dataclass(frozen=True)
class Problem:
    """One op on one shape. Tensors have channels last, and filters are HWIO."""

    label: str
    op: str
    attributes: dict[str, Any]
    tensors: Arrays
    out_grad: np.ndarray
    sketch: Sketch
    #: The sketch of `out` and of each gradient, from the tensors and `out_grad` in float64.
    solve: Callable[..., Arrays]
    library: ModuleType = ops

    def answers(self) -> Arrays:
        given = self.tensors | {"dy": self.out_grad}
        return self.solve(**{name: each.astype(np.float64) for name, each in given.items()})


def of(shape: Shape) -> Iterator[Problem]:
    """Each mode of the op that a shape is for."""
    make = {"conv": _convolutions, "deconv": _convolutions, "pool": _pools}
    return make.get(shape.driver, _norms)(shape)


def _convolutions(shape: Shape) -> Iterator[Problem]:
    is_transposed, groups = shape.driver == "deconv", shape.groups
    channels = (shape.outputs, shape.inputs) if is_transposed else (shape.inputs, shape.outputs)
    source = "x" if is_transposed else "input"
    sketch = _sketch(shape, groups)
    window = _window(shape)

    def solve(filter: np.ndarray, bias: np.ndarray, dy: np.ndarray, **rest: np.ndarray) -> Arrays:
        if is_transposed:
            axes = [axis._replace(input=axis.output, output=axis.input) for axis in shape.axes]
            dx, y, dw = oracle.convolution(dy, filter, rest[source], axes, groups, sketch)
        else:
            y, dx, dw = oracle.convolution(rest[source], filter, dy, shape.axes, groups, sketch)
        sums = dy.reshape(-1, shape.outputs).sum(0)
        return {"out": y + sketch(bias), f"{source}_grad": dx, "filter_grad": dw, "bias_grad": sums}

    tensors = {
        source: _noise(shape.source, 0) + 0.5,
        "filter": _noise((*window.pop("kernel_size"), channels[0] // groups, channels[1]), 1),
        "bias": _noise((shape.outputs,), 2),
    }
    op = f"conv{len(shape.axes)}d{'_transpose' * is_transposed}"
    yield Problem(op, op, window | {"groups": groups}, tensors, _noise(shape.result), sketch, solve)


def _pools(shape: Shape) -> Iterator[Problem]:
    window, sketch = _window(shape), _sketch(shape, 1)
    if any(axis.dilation > 1 or axis.high <= -axis.stride for axis in shape.axes):
        op, library = "window_pool", _window_pool()
    else:
        op, library = f"pool{len(shape.axes)}d", ops
        window["paddings"] = [max(each, 0) for each in window["paddings"]]
        del window["dilations"]
    modes: dict[str, tuple[dict[str, Any], Callable[..., Arrays]]] = {
        "max": ({"pooling_type": "max"}, oracle.max_pool)
    }
    for label, exclusive in (("exclusive average", True), ("inclusive average", False)):
        average = functools.partial(oracle.average_pool, exclusive=exclusive)
        modes[label] = {"pooling_type": "avg", "exclusive": exclusive}, average
    tensors, out_grad = {"x": _noise(shape.source, 0)}, _noise(shape.result)
    for label, (mode, solve) in modes.items():
        sketched = _sketched(sketch, solve, axes=shape.axes)
        yield Problem(label, op, window | mode, tensors, out_grad, sketch, sketched, library)


def _norms(shape: Shape) -> Iterator[Problem]:
    groups = shape.groups if shape.driver == "gnorm" else None
    scale, bias, mean, spread = (_noise((shape.inputs,), seed) for seed in (1, 2, 4, 5))
    tensors = {"x": _noise(shape.source, 0) + 0.5, "scale": scale, "bias": bias}
    sketch, attributes = _sketch(shape, 1), {"epsilon": shape.epsilon}
    solve = _sketched(sketch, oracle.norm, groups=groups, epsilon=shape.epsilon)
    common = _noise(shape.result), sketch, solve
    if groups:
        yield Problem("group_norm", "group_norm", attributes | {"groups": groups}, tensors, *common)
        return
    yield Problem("training", "batch_norm", attributes, tensors, *common)
    given = tensors | {"mean": mean, "variance": 0.5 + spread**2}
    yield Problem("inference", "batch_norm", attributes | {"is_test": True}, given, *common)


def _window(shape: Shape) -> dict[str, Any]:
    return {
        "kernel_size": [axis.size for axis in shape.axes],
        "strides": [axis.stride for axis in shape.axes],
        "dilations": [axis.dilation for axis in shape.axes],
        "paddings": [side for axis in shape.axes for side in (axis.low, axis.high)],
    }


def _sketch(shape: Shape, groups: int) -> Sketch:
    return Sketch(groups if shape.values > MOST_COMPARED else None)


def _sketched(sketch: Sketch, solve: Callable[..., Arrays], **fixed: Any) -> Callable[..., Arrays]:
    return lambda **given: {
        name: sketch(each) if each.ndim > 1 else each
        for name, each in solve(**given, **fixed).items()
    }


def _noise(shape: tuple[int, ...], seed: int = 3) -> np.ndarray:
    size = math.prod(shape)
    return np.resize(_period(seed)[:size], size).reshape(shape)


@functools.cache
def _period(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(_NOISE, np.float32)


@functools.cache
def _window_pool() -> ModuleType:
    return jax_bridge.load(Path(__file__).with_name("window_pool.yaml"))
