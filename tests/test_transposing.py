"""The transposes that run on a kernel."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_bridge import accelerate, explain, export, ops
from jax_bridge.transposing import transpose

from .support import assert_close, kernels_run


def noise(shape, dtype="float32"):
    return jnp.asarray(np.random.default_rng(0).standard_normal(shape), dtype)


def custom_calls(fn, *args):
    return jax.jit(fn).lower(*args).compile().as_text().count('custom_call_target="jax_bridge')


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("shape", [(3, 17, 1100), (2, 1100, 70), (40, 9, 8), (1, 3, 500)])
def test_matrices_of_any_size(shape, dtype):
    x = noise(shape, dtype)
    np.testing.assert_array_equal(transpose(x, (0, 2, 1)), np.asarray(x).swapaxes(1, 2))


def test_every_permutation():
    x = noise((9, 1, 10, 12))
    orders = list(itertools.permutations(range(4)))
    results = jax.jit(lambda x: [transpose(x, order) for order in orders])(x)
    for order, result in zip(orders, results, strict=True):
        np.testing.assert_array_equal(result, np.asarray(x).transpose(order))


def test_derivatives_and_vmap():
    x = noise((2, 16, 3, 9, 8))

    def pulled_back(move):
        y, pullback = jax.vjp(jax.vmap(lambda x: move(x, (0, 2, 3, 1)), 2), x)
        return y, pullback(y * y)[0]

    for actual, expected in zip(pulled_back(transpose), pulled_back(jnp.transpose), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_only_conversions_that_remain_run_on_the_kernel():
    x, filter = noise((2, 32, 12, 12)), noise((32, 32, 1, 1))

    def chain(x, filter):
        return ops.conv2d(jnp.sin(ops.conv2d(x, filter)), filter)

    assert custom_calls(chain, x, filter) == 4
    assert custom_calls(accelerate(chain), x, filter) == 4
    assert [row.conversions for row in explain(chain, x, filter).rows] == [("input",), ("out",)]


def test_an_eager_call_converts_on_the_kernel():
    with kernels_run(conversions=True) as ran:
        ops.pool2d(noise((2, 32, 12, 12)), kernel_size=2).block_until_ready()
    assert ran.count("halide.transpose.forward") == 2


def convolve(x, **options):
    return ops.conv2d(x, noise((32, 32, 1, 1)) / 6, **options)


def chain(x, **options):
    return convolve(jax.nn.relu(convolve(x, **options)), **options)


def by_tokens(x, **options):
    tokens = convolve(x, **options).transpose(0, 2, 3, 1)
    tokens = ops.layer_norm(tokens, begin_norm_axis=3, **options).out
    return convolve(tokens.transpose(0, 3, 1, 2), **options)


def with_gradient(x, **options):
    y, pullback = jax.vjp(functools.partial(chain, **options), x)
    return y, pullback(x + 1)


def under_vmap(x, **options):
    return jax.vmap(functools.partial(chain, **options))(x[:, None])


def in_scan(x, **options):
    return jax.lax.map(functools.partial(chain, **options), x[:, None])


def in_nested_jits(x, **options):
    layer = jax.jit(functools.partial(convolve, **options))
    return layer(layer(x))


def without_kernel(x, **options):
    return ops.lrn(x, n=4, **options)


@pytest.mark.parametrize(
    ("fn", "conversions"),
    [
        (chain, 2),
        (by_tokens, 2),
        (with_gradient, 4),
        (under_vmap, 2),
        (in_scan, 4),
        (in_nested_jits, 0),
        (without_kernel, 0),
    ],
)
def test_under_jit_the_ends_of_a_chain_convert_on_the_kernel(fn, conversions):
    x = noise((2, 32, 12, 12))
    with kernels_run(conversions=True) as ran:
        got = jax.block_until_ready(jax.jit(fn)(x))
    assert ran.count("halide.transpose.forward") == conversions
    assert_close(got, jax.jit(functools.partial(fn, implementation="xla"))(x))


def test_conversions_survive_export():
    x = noise((2, 32, 12, 12))
    for platforms in ("cpu",), ("cpu", "cuda"):
        blob = export(chain, x, platforms=platforms).serialize()
        assert_close(jax.export.deserialize(blob).call(x), chain(x))
