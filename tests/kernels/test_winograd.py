import itertools

import jax
import numpy as np
import pytest
from jax_bridge.kernels.runtime.records import Window

from tests.kernels.convolution import ROLES, Problem, plan_at_random

pytestmark = pytest.mark.parametrize("function", ROLES)


def problem(batch, sizes, inputs, outputs, size=3, stride=1, low=(1, 1), high=(1, 1), oihw=False):
    window = Window((size, size), (stride, stride), (1, 1), low, high)
    return Problem(batch, sizes, inputs, outputs, window, oihw)


def windows(function):
    """The sizes and strides that a kernel serves."""
    return [(3, 1), (5, 1)] + [(3, 2)] * (function != "backward_data")


@pytest.mark.parametrize("seed", range(30))
def test_awkward_shapes_on_any_machine(function, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    plan_at_random(monkeypatch, rng)
    sizes, low, high = (
        tuple(rng.integers(*span, 2).tolist()) for span in [(7, 30), (-1, 4), (-1, 4)]
    )
    channels = rng.choice([16, 17, 24, 32, 47, 64, 100, 128], 2).tolist()
    window = rng.choice([(3, 1), *windows(function)]).tolist()
    case = problem(int(rng.integers(1, 4)), sizes, *channels, *window, low, high, seed % 3 == 0)
    post_ops = seed % 2 and function != "backward_weights"
    case.check("winograd", function, case.arrays(function, post_ops))


@pytest.mark.parametrize(
    "shape",
    [(1, (1, 1), 16, 16), (1, (7, 7), 1024, 64), (2, (8, 8), 130, 150), (8, (64, 64), 16, 32)],
)
def test_small_images_and_long_sums(function, shape):
    for window in windows(function):
        case = problem(*shape, *window, (2, 2), (2, 2))
        case.check("winograd", function, case.arrays(function))


@pytest.mark.parametrize("shape", [(2, (13, 18), 19, 40), (1, (6, 5), 200, 128)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_stay_where_a_direct_sum_puts_them(function, shape, value):
    cases = [problem(*shape, *window) for window in windows(function)]
    for case, name in itertools.product(cases, cases[0].arrays(function)):
        arrays = case.arrays(function)
        if name == "w":
            arrays[name][1, 1, -2, -3] = value
        else:
            arrays[name][0, 1, 1, 5] = arrays[name][-1, -1, -1, -2] = value
        case.check("winograd", function, arrays)


@pytest.mark.parametrize(
    ("planes", "taps", "stride", "dilation", "low", "high", "oihw"),
    [
        (5, 3, 1, 1, 1, 1, False),
        (4, 1, 1, 1, 0, 0, True),
        (9, 2, 2, 3, -1, 2, True),
        (1, 3, 1, 2, 3, 1, False),
    ],
)
def test_volumes(function, planes, taps, stride, dilation, low, high, oihw):
    stride = 1 if function == "backward_data" else stride
    window = Window((taps, 3, 3), (stride, 1, 1), (dilation, 1, 1), (low, 1, 0), (high, 1, 2))
    case = Problem(2, (planes, 9, 6), 19, 32, window, oihw)
    case.check("winograd", function, case.arrays(function, function != "backward_weights"))


def test_inputs_that_overflow_the_transforms(function):
    case = problem(1, (9, 9), 16, 16)
    arrays = case.arrays(function)
    large, small = arrays
    arrays[large] = np.sign(arrays[large]) * np.float32(3e38)
    arrays[small] *= 1e-6
    case.check("winograd", function, arrays)


def test_inputs_that_no_window_reads_have_no_effect(function):
    high = (4, 4) if function == "backward_data" else (-1, -1)
    case = problem(1, (11, 11), 16, 16, high=high)
    arrays = case.arrays(function)
    unread = arrays["y" if function == "backward_data" else "x"]
    unread[:, -1] = unread[:, :, -1] = 1e12
    case.check("winograd", function, arrays)


def test_results_repeat_exactly(function):
    case = problem(4, (20, 20), 40, 40)
    first, second = (case.run("winograd", function, case.arrays(function)) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("inputs", "exact", "reason"), [(16, True, "precision"), (15, False, "16 or more")]
)
def test_declines(function, inputs, exact, reason):
    case = problem(1, (8, 8), inputs, 16)
    with pytest.raises(jax.errors.JaxRuntimeError, match=reason):
        case.run("winograd", function, case.arrays(function), exact)
