import numpy as np
import pytest
from jax_bridge.kernels.runtime.records import Window

from tests.kernels.convolution import ROLES, Problem, plan_at_random

pytestmark = pytest.mark.parametrize("function", ROLES)


def square(size, stride, padding):
    return Window(*[(value, value) for value in (size, stride, 1, padding, padding)])


@pytest.mark.parametrize("seed", range(24))
def test_any_window_on_any_machine(function, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    plan_at_random(monkeypatch, rng)
    rank = seed % 3 + 1

    def draw(low, high):
        return tuple(rng.integers(low, high, rank).tolist())

    window = Window(draw(1, 5), draw(1, 4), draw(1, 3), draw(-1, 4), draw(-1, 4))
    sizes = tuple(e + more for e, more in zip(window.extent, draw(2, 30 // rank), strict=True))
    channels = rng.choice([16, 17, 24, 32, 47, 64, 96, 144], 2).tolist()
    case = Problem(int(rng.integers(1, 4)), sizes, *channels, window, oihw=seed % 4 == 0)
    post_ops = seed % 2 and function != "backward_weights"
    case.check("direct", function, case.arrays(function, post_ops))


@pytest.mark.parametrize("oihw", [False, True])
@pytest.mark.parametrize(
    ("batch", "sizes", "inputs", "outputs", "window"),
    [
        (1, (1, 1), 16, 16, square(1, 1, 0)),
        (1, (7, 7), 1024, 192, square(1, 1, 0)),
        (8, (56, 56), 24, 144, square(1, 1, 0)),
        (2, (14, 14), 64, 128, square(1, 2, 0)),
        (2, (16, 16), 32, 64, square(2, 2, 0)),
        (2, (37, 40), 3, 64, square(7, 2, 3)),
        (2, (32, 32), 3, 32, square(3, 2, 1)),
        (2, (1, 1), 64, 16, Window((125, 1), (2, 2), (1, 1), (63, 63), (63, 63))),
    ],
)
def test_layers(function, batch, sizes, inputs, outputs, window, oihw):
    if function == "backward_data":
        inputs, outputs = outputs, inputs
        inputs = max(inputs, 16)
    case = Problem(batch, sizes, inputs, outputs, window, oihw)
    case.check("direct", function, case.arrays(function))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity(function, value):
    case = Problem(2, (11, 9), 19, 40, square(3, 2, 1))
    arrays = case.arrays(function, post_ops=function != "backward_weights")
    for name in arrays.keys() & {"x", "y"}:
        arrays[name][0, 0, 0, 0] = arrays[name][-1, -1, -1, -2] = value
    case.check("direct", function, arrays)
