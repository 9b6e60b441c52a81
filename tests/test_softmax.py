"""Softmax along an inner axis, and in 16 bits under `accelerate`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_bridge import accelerate, ops

from .oracles import ORACLES
from .rewriting import summary
from .support import assert_close, kernels_run, normal

both = pytest.mark.parametrize("name", ["softmax", "log_softmax"])


def with_gradient(fn, x):
    y, pullback = jax.vjp(fn, x)
    return jax.block_until_ready((y, pullback(normal(*x.shape, seed=1))[0]))


@both
@pytest.mark.parametrize("shape", [(1, 2, 3), (3, 21, 5, 7), (2, 300, 1100), (40, 3, 16)])
def test_an_inner_axis(name, shape):
    op, x = functools.partial(getattr(ops, name), axis=1), 5 * normal(*shape)
    with kernels_run() as ran:
        got = with_gradient(functools.partial(op, implementation="halide"), x)
    assert sorted(ran) == ["halide.softmax.backward", "halide.softmax.forward"]
    assert_close(got[0], ORACLES[name](x.astype(float), axis=1))
    assert_close(got, with_gradient(functools.partial(op, implementation="xla"), x))


@both
def test_an_inner_axis_keeps_special_values(name):
    x = normal(2, 9, 37)
    for column, value in enumerate((np.nan, np.inf, -np.inf)):
        x[0, 0, column] = x[1, 8, 36 - column] = x[0, :, 20 + column] = value
    op = functools.partial(getattr(ops, name), x, axis=1)
    assert_close(op(implementation="halide"), op(implementation="xla"))


def test_a_long_inner_axis_keeps_its_digits():
    x = np.full((100_000, 16), -2.3, np.float32)
    x[0] = 0
    got = ops.softmax(x, axis=0, implementation="halide")
    assert_close(got, ORACLES["softmax"](x.astype(float), axis=0))


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "dot_product_attention"])
def test_bfloat16_is_recognised(name):
    fn = getattr(jax.nn, name)
    xs = [normal(2, 64, 2, 32, seed=i) for i in range(3 if "attention" in name else 1)]
    narrow = [jnp.asarray(each, "bfloat16") for each in xs]
    assert [op.removeprefix("scaled_") for (op,) in summary(fn, *narrow)] == [name]
    assert_close(accelerate(fn)(*narrow), fn(*xs), 2e-2)
