"""Random geometry and special values. The examples are the same on every run."""

import os

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

from jax_bridge import ops
from scripts.conformance import trial
from scripts.conformance.shapes import Axis, Shape, parse

from .each_kernel import from_each_kernel
from .oracles import ORACLES
from .support import assert_close, float64, normal

seeded = settings(
    max_examples=int(os.environ.get("JAX_BRIDGE_EXAMPLES", 15)),
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)

channels = st.sampled_from([17, 1, 2, 3, 7, 8, 9, 16, 31, 33])
specials = st.lists(st.sampled_from([np.nan, np.inf, -np.inf]), min_size=1, max_size=3)
ACTIVATIONS = ["relu", "", "relu6", "leaky_relu", "swish", "gelu", "sigmoid", "tanh", "hardswish"]


@st.composite
def axes(draw, least_padding=-2, most_dilation=3):
    """Padding may be negative or wider than the window, and a stride longer than it."""
    size, stride = draw(st.sampled_from([3, 1, 2, 5])), draw(st.sampled_from([1, 2, 6]))
    dilation, output = draw(st.integers(1, most_dilation)), draw(st.sampled_from([5, 1, 2, 9]))
    low, high = (draw(st.sampled_from([1, 0, 6, least_padding])) for _ in range(2))
    length = (output - 1) * stride + (size - 1) * dilation + 1 - low - high
    if length < 1:
        length, high = 1, high + length - 1
    assume(high >= least_padding)
    return Axis(length, output, size, stride, dilation, low, high)


@st.composite
def convolutions(draw, driver):
    found = draw(st.lists(axes(), min_size=1, max_size=3))
    groups = draw(st.sampled_from([1, 1, 3, 9]))
    widths = st.just(1) | st.integers(1, 3) if groups > 1 else channels
    if driver == "deconv":
        found = [each._replace(input=each.output, output=each.input) for each in found]
    sizes = draw(st.integers(1, 3)), groups, groups * draw(widths), groups * draw(widths)
    return Shape(driver, *sizes, tuple(found))


@st.composite
def pools(draw):
    width, found = draw(channels), draw(st.lists(axes(0, 1), min_size=1, max_size=3))
    return Shape("pool", draw(st.integers(1, 3)), 1, width, width, tuple(found))


@st.composite
def norms(draw):
    driver, groups = draw(st.sampled_from([("bnorm", 1), ("gnorm", 1), ("gnorm", 3)]))
    width, lengths = groups * draw(channels), draw(st.lists(st.integers(1, 9), max_size=3))
    found = tuple(Axis(length, length) for length in lengths)
    return Shape(driver, draw(st.sampled_from([3, 1, 8])), groups, width, width, found)


def assert_each_kernel_matches(op, tensors, **attributes):
    with np.errstate(all="ignore"):
        want = ORACLES[op](**float64(tensors), **attributes)
    for kernel, got in from_each_kernel(op, tensors, **attributes).items():
        try:
            assert_close(got, want)
        except AssertionError as error:
            raise AssertionError(f"{op} from {kernel}") from error


def sprinkled(x, values, seed):
    x.flat[np.random.default_rng(seed).integers(x.size, size=len(values))] = values
    return x


@pytest.mark.parametrize(
    "shapes",
    [convolutions("conv"), convolutions("deconv"), pools(), norms()],
    ids=["conv", "deconv", "pool", "norm"],
)
@seeded
@given(st.data())
def test_any_geometry_gives_float64s_results_and_gradients(shapes, data):
    shape = data.draw(shapes)
    assume(shape.values < 100_000)
    assert not trial.judge(shape).faults


@pytest.mark.parametrize(
    ("driver", "descriptor"),
    [
        ("conv", "mb1ic1oc16ih572kh3"),
        ("conv", "g2mb41ic8oc16ih100kh3ph1"),
        ("conv", "mb2ic3oc8iw300001kw5sw2dw1pw7"),
        ("conv", "mb1ic16oc2id33kd33"),
        ("deconv", "mb1ic8oc3ih300kh4sh2ph1"),
        ("bnorm", "mb9ic8ih300"),
        ("gnorm", "g8mb1ic8ih900"),
    ],
)
def test_sums_of_very_many_terms_keep_their_digits(driver, descriptor):
    assert not trial.judge(parse(driver, descriptor), layouts=["NHWC"]).faults


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("rms_norm", {"x": (1, 4_000_000)}, {}),
        ("layer_norm", {"x": (1, 4_000_000)}, {}),
        ("softmax", {"x": (1, 4_000_000)}, {}),
        ("matmul", {"x": (2, 1_000_000), "y": (1_000_000, 16)}, {}),
        ("pool2d", {"x": (1, 4, 1000, 1000)}, {"kernel_size": 999, "pooling_type": "avg"}),
    ],
)
def test_very_long_rows_keep_their_digits(op, shapes, attributes):
    tensors = {name: normal(*shape) + 0.5 for name, shape in shapes.items()}
    assert_each_kernel_matches(op, tensors, **attributes)


