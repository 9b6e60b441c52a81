"""Inputs that broke other integrations of these kernels. Each test names the public report."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_bridge import accelerate, freeze, ops
from scripts.conformance import shapes, trial

from .each_kernel import from_each_kernel
from .oracles import ORACLES
from .support import assert_close, float64, kernels_run, normal


def assert_all_give(want, op, tensors, **attributes):
    for got in from_each_kernel(op, tensors, **attributes).values():
        assert_close(jax.tree.leaves(got)[0], want)


def test_relu_keeps_nan_alone_and_after_a_convolution():
    """openvino#35649."""
    assert_all_give(np.array([np.nan, 0, 2]), "relu", {"x": np.float32([np.nan, -1, 2])})
    x, w = np.full((1, 16, 8, 8), np.nan, np.float32), normal(16, 16, 3, 3)
    assert_all_give(x[..., 2:, 2:], "conv2d", {"input": x, "filter": w}, fuse_activation="relu")


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_max_pool_keeps_nan_and_minus_infinity(value):
    """openvino#35935."""
    x = np.full((1, 9, 4, 4), value, np.float32)
    assert_all_give(x[..., :2, :2], "pool2d", {"x": x}, kernel_size=3, strides=2, paddings=1)


@pytest.mark.parametrize("repeats", [1, 25])
def test_layer_norm_under_a_large_mean(repeats):
    """onnxruntime#28463."""
    x = np.tile(np.float32([[40000, 40001, 40002, 40003]]), repeats)
    assert_all_give((x - 40001.5) / np.sqrt(1.25 + 1e-5), "layer_norm", {"x": x})


@pytest.mark.parametrize(
    "descriptor",
    ["mb32ic4oc8ih32kh1sh2", "mb2ic64oc1ih1iw1kh125kw1sh2sw2ph63pw63"],
    ids=["oneDNN#6035", "oneDNN#5942"],
)
def test_convolutions_that_crashed(descriptor):
    verdict = trial.judge(shapes.parse("conv", descriptor))
    assert verdict.kernels and not verdict.faults


@pytest.mark.parametrize(
    ("op", "image", "filter", "options"),
    [
        ("conv2d", (2, 35, 35, 16), (16, 1, 3, 3), {"dilations": 2, "groups": 16}),
        ("conv2d", (2, 40, 40, 17), (16, 17, 3, 3), {"dilations": 3, "paddings": 3}),
        ("conv2d", (2, 53, 53, 32), (32, 4, 5, 5), {"dilations": 3, "paddings": 3, "groups": 8}),
        ("conv3d_transpose", (2, 2, 2, 2, 16), (16, 1, 2, 2, 2), {"paddings": 1, "groups": 16}),
    ],
)
def test_bfloat16_filter_gradients_read_no_stale_scratch(op, image, filter, options):
    x, w = (jnp.asarray(normal(*shape), "bfloat16") for shape in (image, filter))

    def gradient(dtype, implementation):
        def total(w):
            settings = {"data_format": "NHWC", "implementation": implementation, **options}
            return getattr(ops, op)(x.astype(dtype), w, **settings).sum()

        return jax.jit(jax.grad(total))(w.astype(dtype)).block_until_ready()

    with kernels_run() as ran:
        got = gradient("bfloat16", "auto")
    assert any(name.endswith("backward_weights") for name in ran)
    assert_close(got, gradient("float32", "xla"), 4e-3)


def test_a_transpose_that_aborted_xla():
    x, w = normal(1, 5, 3, 16), normal(5, 2, 4, 2)
    options = {"strides": (3, 2), "paddings": (0, 1), "dilations": (2, 1)}
    want = ORACLES["conv2d_transpose"](*float64([x, w]), **options)
    assert_all_give(want, "conv2d_transpose", {"x": x, "filter": w}, **options)
    gradients = ops.conv2d_grad(np.float32(want), w, x, **options, implementation="xla")
    assert_close(gradients.input_grad, want)


def test_negative_padding_crops():
    """xla#48713."""
    x, identity = normal(1, 15, 6, 8), np.eye(8, dtype=np.float32)[..., None, None]
    want = np.stack([x[:, :, -1], np.zeros((1, 15, 8))], 2)
    tensors = {"input": x, "filter": identity}
    assert_all_give(want, "conv2d", tensors, paddings=[0, 0, -5, 1], data_format="NHWC")


def test_bfloat16_sum_of_ones():
    """pytorch#163347."""
    ones = np.ones((1, 1, 2, 2), jnp.bfloat16)
    assert_all_give(np.full((1, 1, 1, 1), 4), "conv2d", {"input": ones, "filter": ones})


