"""`python -m scripts.benchmark_ops [WORD...]` times single ops on their kernels and on XLA.

It prints a Markdown table of microseconds. Each figure is the least of many calls, with the
contenders taking turns. The rules by which ops choose between a kernel and XLA come from here.
"""

import argparse
import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_bridge import freeze, ops

_IMPLEMENTATIONS = ("xla", "auto", "halide", "onednn")
_MODES = ("forward", "frozen", "gradient")


@dataclass(frozen=True)
class Case:
    """A call. The first tensor is the data, and the others are the weights."""

    op: str
    shapes: Mapping[str, tuple[int, ...]]
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        shapes = ("x".join(map(str, shape)) for shape in self.shapes.values())
        shown = (f"{k}={v}" for k, v in self.attributes.items() if "format" not in k)
        return " ".join([self.op, *shapes, *shown])

    def step(self, implementation: str, mode: str, dtype: str) -> Callable[[], Any]:
        """The compiled call on seeded tensors."""
        random = np.random.default_rng(0)
        tensors = {
            name: jnp.asarray(random.standard_normal(shape) / 8, dtype)
            for name, shape in self.shapes.items()
        }

        def run(given: Any) -> jax.Array:
            op = getattr(ops, self.op)
            return jax.tree.leaves(op(**given, **self.attributes, implementation=implementation))[0]

        def both(given: Any, change: jax.Array) -> Any:
            out, pullback = jax.vjp(run, given)
            return out, pullback(change)

        if mode == "gradient":
            change, compiled = jax.jit(run)(tensors), jax.jit(both)
            return lambda: compiled(tensors, change)
        first, *rest = tensors
        weights, data = {name: tensors[name] for name in rest}, tensors[first]
        if mode == "frozen":
            frozen = freeze(lambda weights, x: run(weights | {first: x}), weights)
            return lambda: frozen(data)
        compiled = jax.jit(run)
        return lambda: compiled(tensors)


def cases() -> Iterator[Case]:
    last = {"data_format": "NHWC"}
    for m, k, n in [
        (1, 64, 64), (32, 64, 64), (1, 512, 1000), (1, 2048, 2048), (8, 2048, 1000),
        (32, 784, 256), (128, 128, 128), (256, 256, 256), (197, 768, 3072), (1024, 1024, 1024),
        (8192, 64, 64), (4096, 256, 10),
    ]:  # fmt: skip
        yield Case("matmul", {"x": (m, k), "y": (k, n), "bias": (n,)})
    yield Case("matmul", {"x": (12, 197, 64), "y": (12, 64, 197)})
    for rows, width in [(1, 64), (8, 1000), (128, 128), (8192, 16), (2364, 197), (1024, 4096)]:
        for op in ("softmax", "log_softmax"):
            yield Case(op, {"x": (rows, width)})
        yield Case("layer_norm", {"x": (rows, width), "scale": (width,), "bias": (width,)})
        yield Case("rms_norm", {"x": (rows, width), "scale": (width,)})
    for shape in [
        (1, 16, 4, 32),
        (8, 64, 4, 32),
        (1, 197, 12, 64),
        (8, 128, 8, 64),
        (1, 1024, 8, 64),
    ]:
        yield Case("scaled_dot_product_attention", dict.fromkeys(["query", "key", "value"], shape))
    for op in ("relu", "gelu", "mish", "elu", "swish", "tanh"):
        yield Case(op, {"x": (256, 1024)})
    for size, wide, narrow, window in [(56, 64, 64, 3), (14, 256, 256, 3), (28, 512, 128, 1)]:
        shapes = {"input": (1, size, size, wide), "filter": (window, window, wide, narrow)}
        options = {"filter_format": "HWIO", "paddings": window // 2, "fuse_activation": "relu"}
        yield Case("conv2d", shapes, last | options)
    shapes = {"input": (1, 56, 56, 144), "filter": (3, 3, 1, 144)}
    yield Case("depthwise_conv2d", shapes, last | {"filter_format": "HWIO", "paddings": 1})
    for image in [(1, 4, 4, 16), (8, 56, 56, 64)]:
        yield Case("batch_norm", {"x": image}, last)
        yield Case("group_norm", {"x": image}, last | {"groups": 8})
        for window in (2, 3):
            yield Case("pool2d", {"x": image}, last | {"kernel_size": window, "strides": 2})
    for image in [(1, 128, 128, 3), (2, 32, 32, 64)]:
        doubled = last | {"scale": 2, "align_corners": False}
        yield Case("lrn", {"x": image}, last)
        yield Case("nearest_interp", {"x": image}, doubled)
        yield Case("bilinear_interp", {"x": image}, doubled | {"align_mode": 0})
    for op, gates in (("lstm", 4), ("gru", 3)):
        for batch, steps, hidden in [(1, 8, 32), (1, 100, 256), (32, 50, 256)]:
            weights = (1, gates * hidden, hidden)
            x = batch, steps, hidden
            yield Case(op, {"x": x, "weight_ih": weights, "weight_hh": (1, *weights)})


def race(steps: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, float]:
    """The least time of each step, in microseconds."""
    best = dict.fromkeys(steps, math.inf)
    for _ in range(4):
        for name, step in steps.items():
            deadline = time.perf_counter() + seconds / 4
            while (start := time.perf_counter()) < deadline:
                jax.block_until_ready(step())
                best[name] = min(best[name], 1e6 * (time.perf_counter() - start))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the cases that start with one of these")
    parser.add_argument("--mode", action="append", choices=_MODES)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each figure")
    options = parser.parse_args()
    print(f"| {options.dtype} | mode | {' | '.join(_IMPLEMENTATIONS)} |\n|{'---|' * 6}")
    for case in cases():
        if not str(case).startswith(tuple(options.words) or ""):
            continue
        for mode in options.mode or _MODES:
            steps = {}
            for name in _IMPLEMENTATIONS:
                with contextlib.suppress(NotImplementedError, ValueError):  # it has no such kernel
                    jax.block_until_ready((step := case.step(name, mode, options.dtype))())
                    steps[name] = step
            best = race(steps, options.seconds)
            cells = (f"{best[name]:.0f}" if name in best else "" for name in _IMPLEMENTATIONS)
            print(f"| {case} | {mode} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
