"""Pools and resizes read and write bfloat16 as it is, and round once."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_bridge.kernels.runtime import cache

from jax_bridge import ops

from .support import assert_close, normal

CALLS = {
    "max": functools.partial(ops.pool2d, kernel_size=3, strides=2, paddings=1),
    "avg": functools.partial(ops.pool2d, kernel_size=2, pooling_type="avg"),
    "bilinear": functools.partial(ops.bilinear_interp, out_h=11, out_w=9),
    "nearest": functools.partial(ops.nearest_interp, scale=2),
}


@pytest.mark.parametrize("channels", [3, 9, 17, 70])
@pytest.mark.parametrize("name", CALLS)
def test_as_float32_rounded(name, channels):
    def with_gradient(x, implementation):
        op = functools.partial(CALLS[name], data_format="NHWC", implementation=implementation)
        y, pullback = jax.vjp(op, x)
        change = jnp.asarray(normal(*y.shape), "bfloat16").astype(x.dtype)
        return jax.block_until_ready((y, pullback(change)[0]))

    x = normal(2, 7, 6, channels)
    x[0, 2, 2, :3] = np.nan, np.inf, -np.inf
    x, before = jnp.asarray(x, "bfloat16"), set(cache.entries())
    got = with_gradient(x, "halide")
    steps = [step for entry in set(cache.entries()) - before for step in entry.steps]
    assert len(steps) >= 2
    assert all(step.startswith("halide:pool.") and "bfloat16" in step for step in steps)
    want = with_gradient(x.astype("float32"), "halide")
    assert_close(got, [each.astype("bfloat16") for each in want], 5e-4)
