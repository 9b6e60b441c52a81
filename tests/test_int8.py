"""8-bit products: exact sums at the ends of the range, on CPUs with and without VNNI."""

import itertools

import jax
import numpy as np
import pytest

from jax_bridge import ops

from .oracles import ORACLES
from .processes import python
from .support import assert_close, float64, kernels_run, normal

ONE = np.float32(1)
#: Each op with the shapes of its data and its weights, and its attributes.
PRODUCTS = {
    "3x3": ("quantized_conv2d", (1, 32, 6, 6), (24, 32, 3, 3), {"paddings": 1}),
    "1x1": ("quantized_conv2d", (2, 67, 3, 5), (19, 67, 1, 1), {}),
    "stem": ("quantized_conv2d", (1, 3, 9, 9), (16, 3, 5, 5), {"strides": 2, "paddings": 2}),
    "grouped": ("quantized_conv2d", (1, 16, 5, 5), (16, 8, 3, 3), {"groups": 2}),
    "depthwise": ("quantized_conv2d", (1, 24, 5, 5), (24, 1, 3, 3), {"groups": 24, "paddings": 1}),
    "3d": ("quantized_conv3d", (1, 8, 3, 3, 3), (8, 8, 2, 2, 2), {}),
    "transposed": ("quantized_conv2d_transpose", (1, 32, 3, 3), (32, 16, 4, 4), {"strides": 2}),
    "matmul": ("quantized_matmul", (5, 500), (500, 33), {}),
}


def call(name, data, weights, zero_point=None, **options):
    """A product's result from its kernel, and from the oracle."""
    op, _, _, attributes = PRODUCTS[name]
    first, second = ("x", "y") if name == "matmul" else ("input", "filter")
    tensors = {first: data, second: weights, f"{first}_scale": ONE, f"{second}_scale": ONE}
    if zero_point is not None:
        tensors[f"{first}_zero_point"] = zero_point
    with kernels_run() as ran:
        got = np.asarray(
            getattr(ops, op)(**tensors, **attributes, **options, implementation="onednn")
        )
    assert ran
    return got, ORACLES[op](**float64(tensors), **attributes, **options)


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_sums_are_exact(name, dtype):
    _, data_shape, weights_shape, _ = PRODUCTS[name]
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    pairs = [
        (np.full(data_shape, a, dtype), np.full(weights_shape, b, np.int8))
        for a, b in itertools.product((limits.min, limits.max), (-128, 127))
    ]
    data = random.integers(limits.min, limits.max, data_shape, dtype, endpoint=True)
    pairs.append((data, random.integers(-128, 127, weights_shape, np.int8, endpoint=True)))
    for (data, weights), zero_point in itertools.product(pairs, (None, dtype(7))):
        np.testing.assert_array_equal(*call(name, data, weights, zero_point))


@pytest.mark.parametrize("name", ["3x3", "transposed", "matmul"])
@pytest.mark.parametrize("out_dtype", ["int8", "uint8"])
def test_results_saturate(name, out_dtype):
    _, data_shape, weights_shape, _ = PRODUCTS[name]
    data, weights = ((4 * normal(*shape)).astype(np.int8) for shape in (data_shape, weights_shape))
    got, want = call(name, data, weights, out_dtype=out_dtype)
    assert {np.iinfo(out_dtype).min, np.iinfo(out_dtype).max} <= set(want.flat)
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("size", "stride"), [(3, 2), (4, 3), (1, 2), (2, 4)])
def test_a_transposed_result_of_any_width_is_exact_every_time(dtype, size, stride):
    """Threads disturbed each other when the stride did not divide the width, or left gaps."""
    x, w = (abs(9 * normal(2, 8, 3, 4))).astype(dtype), (9 * normal(8, 4, size, size)).astype("b")
    tensors = {"input": x, "filter": w, "input_scale": ONE, "filter_scale": ONE}
    tensors["input_zero_point"] = dtype(7)
    want = ORACLES["quantized_conv2d_transpose"](**float64(tensors), strides=stride)
    for _ in range(200):
        got = ops.quantized_conv2d_transpose(**tensors, strides=stride)
        np.testing.assert_array_equal(got, want)


def test_a_sum_past_float32_is_rounded_once():
    x, y = np.full((2, 4099), 255, np.uint8), np.full((4099, 16), 127, np.int8)
    for implementation in ("onednn", "xla"):
        got = ops.quantized_matmul(x, y, ONE, ONE, implementation=implementation)
        np.testing.assert_array_equal(got, np.float32(4099 * 255 * 127))


@pytest.mark.parametrize("isa", ["AVX2", "AVX512_CORE"])
def test_before_vnni(isa):
    python("-m", "pytest", "-q", __file__, "-k", "test_sums_are_exact", ONEDNN_MAX_CPU_ISA=isa)


def test_quantize_rounds_to_even_and_saturates():
    x = np.float32([0.5, 1.5, 2.5, -0.5, 127.5, -1e9, np.inf, np.nan])
    np.testing.assert_array_equal(ops.quantize(x, ONE), [0, 2, 2, 0, 127, -128, 127, 0])


def test_an_activation_comes_before_the_rounding_under_jvp_too():
    x, y = (4 * normal(3, 8)).astype(np.int8), (4 * normal(8, 4)).astype(np.int8)

    def run(bias):
        options = {"out_scale": ONE / 50, "out_dtype": "int8", "fuse_activation": "tanh"}
        return ops.quantized_matmul(x, y, ONE / 8, ONE / 8, bias, **options)

    want = np.rint(50 * np.tanh(x.astype(float) @ y / 64 + normal(4)))
    assert_close(jax.jvp(run, [normal(4)], [normal(4)])[0], want)


def test_bad_arguments_are_named():
    x, y = np.ones((2, 8), np.uint8), np.ones((8, 4), np.int8)
    with pytest.raises(TypeError, match="quantized_matmul: x must be int8 or uint8, got float32"):
        ops.quantized_matmul(x.astype(np.float32), y, ONE, ONE)
    with pytest.raises(ValueError, match=r"y_scale must have shape \(\) or \(4,\), got \(8,\)"):
        ops.quantized_matmul(x, y, ONE, np.ones(8, np.float32))
    with pytest.raises(ValueError, match="need an integer out_dtype"):
        ops.quantized_matmul(x, y, ONE, ONE, out_scale=ONE)
