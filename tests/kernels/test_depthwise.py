"""The depthwise convolution kernels against float64 NumPy."""

import numpy as np
import pytest
from jax_bridge.kernels.runtime.records import Activation, PostOps

from tests.kernels.direct import run_kernel
from tests.kernels.oracle import activate, assert_close, normal, output_shape, places, window

RELU6 = Activation("clip", 0.0, 6.0)
CASES = [
    ((2, 28, 28, 96), window((3, 3), 1, 1)),
    ((1, 16, 32, 24), window((3, 3), 2, 0, 1)),
    ((2, 15, 27, 17), window((3, 3), 2, 1)),
    ((1, 9, 13, 400), window((5, 5), 1, 2)),
    ((1, 14, 30, 32), window((7, 7), 2, 3)),
    ((2, 8, 8, 3), window((3, 3), 1, 1)),
    ((1, 12, 37, 16), window((3, 3), 1, 2, dilation=2)),
    ((2, 9001, 20), window((4,), 1, 3, 0)),
    ((1, 5, 6, 9, 16), window((3, 2, 3), (1, 2, 1), 1)),
    ((2, 1, 1, 64), window((3, 3), 1, 1)),
    ((2, 6, 6, 1), window((2, 2), 2)),
    ((1, 11, 12, 72), window((9, 9), 1, 4)),
]


def awkward(seed):
    rng = np.random.default_rng(seed)
    size, stride = rng.choice([1, 2, 3, 3, 4, 5, 7, 9], 2), rng.choice([1, 1, 2, 2, 3], 2)
    low, high = rng.integers(-2, 6, (2, 2))
    chosen = window(size, stride, low, high, rng.choice([1, 1, 1, 2, 3], 2))
    spatial = np.maximum(np.subtract(chosen.extent, low + high), 1) + rng.integers(0, (5, 40))
    return (2, *spatial.tolist(), int(rng.choice([7, 16, 17, 24]))), chosen


def expected(x, w, dy, window):
    y, dx, dw = np.zeros(dy.shape), np.zeros(x.shape), np.zeros(w.shape)
    for place, _, index, inside in places(window, x.shape, dy.shape):
        patch = np.where(inside, x[index], 0).astype(float)
        y += patch * w[place]
        np.add.at(dx, index, np.where(inside, dy, 0) * w[place].astype(float))
        dw[place] = (patch * dy).reshape(-1, x.shape[-1]).sum(0)
    return y, dx, dw


def run(kernel, inputs, output, window, channels_first_weights, activation=None):
    """Weights come as (*window, C), and are stored that way or with the channels first."""
    (name, shape), rank = output, len(window.size)
    order = (rank, *range(rank)) if channels_first_weights else tuple(range(rank + 1))
    inputs = {k: v.transpose(order).copy() if k == "weights" else v for k, v in inputs.items()}
    shape = tuple(shape[axis] for axis in order) if name == "diff_weights" else shape

    def view(key, tensor):
        if key.endswith("weights"):
            stored = tensor.reshape((*tensor.shape, 1))
            return stored.transpose((order.index(rank), rank + 1, *map(order.index, range(rank))))
        return tensor.channels_first() if tensor.ndim > 1 else tensor

    def bind(**tensors):
        values = {key: view(key, tensor) for key, tensor in tensors.items()}
        if name != "diff_weights":
            parts = (values.pop(key, None) for key in ("scale", "bias", "residual"))
            values["post_ops"] = PostOps(*parts, activation)
        groups = next(iter(inputs.values())).shape[-1]
        return values | {"window": window, "groups": groups, "exact": False}

    got = run_kernel(f"halide.depthwise.{kernel}", inputs, {name: shape}, bind)[name]
    return got.transpose(np.argsort(order)) if name == "diff_weights" else got


def check(x, window, channels_first_weights):
    rng = np.random.default_rng(1)
    w, (scale, bias) = normal(rng, *window.size, x.shape[-1]), normal(rng, 2, x.shape[-1])
    dy, residual = normal(rng, 2, *output_shape(x.shape, window))
    y, dx, dw = expected(x, w, dy, window)
    common = window, channels_first_weights
    inputs = {"src": x, "weights": w, "scale": scale, "bias": bias, "residual": residual}
    got = run("forward", inputs, ("dst", y.shape), *common, RELU6)
    assert_close(got, activate(y * scale + bias + residual, RELU6))
    inputs = {"diff_dst": dy, "weights": w}
    assert_close(run("backward_data", inputs, ("diff_src", x.shape), *common), dx)
    inputs["residual"] = x
    assert_close(run("backward_data", inputs, ("diff_src", x.shape), *common), dx + x)
    inputs = {"src": x, "diff_dst": dy}
    assert_close(run("backward_weights", inputs, ("diff_weights", w.shape), *common), dw)


@pytest.mark.parametrize("channels_first_weights", [False, True])
@pytest.mark.parametrize(("shape", "window"), CASES)
def test_values_and_gradients(shape, window, channels_first_weights):
    check(normal(np.random.default_rng(0), *shape), window, channels_first_weights)


@pytest.mark.parametrize("seed", range(40))
def test_awkward_windows(seed):
    shape, window = awkward(seed)
    check(normal(np.random.default_rng(0), *shape), window, seed % 2)


@pytest.mark.parametrize("stride", [1, 2])
def test_nan_and_infinity_reach_only_their_windows(stride):
    x = normal(np.random.default_rng(0), 1, 9, 17, 24)
    x[0, 0, 0, 1], x[0, 4, 16, 9], x[0, 8, 7, 23] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        check(x, window((3, 3), stride, 1), False)
