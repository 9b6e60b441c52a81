"""A dense convolution's three kernels beside the same sums in float64 NumPy."""

import itertools
from dataclasses import dataclass

import numpy as np
from jax_bridge.kernels.halide import costs
from jax_bridge.kernels.runtime import call
from jax_bridge.kernels.runtime.plan import Plan
from jax_bridge.kernels.runtime.records import Activation, PostOps, Window

from tests.kernels.direct import run_kernel

#: Each kernel's result, and its names for the source, the weights and the convolution's result.
ROLES = {
    "forward": ("y", "src", "weights", "dst"),
    "backward_data": ("x", "diff_src", "weights", "diff_dst"),
    "backward_weights": ("w", "src", "diff_weights", "diff_dst"),
}


@dataclass
class Problem:
    """`x` and `y` are channels last and `w` is (*window, I, O), until a kernel is given them."""

    batch: int
    sizes: tuple[int, ...]
    inputs: int
    outputs: int
    window: Window
    oihw: bool = False

    def __post_init__(self):
        w = self.window
        axes = zip(self.sizes, w.low, w.high, w.extent, w.strides, strict=True)
        positions = [(n + low + high - extent) // s + 1 for n, low, high, extent, s in axes]
        self.shapes = {
            "x": (self.batch, *self.sizes, self.inputs),
            "w": (*w.size, self.inputs, self.outputs),
            "y": (self.batch, *positions, self.outputs),
        }

    def arrays(self, function, post_ops=False):
        """Seeded inputs for a kernel."""
        shapes = dict(self.shapes)
        result = shapes.pop(ROLES[function][0])
        if post_ops:
            shapes |= {"scale": result[-1:], "bias": result[-1:], "residual": result}
        rng = np.random.default_rng(0)
        return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    def run(self, family, function, arrays, exact=False):
        result, *names = ROLES[function]
        rank = len(self.sizes)
        to_oihw = (rank + 1, rank, *range(rank))
        stored = to_oihw if self.oihw else range(rank + 2)
        shapes = self.shapes | {"w": tuple(self.shapes["w"][axis] for axis in stored)}

        def bind(x, w, y, scale=None, bias=None, residual=None):
            tensors = (
                x.channels_first(),
                w if self.oihw else w.transpose(to_oihw),
                y.channels_first(),
            )
            values = dict(
                zip(names, tensors, strict=True), window=self.window, groups=1, exact=exact
            )
            if function == "backward_weights":
                return values
            fused = residual and (scale, bias, residual.channels_first(), Activation("clip", 0, 6))
            return values | {"post_ops": PostOps(*fused or ())}

        inputs = {k: v.transpose(stored).copy() if k == "w" else v for k, v in arrays.items()}
        got = run_kernel(f"halide.{family}.{function}", inputs, {result: shapes[result]}, bind)
        return got["w"].transpose(np.argsort(stored)) if result == "w" else got[result]

    @np.errstate(invalid="ignore")
    def expected(self, function, arrays):
        result, window = ROLES[function][0], self.window
        values = {name: np.zeros(shape) for name, shape in self.shapes.items()}
        values |= {name: array.astype(np.float64) for name, array in arrays.items()}
        margin = max(map(abs, (*window.low, *window.high))) + 1
        x = np.pad(values["x"], [(0, 0), *[(margin, margin)] * len(self.sizes), (0, 0)])
        w, y = values["w"], values["y"]
        for tap in itertools.product(*map(range, window.size)):
            starts = margin - np.array(window.low) + np.multiply(tap, window.dilations)
            axes = zip(starts, y.shape[1:-1], window.strides, strict=True)
            seen = x[:, *(slice(at, at + (n - 1) * s + 1, s) for at, n, s in axes)]
            if result == "y":
                y += np.tensordot(seen, w[tap], 1)
            elif result == "x":
                seen += np.tensordot(y, w[tap].T, 1)
            else:
                w[tap] = seen.reshape(-1, self.inputs).T @ y.reshape(-1, self.outputs)
        want = (
            x[:, *[slice(margin, -margin)] * len(self.sizes)] if result == "x" else values[result]
        )
        if "residual" in arrays:
            want = np.clip(want * values["scale"] + values["bias"] + values["residual"], 0, 6)
        return want

    def check(self, family, function, arrays):
        """NaN and infinity are in the right places, and the rest is within 1e-5 in norm."""
        got, want = self.run(family, function, arrays), self.expected(function, arrays)
        finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~finite], want[~finite])
        tolerance = 1e-4 if "residual" in arrays else 1e-5  # clipping shrinks the norm
        assert np.linalg.norm(got[finite] - want[finite]) <= tolerance * np.linalg.norm(
            want[finite]
        )


def plan_at_random(monkeypatch, rng):
    """Makes kernels cut their work in any way they know, for any machine.

    Plans are kept by shape, so a test that calls this needs a shape of its own.
    """

    def other(_):
        plan = Plan(threads)
        plan.cache_bytes = cache_bytes
        return plan

    threads, cache_bytes = int(rng.choice([1, 2, 7, 64])), int(rng.choice([2**14, 2**17, 2**20]))
    monkeypatch.setattr(call, "Plan", other)
    monkeypatch.setattr(costs, "parallel", lambda *_: rng.random() * 1e15)
