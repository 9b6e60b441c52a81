"""Small models and checks that the tests of `accelerate` share."""

import jax
import jax.numpy as jnp
from jax import lax

from jax_bridge import accelerate, explain

from .support import assert_close, kernels_run, normal

NHWC = ("NHWC", "HWIO", "NHWC")
X, W, C = normal(2, 6, 6, 8), normal(3, 3, 8, 8) / 4, normal(8)


def conv(x, w):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=NHWC)


def loss_of(fn):
    return lambda *args: sum(
        jnp.sum(y * normal(*y.shape, seed=3)) for y in jax.tree.leaves(fn(*args))
    )


def check(fn, *args, tolerance=2e-5):
    """Values, and gradients taken outside and inside, match. Returns the kernels that ran."""
    numbers = tuple(range(len(args)))
    gradient = jax.grad(loss_of(fn), numbers)
    want, want_gradients = jax.jit(lambda *args: (fn(*args), gradient(*args)))(*args)

    def fast(*args):
        outside = jax.grad(loss_of(accelerate(fn)), numbers)
        return accelerate(fn)(*args), outside(*args), accelerate(gradient)(*args)

    with kernels_run() as ran:
        got, *gradients = jax.block_until_ready(jax.jit(fast)(*args))
    assert jax.tree.map(jax.typeof, got) == jax.tree.map(jax.typeof, want)
    assert_close(got, want, tolerance)
    for each in gradients:
        assert_close(each, want_gradients, 5 * tolerance)
    return ran


def summary(fn, *args):
    return [(row.op, *row.fused) for row in explain(fn, *args).rows]


def standardise(x, axes, ddof=0, hold=lambda x: x):
    mean = hold(x.mean(axes, keepdims=True))
    return (x - mean) / jnp.sqrt(x.var(axes, keepdims=True, ddof=ddof) + 1e-3)


@jax.custom_jvp
def straight_through_relu(x):
    return jnp.maximum(x, 0)


straight_through_relu.defjvps(lambda change, _, x: change)