@pytest.mark.parametrize("exclusive", [True, False])
def test_ceil_mode_leaves_the_overhang_out_of_the_divisor(exclusive):
    """oneDNN#513."""
    x = np.ones((1, 8, 5, 5), np.float32)
    options = {"pooling_type": "avg", "ceil_mode": True, "exclusive": exclusive}
    assert_all_give(x[..., :3, :3], "pool2d", {"x": x}, kernel_size=2, **options)


@pytest.mark.parametrize("pooling_type", ["max", "avg"])
def test_pooling_to_an_empty_result(pooling_type):
    """tensorflow#77131."""
    tensors = {"x": normal(3, 5, 4)}
    assert_all_give(
        np.zeros((3, 5, 0)), "pool1d", tensors, kernel_size=7, pooling_type=pooling_type
    )


@pytest.mark.parametrize("rows", [100_000, 1_000_000])
def test_gradient_of_dot_plus_add_over_many_rows(rows):
    """xla#13054."""
    x, w, b = normal(rows, 3) + 1, normal(3, 3), normal(3)
    x64, w64, b64 = float64([x, w, b])
    change = 2 * (x64 @ w64 + b64) / rows
    for layer in (ops.matmul, accelerate(lambda x, w, b: x @ w + b)):
        gradient = jax.grad(lambda *a, f=layer: jnp.sum(f(*a) ** 2) / rows, (0, 1, 2))
        assert_close(jax.jit(gradient)(x, w, b), (change @ w64.T, x64.T @ change, change.sum(0)))


@pytest.mark.parametrize("size", [64, 224])
def test_broadcast_after_a_layout_change(size):
    """Paddle#43105. At a size of 64, broadcasting along the wrong axis would also run."""
    x, gain = normal(5, 64, size, size), normal(64)

    def scaled(x, gain):
        return ops.multiply(ops.pool2d(x, kernel_size=1, out_format="NHWC"), gain)

    np.testing.assert_array_equal(jax.jit(scaled)(x, gain), np.moveaxis(x, 1, -1) * gain)


def test_an_empty_placeholder_stays_absent_under_vmap():
    """pySigLib#22."""
    x, w = normal(3, 1, 4, 5, 5), normal(6, 4, 3, 3)
    got = jax.vmap(lambda x, bias: ops.conv2d(x, w, bias))(x, np.zeros((3, 0), np.float32))
    assert_close(got[:, 0], ORACLES["conv2d"](*float64([x[:, 0], w])))


def test_weights_that_change_between_calls():
    """mxnet#16037. The array is changed in place, so its address stays the same."""
    x, w = normal(1, 16, 8, 8), normal(16, 16, 3, 3)
    compiled = jax.jit(ops.conv2d)
    for seed in range(3):
        w[...] = normal(*w.shape, seed=seed)
        frozen = freeze(lambda w, x: ops.conv2d(x, w), w)
        assert_close([compiled(x, w), frozen(x)], [ORACLES["conv2d"](*float64([x, w]))] * 2)


def test_compiled_on_one_thread_and_run_on_several():
    """oneDNN#1385."""
    inputs = [(normal(2, 24, 20, 20, seed=seed), normal(24, 24, 3, 3)) for seed in range(4)]
    convolve = jax.jit(lambda x, w: ops.conv2d(x, w, implementation="onednn"))
    compiled = convolve.lower(*inputs[0]).compile()
    want = [np.asarray(compiled(*each)) for each in inputs]
    with kernels_run() as ran, ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda each: np.asarray(compiled(*each)), inputs * 25))
    np.testing.assert_array_equal(got, want * 25)
    assert ran == ["onednn.conv.forward"] * 100


def test_gradient_to_one_channel_through_a_large_filter():
    """oneDNN's fastest transpose writes as if its target had no gaps."""
    tensors = normal(1, 55, 55, 1), normal(30, 30, 1, 64), normal(1, 18, 18, 64)
    options = {"strides": 3, "dilations": 3, "paddings": (29, 55, 29, 55)}
    options |= {"data_format": "NHWC", "filter_format": "HWIO"}
    want = ops.conv2d_grad(*tensors, **options, implementation="xla")
    with kernels_run() as ran:
        for implementation in ("auto", "halide.by_group"):
            got = ops.conv2d_grad(*tensors, **options, implementation=implementation)
            assert_close(got.input_grad, want.input_grad)
    assert "halide.by_group.backward_data" in ran