@seeded
@given(
    st.sampled_from(["conv2d", "conv2d_transpose"]),
    st.sampled_from([(17, 19, 1), (9, 9, 9), (3, 5, 1), (6, 6, 2)]),
    st.sampled_from([(3, 1), (1, 1), (3, 2), (2, 3)]),
    st.sampled_from(ACTIVATIONS),
    specials,
    st.integers(0, 99),
)
def test_convolutions_keep_nan_and_infinity_in_place(op, widths, window, activation, values, seed):
    (inputs, outputs, groups), (size, stride) = widths, window
    name, wide, narrow = ("input", inputs, outputs) if op == "conv2d" else ("x", outputs, inputs)
    tensors = {
        name: sprinkled(normal(2, inputs, 9, 10), values, seed),
        "filter": normal(narrow, wide // groups, size, size) / 4,
        "bias": normal(outputs),
    }
    attributes = {"strides": stride, "paddings": size // 2, "groups": groups}
    assert_each_kernel_matches(op, tensors, **attributes, fuse_activation=activation)


@seeded
@given(
    st.sampled_from(
        [
            ("pool2d", {"kernel_size": 3, "strides": 2, "paddings": 1}),
            ("pool2d", {"kernel_size": 2, "pooling_type": "avg", "ceil_mode": True}),
            ("pool2d", {"global_pooling": True}),
            ("batch_norm", {"fuse_with_relu": True}),
            ("group_norm", {"groups": 1, "fuse_activation": "swish"}),
            ("instance_norm", {}),
            ("layer_norm", {}),
            ("rms_norm", {}),
            ("softmax", {}),
            ("softmax", {"axis": 1}),
        ]
    ),
    channels,
    specials,
    st.integers(0, 99),
)
def test_reductions_keep_nan_and_infinity_in_place(call, width, values, seed):
    x = sprinkled(normal(2, width, 5, 19), values, seed)
    assert_each_kernel_matches(call[0], {"x": x}, **call[1])


@seeded
@given(
    st.sampled_from(["batch_norm", "instance_norm", "layer_norm"]),
    channels,
    st.sampled_from([4, 37, 1000]),
    st.sampled_from([4e4, 100.0, -1e6]),
)
def test_a_large_mean_costs_only_its_own_rounding(op, width, length, mean):
    """A float32 mean moves each result by up to one of its steps.

    Halide's sums are float64. Those of XLA and oneDNN are float32, and wander further.
    """
    x = normal(2, width, length) * 8 + np.float32(mean)
    want = ORACLES[op](np.asarray(x, float))
    step = np.spacing(np.float32(abs(mean))) / np.sqrt(want[-1].min())
    for kernel, got in from_each_kernel(op, {"x": x}).items():
        is_wide = kernel.startswith("halide")
        assert np.abs(got.out - want[0]).max() <= step * (1 if is_wide else 2 * length**0.5) + 1e-5
        if is_wide:
            assert_close(got[-2:], want[-2:])


@seeded
@given(st.lists(st.integers(0, 2), min_size=5, max_size=5), st.integers(0, 1))
def test_sizes_of_zero_and_one(sizes, padding):
    batch, inputs, outputs, height, width = sizes
    x, w = normal(batch, inputs, height, width), normal(outputs, inputs, 2, 1)

    def convolve(x, w):
        return ops.conv2d(x, w, paddings=padding)

    y, gradients = jax.jit(lambda *a: (convolve(*a), jax.vjp(convolve, *a)[1](convolve(*a))))(x, w)
    shape = batch, outputs, max(height + 2 * padding - 1, 0), width + 2 * padding
    want = ORACLES["conv2d"](*float64([x, w]), paddings=padding) if x.size and w.size else None
    assert_close(y, np.zeros(shape) if want is None else want)
    for gradient, tensor in zip(gradients, (x, w), strict=True):
        assert gradient.shape == tensor.shape
        assert np.vdot(gradient, tensor) == pytest.approx(np.vdot(y, y), rel=1e-4)
    with np.errstate(all="ignore"):
        assert_each_kernel_matches("pool2d", {"x": x}, kernel_size=2, paddings=padding)


@pytest.mark.parametrize("driver", ["bnorm", "gnorm"])
def test_a_value_normalised_alone_has_no_gradient(driver):
    assert not trial.judge(parse(driver, "g16mb1ic16iw1"), layouts=["NHWC"]).faults
