"""Pools, resizes and norms read and write bfloat16 as it is, and round once."""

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


LAST = {"data_format": "NHWC"}
NORMS = {
    "batch": lambda x, *v: ops.batch_norm(x, None, None, *v, **LAST, fuse_with_relu=True),
    "residual": lambda x, *v: ops.batch_norm(x, None, None, *v, x[::-1], **LAST),
    "group": lambda x, *v: ops.group_norm(x, *v, groups=1, **LAST, fuse_activation="swish"),
    "layer": functools.partial(ops.layer_norm, implementation="halide"),
}


@pytest.mark.parametrize("vectors", ["float32", "bfloat16"])
@pytest.mark.parametrize("channels", [3, 17, 70])
@pytest.mark.parametrize("name", NORMS)
def test_norms_convert_only_their_vectors(name, channels, vectors):
    def with_gradients(x, *vectors):
        y, pullback = jax.vjp(lambda *tensors: NORMS[name](*tensors).out, x, *vectors)
        change = jnp.asarray(normal(*y.shape), "bfloat16").astype(x.dtype)
        return jax.block_until_ready((y, *pullback(change)))

    x = jnp.asarray(normal(2, 17, 13, channels) + 3, "bfloat16")
    given = x, *jnp.asarray(normal(2, channels), vectors)
    before = {entry: entry.calls for entry in cache.entries()}
    got = with_gradients(*given)
    ran = [entry for entry in cache.entries() if entry.calls > before.get(entry, 0)]
    assert {"halide.norm.forward", "halide.norm.backward"} <= {entry.kernel for entry in ran}
    steps = [step for entry in ran for step in entry.compiled._steps]
    assert {s.arguments[0].tensor.size for s in steps if "convert" in s.name} <= {channels}
    want = with_gradients(*(each.astype("float32") for each in given))
    rounded = [each.astype(like.dtype) for each, like in zip(want, got, strict=True)]
    # A residual's gradient is rounded before XLA adds it to that of x.
    assert_close(got, rounded, 5e-3 if name == "residual" else 5e-4)
