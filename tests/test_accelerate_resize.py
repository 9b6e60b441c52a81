"""`jax.image.resize` under `accelerate`."""

import functools

import jax
import jax.numpy as jnp
import pytest

from jax_bridge import accelerate, ops

from .support import assert_close, kernels_run, normal
from .test_accelerate import check, summary


@pytest.mark.parametrize(
    ("old", "new"),
    [((2, 3, 4, 16), (2, 6, 12, 16)), ((2, 16, 3, 4), (2, 16, 9, 8)), ((8, 5, 5), (8, 10, 10))],
)
def test_whole_factors_run_on_the_kernel(old, new):
    ran = check(lambda x: jax.image.resize(x, new, "nearest"), normal(*old))
    assert {"halide.resize.forward", "halide.resize.backward"} <= set(ran)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: jax.image.resize(x, (2, 7, 9, 16), "nearest"),
        lambda x: x[:, jnp.arange(6) % 3][:, :, jnp.arange(8) % 4],
        lambda x: x[:, jnp.floor(1.0 - jnp.arange(6.0) / 2).astype(int)][:, :, jnp.arange(8) // 2],
    ],
)
def test_other_gathers_stay(fn):
    x = normal(2, 3, 4, 16)
    check(fn, x)
    assert not summary(fn, x)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ((2, 5, 6, 16), (2, 10, 12, 16)),
        ((1, 7, 3, 9), (1, 9, 11, 9)),
        ((2, 16, 3, 4), (2, 16, 9, 8)),
        ((3, 2, 4, 5, 8), (3, 2, 8, 7, 8)),
    ],
)
def test_bilinear_enlargements_run_on_the_kernel(old, new):
    ran = check(lambda x: jax.image.resize(x, new, "bilinear"), normal(*old))
    assert {"halide.resize.forward", "halide.resize.backward"} <= set(ran)


@pytest.mark.parametrize(("method", "size"), [("cubic", 12), ("bilinear", 3), ("lanczos3", 12)])
def test_other_filters_stay(method, size):
    def fn(x):
        return jax.image.resize(x, (2, size, size, 16), method)

    assert ("bilinear_interp",) not in summary(fn, normal(2, 6, 6, 16))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_bilinear_spreads_nan_and_infinity_as_its_products_do(dtype):
    def both_ways(fn, x, change):
        y, pullback = jax.vjp(fn, x)
        return y, pullback(change)[0]

    def resize(x):
        return jax.image.resize(x, (2, 10, 12, 19), "bilinear")

    tensors = normal(2, 5, 6, 19), normal(2, 10, 12, 19)
    for each in tensors:
        each[0, 2, 3, 0] = jnp.nan
        each[0, 2, 3, 1] = each[1, 0, 0, 18] = each[1, -1, 2, 5] = jnp.inf
        each[0, 1, 2:4, 2] = each[0, 1::3, 2, 3] = -jnp.inf
    tensors = [jnp.asarray(each, dtype) for each in tensors]
    with kernels_run() as ran:
        got = jax.block_until_ready(both_ways(accelerate(resize), *tensors))
    assert {"halide.resize.forward", "halide.resize.backward"} <= set(ran)
    tolerance = 1e-5 if dtype == "float32" else 1e-2
    assert_close(got, both_ways(resize, *tensors), tolerance)
    options = {"scale": 2, "align_corners": False, "align_mode": 0, "data_format": "NHWC"}
    reference = functools.partial(ops.bilinear_interp, dense=True, implementation="xla", **options)
    assert_close(got, both_ways(reference, *tensors), tolerance)
