import jax
import numpy as np
import pytest
from jax_bridge.kernels.halide import by_tap
from jax_bridge.kernels.runtime.records import Window

from jax_bridge import freeze, ops
from tests.kernels.convolution import Problem, plan_at_random
from tests.oracles import ORACLES
from tests.support import assert_close, float64, kernels_run, normal

each_direction = pytest.mark.parametrize("function", ["forward", "backward_data"])


def problem(function, batch, sizes, many, few, window, oihw=False):
    channels = (many, few) if function == "forward" else (few, many)
    return Problem(batch, sizes, *channels, window, oihw)


@each_direction
@pytest.mark.parametrize("seed", range(12))
def test_any_window_on_any_machine(function, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    plan_at_random(monkeypatch, rng)
    monkeypatch.setattr(by_tap, "_check", lambda *_: None)  # also where it is not the fastest
    rank = seed % 3 + 1

    def draw(low, high):
        return tuple(rng.integers(low, high, rank).tolist())

    window = Window(draw(1, 5), draw(1, 4), draw(1, 3), draw(-1, 4), draw(-1, 4))
    sizes = tuple(e + more for e, more in zip(window.extent, draw(2, 30 // rank), strict=True))
    few = [1, 3, 19, 4][seed % 4]
    case = problem(function, 3, sizes, 37, few, window, oihw=seed < 6)
    case.check("by_tap", function, case.arrays(function, post_ops=seed % 2))


@each_direction
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_infinity_reach_only_their_windows(function, value):
    case = problem(function, 2, (11, 9), 70, 3, Window((3, 3), *[(1, 1)] * 4))
    arrays = case.arrays(function)
    for name in arrays.keys() & {"x", "y"}:
        arrays[name][0, 0, 0, 0] = arrays[name][-1, 5, -1, -2] = value
    case.check("by_tap", function, arrays)


@pytest.mark.parametrize(
    ("op", "image", "filter", "options", "kernel"),
    [
        ("conv2d", (2, 64, 20, 20), (3, 64, 3, 3), {"paddings": 1}, "halide.by_tap"),
        ("conv2d_transpose", (2, 64, 9, 9), (64, 3, 4, 4), {"strides": 2}, "halide.by_tap"),
        ("conv2d_transpose", (40, 100, 1, 1), (100, 37, 4, 4), {}, "halide.by_tap"),
        ("conv2d", (2, 32, 17, 17), (32, 32, 3, 3), {"paddings": 15, "dilations": 15}, "onednn"),
    ],
    ids=["to RGB", "up to RGB", "from one pixel", "mostly padding"],
)
def test_layers_that_would_waste_vectors(op, image, filter, options, kernel):
    x, w = normal(*image), normal(*filter)

    def layer(w, x, **how):
        return getattr(ops, op)(x, w, **options, **how)

    with kernels_run() as ran:
        got = jax.block_until_ready([layer(w, x), freeze(layer, w)(x)])
    assert len(ran) == 2 and all(name.startswith(kernel) for name in ran)
    assert_close(got, [ORACLES[op](*float64([x, w]), **options)] * 2)


@pytest.mark.parametrize("oihw", [False, True])
def test_the_filter_gradient_of_few_channels_is_mirrored(oihw):
    case = Problem(2, (13, 9), 40, 3, Window((3, 4), (1, 1), (2, 1), (1, 5), (0, 2)), oihw)
    case.check("direct", "backward_weights", case.arrays("backward_weights"))
