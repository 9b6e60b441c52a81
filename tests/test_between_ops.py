"""Under `freeze`, elementwise steps and concatenations between two ops run on kernels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jax_bridge import accelerate, explain, freeze, ops

from .rewriting import straight_through_relu
from .support import assert_close, kernels_run, normal

STEPS, JOIN = "halide.pointwise.forward", "halide.pointwise.concatenate"
WEIGHTS = {"filter": normal(1, 1, 32, 32) / 6, "wide": normal(1, 1, 64, 32) / 8, "c": normal(64)}


class Layers:
    """Channels are on `axis`."""

    def __init__(self, weights, axis):
        self.weights, self.axis = weights, axis

    def conv(self, x):
        image = "NCHW" if self.axis == 1 else "NHWC"
        filter = self.weights["filter" if x.shape[self.axis] == 32 else "wide"]
        return lax.conv_general_dilated(
            x, filter, (1, 1), "SAME", None, None, (image, "HWIO", image)
        )

    def by_channel(self, x):
        return self.weights["c"][: x.shape[self.axis]].reshape(-1, *[1] * (3 - self.axis))


def activation_first(n, x):
    return x + n.conv(jax.nn.leaky_relu(x))


def norm_first(n, x):
    return x + n.conv(jax.nn.silu(x * n.by_channel(x) - 2))


def excitation(n, x):
    spatial = (2, 3) if n.axis == 1 else (1, 2)
    return n.conv(x * jax.nn.sigmoid(n.conv(x.mean(spatial, keepdims=True))))


def dense(n, x):
    x = jnp.concatenate([x, n.conv(x)], n.axis)
    return n.conv(jax.nn.relu(x * n.by_channel(x)))


def own_slope_at_zero(n, x):
    return x + n.conv(jnp.maximum(x, 0))


def other_derivative(n, x):
    return x + n.conv(straight_through_relu(x))


def ends_in_xla(n, x):
    return n.conv(x) + jnp.sin(jax.nn.relu(x))


def joined_along_rows(n, x):
    return n.conv(jnp.concatenate([x, n.conv(x)], 2))


def three_parts(n, x):
    return jnp.concatenate([x, n.conv(x), x], n.axis)


def model(block, axis):
    return lambda weights, x: block(n := Layers(weights, axis), n.conv(x))


@pytest.mark.parametrize("axis", [1, 3])
@pytest.mark.parametrize(
    ("block", "kernels"),
    [
        (activation_first, [STEPS]),
        (norm_first, [STEPS]),
        (excitation, [STEPS]),
        (dense, [JOIN, STEPS]),
        (own_slope_at_zero, [STEPS]),
        (other_derivative, []),
        (ends_in_xla, []),
        (joined_along_rows, []),
        (three_parts, []),
    ],
)
def test_values_and_gradients(block, kernels, axis):
    fn, x = model(block, axis), np.moveaxis(normal(1, 20, 19, 32), 3, axis)
    x[0, 0, 0] = 0
    frozen = freeze(fn, WEIGHTS)
    with kernels_run() as ran:
        assert_close(frozen(x), fn(WEIGHTS, x))
    assert sorted(name for name in ran if "pointwise" in name) == kernels
    want = jax.grad(lambda x: jnp.sin(fn(WEIGHTS, x)).sum())(x)
    assert_close(jax.grad(lambda x: jnp.sin(frozen(x)).sum())(x), want, 5e-5)


def test_a_channels_first_model_still_converts_at_its_two_ends():
    frozen = freeze(model(dense, 1), WEIGHTS)
    with kernels_run(conversions=True) as ran:
        frozen(normal(1, 32, 20, 19)).block_until_ready()
    assert ran.count("halide.transpose.forward") == 2


def test_each_sample_keeps_its_own_gate():
    fn, x = model(excitation, 3), normal(32, 4, 4, 32)
    assert_close(freeze(fn, WEIGHTS)(x), fn(WEIGHTS, x))


def test_weights_that_may_change_leave_these_steps_to_xla():
    rows = explain(accelerate(model(dense, 3)), WEIGHTS, normal(1, 20, 19, 32)).rows
    assert {row.op for row in rows} == {"conv2d"}


def test_a_concatenation_keeps_every_bit():
    x = np.resize(np.float32([-0.0, np.nan, -np.inf, 1e-42, 3]), (300, 37))
    with kernels_run() as ran:
        got = np.asarray(ops.concat(x, x[:, :21]))
    assert ran == [JOIN]
    np.testing.assert_array_equal(got.view(np.uint32), np.hstack([x, x[:, :21]]).view(np.uint32))
