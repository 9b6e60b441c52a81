"""The pooling kernels against float64 NumPy."""

import numpy as np
import pytest

from tests.kernels.direct import run_kernel
from tests.kernels.oracle import assert_close, normal, output_shape, places, window

CASES = [
    ((2, 23, 21, 64), window((3, 3), 2, 1), False),
    ((1, 40, 36, 72), window((2, 2), 2), False),
    ((2, 10, 9, 3), window((3, 2), (2, 3), 1), True),
    ((1, 12, 13, 17), window((3, 3), 1, (2, 0), (1, 2), dilation=2), False),
    ((3, 31, 24), window((4,), 3, -1, 1), True),
    ((2, 6, 7, 8, 7), window((2, 3, 2), (2, 1, 2), (0, 1, 1)), True),
    ((1, 7, 7, 520), window((7, 7)), False),
    ((2, 70, 67, 5), window((70, 67)), False),
    ((2, 1, 1, 1), window((1, 1)), False),
]


def expected(x, dy, window, pooling_type, exclusive):
    taps = list(places(window, x.shape, dy.shape))
    dx = np.zeros(x.shape)
    if pooling_type == "max":
        values = [np.where(inside, x[index], -np.inf) for *_, index, inside in taps]
        best, chosen = values[0], np.zeros(dy.shape, int)
        for number, value in enumerate(values):
            best, chosen = np.where(best >= value, (best, chosen), (value, 0 * chosen + number))
        for number, (*_, index, inside) in enumerate(taps):
            np.add.at(dx, index, np.where(inside & (chosen == number), dy, 0))
        return np.max(values, axis=0), dx
    ends = np.add(x.shape[1:-1], window.high)
    count = sum(
        inside if exclusive else (np.stack(at, -1) < ends).all(-1, keepdims=True)
        for _, at, _, inside in taps
    )
    for *_, index, inside in taps:
        np.add.at(dx, index, inside * dy / count)
    return sum(np.where(inside, x[index], 0) for *_, index, inside in taps) / count, dx


def check(x, window, ceil_mode, pooling_type, exclusive):
    dy = normal(np.random.default_rng(1), *output_shape(x.shape, window, ceil_mode))
    settings = {"window": window, "pooling_type": pooling_type, "exclusive": exclusive}

    def bind(**tensors):
        return {name: tensor.channels_first() for name, tensor in tensors.items()} | settings

    y = run_kernel("halide.pool.forward", {"src": x}, {"dst": dy.shape}, bind)
    dx = run_kernel(
        "halide.pool.backward",
        {"src": x, "diff_dst": dy},
        {"diff_src": x.shape},
        lambda **tensors: bind(**tensors) | {"dst": None},
    )
    want_y, want_dx = expected(x.astype(float), dy, **settings)
    assert_close(y["dst"], want_y)
    assert_close(dx["diff_src"], want_dx)


@pytest.mark.parametrize(("kind", "exclusive"), [("max", True), ("avg", True), ("avg", False)])
@pytest.mark.parametrize(("shape", "window", "ceil_mode"), CASES)
def test_values_and_gradients(shape, window, ceil_mode, kind, exclusive):
    with_ties = normal(np.random.default_rng(0), *shape).round(1)
    check(with_ties, window, ceil_mode, kind, exclusive)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("channels", [3, 16, 64])
def test_nan_and_infinity(kind, channels):
    values, odds = np.float32([np.nan, np.inf, -np.inf, 1, 2]), [0.03, 0.03, 0.74, 0.1, 0.1]
    x = np.random.default_rng(0).choice(values, (2, 9, 9, channels), p=odds)
    with np.errstate(invalid="ignore"):
        check(x, window((3, 3), 2, 1), False, kind, True)
