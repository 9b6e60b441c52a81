"""The shared epilogue and its activations against float64 NumPy."""

import numpy as np
import pytest
from jax_bridge.kernels.runtime.records import Activation, PostOps
from jax_bridge.kernels.runtime.tensor import Decline

from tests.kernels.direct import run_kernel
from tests.kernels.oracle import activate, assert_close, normal, window

ACTIVATIONS = [
    Activation("relu"),
    Activation("relu", 0.1),
    Activation("clip", 0.0, 6.0),
    Activation("elu", 0.5),
    Activation("hardswish", 1 / 6, 0.5),
    Activation("swish", 1.0),
    Activation("swish", 1.702),
    *map(Activation, ["exp", "gelu_erf", "gelu_tanh", "logistic", "mish", "tanh"]),
]


def applied(x, activation):
    """The activation after a convolution that changes nothing."""
    x = x.reshape(1, 1, -1).repeat(8, axis=1)

    def bind(x, ones, y):
        return {
            "src": x.channels_first(),
            "weights": ones,
            "dst": y.channels_first(),
            "window": window((1,)),
            "groups": x.shape[-1],
            "exact": True,
            "post_ops": PostOps(activation=activation),
        }

    inputs = {"x": x, "ones": np.ones((x.shape[-1], 1, 1), np.float32)}
    return run_kernel("halide.depthwise.forward", inputs, {"y": x.shape}, bind)["y"][0, 0]


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
@pytest.mark.parametrize("spread", [1e-4, 1.0, 15.0])
def test_accuracy(activation, spread):
    x = normal(np.random.default_rng(0), 1003) * np.float32(spread)
    got, want = applied(x, activation), activate(x.astype(float), activation)
    assert_close(got, want, 1e-6)
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_nan_infinity_and_extremes(activation):
    x = np.tile(np.float32([np.nan, -np.nan, np.inf, -np.inf, 0, 88.5, -200, 1e30, -1e30]), 5)
    with np.errstate(all="ignore"):
        want = activate(x.astype(float), activation).astype(np.float32)
    np.testing.assert_allclose(applied(x, activation), want, rtol=1e-6, atol=1e-30)


def test_an_unknown_activation_is_declined():
    with pytest.raises((Decline, RuntimeError), match="no pipeline applies soft_relu"):
        applied(np.zeros(16, np.float32), Activation("soft_relu", 1.0))
