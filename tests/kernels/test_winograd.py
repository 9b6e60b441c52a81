import itertools

import jax
import numpy as np
import pytest
from jax_bridge.kernels.runtime.records import Window

from tests.kernels.convolution import ROLES, Problem, plan_at_random

pytestmark = pytest.mark.parametrize("function", ROLES)


class Padded(Problem):
    """As in stock JAX, the gradient to the source multiplies weights by padding too."""

    def expected(self, function, arrays):
        if function != "backward_data":
            return super().expected(function, arrays)
        low, high = (tuple(np.subtract(self.window.extent, side) - 1) for side in self.window[3:])
        window = self.window._replace(low=low, high=high)
        mirror = Problem(self.batch, self.shapes["y"][1:-1], self.outputs, self.inputs, window)
        values = dict(arrays, w=np.flip(arrays["w"], range(len(low))).swapaxes(-1, -2))
        values["x"] = values.pop("y")
        return mirror.expected("forward", values)


def problem(batch, sizes, inputs, outputs, size=3, stride=1, low=(1, 1), high=(1, 1), oihw=False):
    window = Window((size, size), (stride, stride), (1, 1), low, high)
    return Padded(batch, sizes, inputs, outputs, window, oihw)


def line(batch, length, inputs, outputs, size, dilation=1):
    window = Window((size,), (1,), (dilation,), *[(size // 2 * dilation,)] * 2)
    return Padded(batch, (length,), inputs, outputs, window)


def windows(function):
    """Square sizes and strides that a kernel serves."""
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


@pytest.mark.parametrize("seed", range(45))
def test_any_window_with_one_long_axis(function, seed, monkeypatch):
    rng = np.random.default_rng([1, seed])
    plan_at_random(monkeypatch, rng)
    rank = 1 + seed % 3
    size, strides, dilations = (rng.integers(1, end, rank) for end in (5, 3, 4))
    axis = rng.integers(rank)
    size[axis], strides[axis] = rng.integers(3, 13), 1
    if function == "backward_data":
        strides[:] = 1
    low, high = rng.integers(-1, 4, (2, rank))
    sizes = (size - 1) * dilations + rng.integers(3, (200, 20, 7)[rank - 1], rank)
    window = Window(*(tuple(each.tolist()) for each in (size, strides, dilations, low, high)))
    channels = rng.choice([16, 17, 32, 47, 64][: 6 - rank], 2).tolist()
    case = Problem(int(rng.integers(1, 4)), tuple(sizes.tolist()), *channels, window, seed % 4 == 0)
    post_ops = seed % 2 and function != "backward_weights"
    case.check("winograd", function, case.arrays(function, post_ops))


@pytest.mark.parametrize(("batch", "side"), [(8, 7), (4, 14), (6, 5), (2, 13)])
def test_strips_of_short_tiles(function, batch, side):
    for size, stride in windows(function):
        case = problem(batch, (side * stride,) * 2, 32, 48, size, stride, *[(size // 2,) * 2] * 2)
        case.check("winograd", function, case.arrays(function))


@pytest.mark.parametrize("size", [3, 4, 5, 11])
def test_lines_keep_their_digits(function, size):
    depth = 1360 if size == 11 else 4096  # the longest sums that are served
    channels = (16, depth) if function == "backward_data" else (depth, 16)
    for case in (line(1, 60, *channels, size), line(2, 50_000, 16, 16, size, 3)):
        case.check("winograd", function, case.arrays(function))


def test_longer_sums_are_cut_or_declined(function):
    channels = (16, 20_000) if function == "backward_data" else (20_000, 16)
    case = problem(1, (12, 12), *channels)
    case.check("winograd", function, case.arrays(function))
    case = line(1, 12, *channels, 3)
    if function != "backward_weights":
        with pytest.raises(jax.errors.JaxRuntimeError, match="round too much"):
            case.run("winograd", function, case.arrays(function))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_infinity_in_a_line(function, value):
    case = line(2, 90, 19, 40, 7, 3)
    for name in case.arrays(function):
        arrays = case.arrays(function)
        arrays[name][1, 5, 5] = arrays[name][-1, -1, -2] = value
        case.check("winograd", function, arrays)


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


@pytest.mark.parametrize("case", [problem(4, (20, 20), 40, 40), line(4, 300, 200, 200, 7, 2)])
def test_results_repeat_exactly(function, case):
    first, second = (case.run("winograd", function, case.arrays(function)) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("inputs", "exact", "reason"), [(16, True, "precision"), (15, False, "16 or more")]
)
def test_declines(function, inputs, exact, reason):
    case = problem(1, (8, 8), inputs, 16)
    with pytest.raises(jax.errors.JaxRuntimeError, match=reason):
        case.run("winograd", function, case.arrays(function), exact)
