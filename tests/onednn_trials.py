"""Convolutions on oneDNN in each type, between guard pages and in both orders of tasks.

oneDNN has different code for each type, instruction set and kind of shape, and some of it is wrong:
see `kernels/onednn/faults.py`. `python -m tests.onednn_trials SEED COUNT` runs the known cases and
then random ones. It names each on standard error first, and at the end prints how many oneDNN took.
"""

import faulthandler
import math
import random
import sys
from typing import NamedTuple

import numpy as np
from jax_bridge.kernels.runtime import call as stored
from jax_bridge.kernels.runtime.records import Activation, PostOps, Window
from jax_bridge.kernels.runtime.tensor import Decline

from .guard_pages import run_plan
from .kernels.convolution import ROLES, Problem

CHANNELS = 1, 2, 3, 4, 8, 16, 17, 24, 33, 64, 70, 128, 200, 520


class Trial(NamedTuple):
    function: str
    dtype: str
    #: The batch, the groups, and one group's input and output channels.
    counts: tuple
    #: For each axis: its length, and the window's size, stride, dilation and two paddings.
    axes: list
    #: Any of bias, residual, relu, zero (a zero point) and narrow (a result of `dtype`).
    extras: str = ""
    threads: int = 2


#: The cases behind `faults.py`, in its order. Without it, each fails on some kind of AVX-512.
KNOWN = [
    Trial("backward_data", "float32", (3, 1, 4, 520), [(16, 5, 1, 2, 2, 0), (2, 3, 4, 1, 1, 1)]),
    Trial("backward_weights", "bfloat16", (2, 1, 17, 16), [(40, 3, 1, 3, 3, 3)] * 2, "narrow"),
    Trial("backward_weights", "float32", (3, 1, 4, 3), [(44, 1, 2, 1, 0, 0)]),
    Trial("backward_weights", "float32", (3, 1, 1, 70),
          [(5, 5, 2, 1, 3, 4), (6, 5, 1, 1, 2, 0), (1, 2, 2, 1, 1, 0)]),
    Trial("backward_data", "uint8", (2, 1, 3, 16),
          [(5, 1, 4, 1, 0, 0), (27, 5, 2, 1, 1, 3)], "bias zero"),
    Trial("forward", "uint8", (2, 1, 64, 3), [(2, 3, 2, 1, 0, 1), (1, 1, 2, 1, 1, 0)], "zero"),
    Trial("forward", "int8", (2, 2, 16, 4), [(22, 5, 1, 2, 2, 2), (1, 1, 1, 1, 0, 0)], threads=16),
    Trial("forward", "uint8", (2, 2, 1, 70), [(10, 3, 1, 1, 1, 2), (13, 2, 2, 1, 0, 1)], "zero"),
    Trial("forward", "bfloat16", (1, 1, 1, 32), [(263, 7, 2, 1, 3, 0)], threads=64),
    Trial("forward", "bfloat16", (2, 1, 1, 24),
          [(1, 3, 2, 1, 3, 1), (3, 3, 1, 1, 1, 1), (6, 3, 3, 1, 1, 0)]),
    Trial("forward", "uint8", (1, 1, 32, 64), [(8, 4, 4, 1, 3, 0)], "narrow"),
    Trial("backward_data", "uint8", (2, 1, 4, 8), [(5, 3, 2, 1, 1, 1), (7, 3, 2, 1, 1, 1)], "zero"),
]  # fmt: skip


