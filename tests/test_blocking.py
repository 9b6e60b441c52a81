"""Eager and frozen calls run on the caller's thread, and leave no trace in other programs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_bridge import accelerate, export, freeze, ops

from .support import assert_close, kernels_run, normal


@pytest.mark.parametrize("fn", [ops.tanh, freeze(lambda w, x: jnp.tanh(x * w), 2.0)])
def test_the_result_is_ready_when_the_call_returns(fn):
    x = jnp.ones((2048, 2048)).block_until_ready()
    assert all(fn(x).is_ready() for _ in range(3))


def test_a_call_on_constants_inside_a_program_does_not_stop_its_export():
    constant, frozen = jnp.ones(8), freeze(lambda w, x: w * x, normal(8))

    def fn(x):
        return x + ops.tanh(constant) + frozen(constant)

    for each in fn, accelerate(fn):
        assert_close(export(each, constant).call(constant), fn(constant))
        assert_close(jax.grad(lambda x, f=each: f(x).sum())(constant), constant)


def test_repeated_frozen_calls_tell_their_inputs_apart():
    frozen = freeze(lambda w, xs: w * xs[0], 2.0)
    a, b = jnp.ones(3), jnp.ones(3)
    for _ in range(2):
        assert frozen([a, b]).dtype == "float32"
        assert frozen([jnp.ones(3, "bfloat16"), b]).dtype == "bfloat16"
        assert frozen((np.ones(5, "float32"), b)).shape == (5,)


def test_repeated_frozen_calls_keep_storing_into_their_arguments():
    def count(w, state):
        state["total"] += w

    frozen, state = freeze(count, jnp.ones(2)), {"total": jnp.zeros(2)}
    for _ in range(3):
        frozen(state)
    np.testing.assert_array_equal(state["total"], [3, 3])


def test_a_frozen_mean_over_an_image_runs_on_a_kernel():
    def fn(w, x, **options):
        return ops.conv2d(x, w, **options).mean((2, 3))

    w, x = normal(32, 8, 1, 1), normal(2, 8, 9, 9)
    with kernels_run() as ran:
        assert_close(freeze(fn, w)(x), fn(w, x, implementation="xla"))
    assert "halide.pool.forward" in ran
