"""The normalisation kernels against float64 NumPy."""

import numpy as np
import pytest
from jax_bridge.kernels.runtime.records import Activation, PostOps

from tests.kernels.direct import run_kernel
from tests.kernels.oracle import activate, assert_close, normal

EPSILON = 1e-5
RELU, LEAKY, RELU6 = Activation("relu"), Activation("relu", 0.1), Activation("clip", 0.0, 6.0)
SILU = Activation("swish", 1.0)
SHAPES = [
    ((3, 13, 11, 64), None),
    ((2, 301, 3), None),
    ((37, 17), None),
    ((1, 3, 5, 2000), None),
    ((2, 33, 31, 24), 4),
    ((3, 4, 5, 3, 7), 7),
    ((2, 9, 40), 1),
    ((5, 24), 3),
    ((301, 130), 1),
    ((9, 5), 1),
]


def run(kernel, inputs, outputs, absent, **settings):
    """Runs a kernel whose arguments have the names of the arrays."""
    inputs = {name: array for name, array in inputs.items() if array is not None}

    def bind(**tensors):
        views = {k: t.channels_first() if t.ndim > 2 else t for k, t in tensors.items()}
        values = dict.fromkeys(absent.split()) | views | settings
        if kernel == "forward":
            values["post_ops"] = PostOps(
                None, None, values.pop("residual"), values.pop("activation")
            )
        return values

    return run_kernel(f"halide.norm.{kernel}", inputs, outputs, bind)


def forward(x, groups, activation=None, **tensors):
    shape = (x.shape[0], groups) if groups else x.shape[-1:]
    outputs = {"dst": x.shape} | (
        {} if "given_mean" in tensors else {"mean": shape, "variance": shape}
    )
    absent = "scale bias residual given_mean given_variance mean variance"
    settings = {"groups": groups, "epsilon": EPSILON, "activation": activation}
    return run("forward", {"src": x, **tensors}, outputs, absent, **settings)


def backward(inputs, outputs, groups, activation, has_residual=False, fixed=False):
    absent = "dst scale bias diff_src diff_scale diff_bias diff_residual"
    settings = {"groups": groups, "epsilon": EPSILON, "activation": activation}
    settings |= {"has_residual": has_residual, "fixed_statistics": fixed}
    return run("backward", inputs, outputs, absent, **settings)


