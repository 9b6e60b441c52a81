"""Ops that run on channels-first memory, with no conversion round them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_bridge
from jax_bridge import accelerate, explain, export, freeze, ops

from .oracles import ORACLES
from .support import assert_close, float64, kernels_run, normal

TRANSPOSE = "halide.transpose.forward"


def with_gradients(op, tensors, **options):
    y, pullback = jax.vjp(lambda t: jax.tree.leaves(op(**t, **options))[0], tensors)
    return y, pullback(jnp.asarray(normal(*y.shape, seed=3), y.dtype) + y[::-1] / 2)[0]


def check(name, tensors, tolerance=1e-5, implementation="auto", **options):
    """Returns the kernels that ran."""
    run = functools.partial(with_gradients, getattr(ops, name), **options)
    with kernels_run(conversions=True) as ran:
        got = jax.block_until_ready(
            jax.jit(functools.partial(run, implementation=implementation))(tensors)
        )
    assert_close(
        got[0], jax.tree.leaves(ORACLES[name](**float64(tensors), **options))[0], tolerance
    )
    wide = jax.tree.map(lambda x: np.asarray(x, np.float32), tensors)
    assert_close(got, jax.jit(functools.partial(run, implementation="xla"))(wide), 3 * tolerance)
    return ran


@pytest.mark.parametrize(
    ("name", "shape", "extras", "options"),
    [
        ("batch_norm", (3, 9, 7, 7), "scale bias", {}),
        ("batch_norm", (2, 17, 9000), "scale residual", {"fuse_with_relu": True}),
        ("batch_norm", (2, 8, 3, 5, 9), "bias", {}),
        ("group_norm", (2, 24, 64, 1), "scale bias", {"groups": 3, "fuse_activation": "swish"}),
        ("group_norm", (1, 10, 4099), "bias", {"groups": 1}),
        ("instance_norm", (5, 8, 9, 11), "scale", {"fuse_activation": "leaky_relu"}),
    ],
)
def test_norms(name, shape, extras, options):
    tensors = {"x": normal(*shape) + 3}
    for seed, each in enumerate(extras.split()):
        tensors[each] = abs(normal(*shape if each == "residual" else shape[1:2], seed=seed)) + 0.1
    if "residual" in tensors:
        tensors["residual"] -= 1
    assert sorted(check(name, tensors, **options)) == [
        "halide.norm.backward",
        "halide.norm.forward",
    ]


def test_bfloat16():
    tensors = {"x": normal(2, 16, 11, 13).astype(jnp.bfloat16), "scale": normal(16)}
    assert TRANSPOSE not in check("group_norm", tensors, 4e-3, groups=4)


def test_a_large_mean_and_a_nan_stay_in_their_planes():
    x = normal(2, 8, 5000) * 8 + np.float32(4e4)
    x[1, 3, -1] = np.nan
    with kernels_run(conversions=True) as ran:
        got = jax.block_until_ready(ops.instance_norm(x))
    assert ran == ["halide.norm.forward"]
    assert_close(got[1:], ORACLES["instance_norm"](float64(x))[1:])
    assert np.isnan(got.out).all(2).sum() == np.isnan(got.out).any(2).sum() == 1


@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((3, 203, 45, 61), 3, {"paddings": 1}),
        ((40, 150, 17, 19), 5, {"strides": 2, "paddings": (2, 1, 0, 3)}),
    ],
)
def test_depthwise(shape, size, options):
    channels = shape[1]
    tensors = {"input": normal(*shape), "filter": normal(channels, 1, size, size)}
    tensors["bias"] = normal(channels)
    ran = check("conv2d", tensors, groups=channels, implementation="halide", **options)
    assert sum(name.startswith("halide.depthwise") for name in ran) == 3
    assert TRANSPOSE not in ran


@pytest.mark.parametrize("name", ["batch_norm", "conv2d"])
def test_inference_with_post_ops(name):
    x, vector = normal(2, 40, 9, 11), abs(normal(40))
    tensors = {"residual": normal(*x.shape, seed=1), "scale": -vector, "bias": vector[::-1]}
    if name == "conv2d":
        tensors |= {"input": x, "filter": normal(40, 1, 3, 3)}
        options = {"groups": 40, "paddings": 1, "fuse_activation": "gelu"}
    else:
        tensors |= {"x": x, "mean": normal(40, seed=2), "variance": vector}
        options = {"is_test": True, "fuse_activation": "gelu"}
    with kernels_run(conversions=True) as ran:
        got = jax.block_until_ready(
            getattr(ops, name)(**tensors, **options, implementation="halide")
        )
    assert len(ran) == 1
    want = ORACLES[name](**float64(tensors), **options)
    assert_close(jax.tree.leaves(got)[0], jax.tree.leaves(want)[0])


def normalise(x):
    groups = x.reshape(x.shape[0], 4, -1)
    mean, variance = groups.mean(2, keepdims=True), groups.var(2, keepdims=True)
    return ((groups - mean) * jax.lax.rsqrt(variance + 1e-5)).reshape(x.shape)


def by_op(x):
    return ops.group_norm(x, groups=4).out


@pytest.mark.quick
@pytest.mark.parametrize(
    "way",
    [
        by_op,
        jax.jit(accelerate(normalise)),
        lambda x: freeze(lambda _, x: normalise(x), ())(x),
        jax.jit(lambda x: jax.vmap(by_op)(x[:, None])[:, 0]),
        jax.jit(lambda x: jax.lax.map(by_op, x[None])[0]),
        lambda x: jax.export.deserialize(export(by_op, x).serialize()).call(x),
    ],
    ids=["eager", "accelerate", "freeze", "vmap", "scan", "export"],
)
def test_each_way_of_calling(way):
    x = jnp.asarray(normal(3, 16, 9, 9))
    with kernels_run(conversions=True) as ran:
        assert_close(way(x), normalise(x))
    assert ran == ["halide.norm.forward"]
    assert [row.conversions for row in explain(normalise, x).rows] == [()]


def test_a_result_that_goes_on_with_channels_last_is_converted_once():
    x, w = normal(2, 16, 9, 9), normal(16, 16, 1, 1)

    def block(x, **options):
        y = ops.group_norm(x, groups=4, **options).out
        return ops.conv2d(jnp.sin(y), w, out_format="NHWC", **options)

    with kernels_run(conversions=True) as ran:
        assert_close(jax.jit(block)(x), block(x, implementation="xla"))
    assert ran.count(TRANSPOSE) == 1


def test_a_spec_can_name_a_kernel_for_channels_first(tmp_path):
    (path := tmp_path / "ops.yaml").write_text("""
- op : squash
  args : (Tensor x)
  data_format_tensors : x
  reference : jnp.tanh(x)
  kernel :
    cpu :
      - func : onednn.eltwise_forward
        layout : NCHW
        param : src=x, dst=out, alg_kind="eltwise_tanh"
""")
    x, squash = normal(2, 16, 9, 9), jax_bridge.load(path).squash
    with kernels_run(conversions=True) as ran:
        assert_close(squash(x), np.tanh(x))
    assert ran == ["onednn.eltwise_forward"]