def draw(seed):
    pick = random.Random(seed).choice
    while True:
        rank, groups, axes = pick([1, 2, 2, 2, 3]), pick([1, 1, 1, 2, 8, 19]), []
        for _ in range(rank):
            size, stride = pick([1, 2, 3, 3, 4, 5, 7]), pick([1, 1, 2, 2, 3, 4])
            extent = (size - 1) * (dilation := pick([1, 1, 1, 1, 2, 3])) + 1
            low, high = (pick([0, size // 2, pick(range(extent + 1))]) for _ in range(2))
            length = max(extent - low - high, 1) + pick(range(pick([3, (300, 40, 8)[rank - 1]])))
            axes.append((length, size, stride, dilation, low, high))
        widths = [pick(CHANNELS if groups < 3 else [1, 1, 1, 1, 4]) for _ in range(2)]
        weights = math.prod([groups**2, *widths, *(axis[1] for axis in axes)])
        if weights < 3e5 and weights * math.prod(axis[0] for axis in axes) < 3e7:
            break
    dtype = pick(["float32", "bfloat16", "int8", "uint8"])
    function = pick(list(ROLES)[: 2 if "int" in dtype else 3])
    extras = [each for each in ("bias", "residual", "relu", "zero", "narrow") if pick([0, 1])]
    counts = pick([1, 2, 3]), groups, *widths
    return Trial(function, dtype, counts, axes, " ".join(extras), pick([1, 2, 5, 16, 64]))


def data(trial):
    """The window, the operands and the right result. Values are small, so every sum is exact."""
    (batch, groups, *widths), (sizes, *window) = trial.counts, zip(*trial.axes, strict=True)
    problem = Problem(batch, sizes, *(groups * each for each in widths), Window(*window))
    result, rng = ROLES[trial.function][0], np.random.default_rng(0)
    least = dict.fromkeys("xy", 0 if trial.dtype == "uint8" else -3)
    arrays = {n: rng.integers(least.get(n, -3), 4, shape) for n, shape in problem.shapes.items()}
    del arrays[result]
    blocks = np.kron(np.eye(groups), np.ones(widths))

    def by_group(w):
        return (w * blocks).reshape(*w.shape[:-2], groups, -1, w.shape[-1]).sum(-3)

    if result == "w":
        return problem.window, arrays, by_group(problem.expected(trial.function, arrays))
    want = problem.expected(trial.function, arrays | {"w": arrays["w"] * blocks})
    arrays["w"] = by_group(arrays["w"])
    for name, shape in {"bias": want.shape[-1:], "residual": want.shape}.items():
        if name in trial.extras:
            arrays[name] = rng.integers(-3, 4, shape)
            want = want + arrays[name]
    if "int" in trial.dtype and "zero" in trial.extras:
        arrays["zero"] = np.array(100)
        arrays["y" if result == "x" else "x"] += 100
    return problem.window, arrays, np.maximum(want, 0) if "relu" in trial.extras else want


def kernel_call(trial, window, given):
    result, *names = ROLES[trial.function]
    x, y, residual = (n in given and given[n].channels_first() for n in ("x", "y", "residual"))
    weights = given["w"].transpose((x.ndim - 1, x.ndim - 2, *range(x.ndim - 2)))
    values = {"window": window, "groups": trial.counts[1], "exact": True}
    if result != "w":
        relu = Activation("relu") if "relu" in trial.extras else None
        values["post_ops"] = PostOps(None, given.get("bias"), residual or None, relu)
    if "int" not in trial.dtype:
        return f"onednn.conv.{trial.function}", values | dict(
            zip(names, (x, weights, y), strict=True)
        )
    name, src, dst = ("deconvolution", y, x) if result == "x" else ("convolution", x, y)
    values |= {"scales": [None] * 3, "zero_points": (given.get("zero"), None, None)}
    return f"onednn.quantized.{name}", values | {"src": src, "weights": weights, "dst": dst}


def run(trial):
    """Whether oneDNN took the call."""
    print(trial, file=sys.stderr, flush=True)
    window, arrays, want = data(trial)
    types = dict.fromkeys(("x", "y", "w", "zero"), trial.dtype)
    if "int" in trial.dtype:
        types["w"], limits = "int8", np.iinfo(trial.dtype)
        want = want.clip(limits.min, limits.max) if "narrow" in trial.extras else want
    arrays = {name: x.astype(types.get(name, "float32")) for name, x in arrays.items()}
    want = want.astype(trial.dtype if "narrow" in trial.extras else "float32")
    slots = {
        n: (x.shape, x.dtype.name) for n, x in (arrays | {ROLES[trial.function][0]: want}).items()
    }
    given = {name: stored.Operand(name, *slot) for name, slot in slots.items()}
    text = stored.encode([kernel_call(trial, window, given)], list(slots), {})
    try:
        _, plan = stored.plan(text, list(slots.values()), 1, trial.threads)
    except Decline:
        return False
    print(*(step.name for step in plan.steps), file=sys.stderr, flush=True)
    for at_end in (False, True):
        (got,) = run_plan(plan, arrays.values(), [want.nbytes], at_end)
        np.testing.assert_array_equal(
            got.view(want.dtype).astype(float), np.ravel(want).astype(float)
        )
    return True


if __name__ == "__main__":
    faulthandler.enable()
    first, count = map(int, sys.argv[1:])
    print(sum(map(run, [*KNOWN, *map(draw, range(first, first + count))])))