def average(x, groups):
    """The mean over each group, as statistics."""
    if groups is None:
        return x.reshape(-1, x.shape[-1]).mean(0)
    return x.reshape(x.shape[0], -1, groups, x.shape[-1] // groups).mean((1, 3))


def spread(statistic, x):
    """Statistics, made to broadcast against `x`."""
    by_channel = statistic.repeat(x.shape[-1] // statistic.shape[-1], -1)
    return by_channel.reshape(-1, *[1] * (x.ndim - 2), x.shape[-1])


def statistics(x, groups):
    mean = average(x.astype(float), groups)
    return mean, average((x - spread(mean, x)) ** 2, groups)


def slope(y, activation):
    name, alpha, beta = activation or ("relu", 1.0, 0.0)
    if name == "swish":
        return (activate(y + 1e-6, activation) - activate(y - 1e-6, activation)) / 2e-6
    if name == "clip":
        return (alpha < y) & (y < beta)
    return np.where(y >= 0, 1, alpha) if alpha else y > 0


@pytest.mark.parametrize(("shape", "groups"), SHAPES)
@pytest.mark.parametrize(
    ("activation", "has_residual", "fixed"),
    [
        (None, False, False),
        (RELU, True, False),
        (SILU, False, False),
        (RELU6, False, True),
        (LEAKY, False, False),
        (None, True, True),
    ],
)
def test_values_and_gradients(shape, groups, activation, has_residual, fixed):
    rng = np.random.default_rng(0)
    x, dy, residual = normal(rng, 3, *shape)
    x = x * 2 + 3
    scale, bias = normal(rng, 2, shape[-1]) * 3
    mean, variance = statistics(x + fixed * dy, groups)
    used = {"mean": np.float32(mean), "variance": np.float32(variance)}
    given = {f"given_{name}": value for name, value in used.items() if fixed}
    tensors = {"scale": scale, "bias": bias, "residual": residual if has_residual else None}
    got = forward(x, groups, activation, **tensors, **given)

    inverse = spread((variance + EPSILON) ** -0.5, x)
    unit = (x - spread(mean, x)) * inverse
    y = unit * scale + bias + has_residual * residual
    want = {"dst": activate(y, activation), "mean": mean, "variance": variance}
    g = dy.astype(float) * slope(y, activation)
    through = [spread(average(g * scale * term, groups), x) * term for term in (1, unit)]
    gradients = {
        "diff_src": (g * scale - (not fixed) * sum(through)) * inverse,
        "diff_scale": (g * unit).reshape(-1, shape[-1]).sum(0),
        "diff_bias": g.reshape(-1, shape[-1]).sum(0),
    } | ({"diff_residual": g} if has_residual else {})
    inputs = {"src": x, "diff_dst": dy, "scale": scale, "bias": bias, **used}
    inputs["dst"] = got["dst"] if has_residual and activation else None
    shapes = {name: value.shape for name, value in gradients.items()}
    got |= backward(inputs, shapes, groups, activation, has_residual, fixed)
    for name, value in got.items():
        assert_close(value, (want | gradients)[name])


@pytest.mark.parametrize(("shape", "groups"), [((1, 4), 1), ((4, 1), None), ((1, 2, 2), 1)])
def test_a_large_mean(shape, groups):
    x = np.float32([40000, 40001, 40002, 40003]).reshape(shape)
    got = forward(x, groups)["dst"].ravel()
    np.testing.assert_allclose(got, [-1.3416354, -0.4472118, 0.4472118, 1.3416354], rtol=1e-6)


def test_millions_of_rows():
    x = normal(np.random.default_rng(0), 2_000_000, 3) + 40000
    got, (mean, variance) = forward(x, None), statistics(x, None)
    assert_close(got["mean"], mean, 1e-7)
    assert_close(got["variance"], variance)


@pytest.mark.parametrize(("shape", "groups"), [((4, 5, 20), None), ((4, 5, 20), 5), ((20, 20), 1)])
@pytest.mark.parametrize("activation", [RELU, SILU, Activation("gelu_erf")])
def test_nan_and_infinity_stay_in_their_group(shape, groups, activation):
    x = normal(np.random.default_rng(0), *shape)
    x.flat[[3, 117, 390]] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        mean, variance = statistics(x, groups)
        want = activate((x - spread(mean, x)) / spread(variance + EPSILON, x) ** 0.5, activation)
    got = forward(x, groups, activation)
    for name, value in {"dst": want, "mean": mean, "variance": variance}.items():
        assert_close(got[name], value)


@pytest.mark.parametrize(
    ("activation", "want"),
    [
        (None, [1, 1, 1, 1, 1]),
        (RELU, [0, 1, 0, 1, 0]),
        (LEAKY, [1, 1, 0.1, 1, 0.1]),
        (RELU6, [0, 0, 0, 0, 0]),
    ],
)
def test_slopes_at_corners_are_those_of_jax(activation, want):
    x = np.float32([[0, 6, np.nan, np.inf, -np.inf]])
    ones = np.ones(5, np.float32)
    inputs = {"src": x, "diff_dst": ones[None], "mean": 0 * ones, "variance": ones - EPSILON}
    got = backward(inputs, {"diff_src": x.shape}, None, activation, fixed=True)
    np.testing.assert_allclose(got["diff_src"][0], want, rtol=1e-6)


@pytest.mark.parametrize("shape", [(1_000_000, 3), (2, 7, 9, 40), (1, 1)])
@pytest.mark.parametrize("product", [False, True])
def test_channel_sums(shape, product):
    x, y = normal(np.random.default_rng(0), 2, *shape) + 1
    got = run("channel_sums", {"x": x, "y": y if product else None}, {"out": shape[-1:]}, "y")
    assert_close(got["out"], (x.astype(float) * y**product).reshape(-1, shape[-1]).sum(0))
