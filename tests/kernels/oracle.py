"""Float64 NumPy counterparts of the memory-bound kernels' parts. Arrays are channels last."""

import itertools
import math

import numpy as np
from jax_bridge.kernels.runtime.records import Window


def assert_close(got, want, tolerance=1e-5):
    """NaN and infinity are in the same places, and the rest is close in relative L2 norm."""
    assert got.shape == want.shape
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    error = np.linalg.norm(got[finite] - want[finite])
    assert error <= tolerance * np.linalg.norm(want[finite])


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def window(size, stride=1, low=0, high=None, dilation=1):
    """A window from a tuple of sizes. A number in another field stands for every axis."""
    fields = size, stride, dilation, low, low if high is None else high
    return Window(*(tuple(np.broadcast_to(field, len(size)).tolist()) for field in fields))


def output_shape(shape, window, ceil_mode=False):
    axes = zip(shape[1:-1], window.extent, window.strides, window.low, window.high, strict=True)
    sizes = [(i + low + high - e + ceil_mode * (s - 1)) // s + 1 for i, e, s, low, high in axes]
    return (shape[0], *sizes, shape[-1])


def places(window, inputs, outputs):
    """For each place in the window: itself, and the input coordinates under it for each output."""
    for place in itertools.product(*map(range, window.size)):
        axes = zip(place, outputs[1:-1], window.strides, window.dilations, window.low, strict=True)
        at = np.meshgrid(
            *(np.arange(o) * s + p * d - low for p, o, s, d, low in axes), indexing="ij"
        )
        inside = np.all([(a >= 0) & (a < i) for a, i in zip(at, inputs[1:-1], strict=True)], axis=0)
        index = (slice(None), *(np.where(inside, a, 0) for a in at))
        yield place, at, index, inside[..., None]


def activate(x, activation):
    name, alpha, beta = activation or ("identity", 0, 0)
    return {
        "identity": lambda: x,
        "relu": lambda: np.where(x >= 0, x, alpha * x) if alpha else np.maximum(x, 0),
        "clip": lambda: np.clip(x, alpha, beta),
        "elu": lambda: np.where(x > 0, x, alpha * np.expm1(x)),
        "exp": lambda: np.exp(x),
        "gelu_erf": lambda: x * np.vectorize(math.erfc)(-x / 2**0.5) / 2,
        "gelu_tanh": lambda: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
        "hardswish": lambda: x * np.clip(alpha * x + beta, 0, 1),
        "logistic": lambda: 1 / (1 + np.exp(-x)),
        "mish": lambda: x * np.tanh(np.logaddexp(x, 0)),
        "swish": lambda: x / (1 + np.exp(-alpha * x)),
        "tanh": lambda: np.tanh(x),
    }[name]()
