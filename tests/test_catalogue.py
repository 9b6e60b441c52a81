"""What samples cannot show: special values, long rows, large problems and the choice of kernel."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_bridge import export, freeze, ops
from jax_bridge.op import BUILTIN

from .oracles import ORACLES
from .support import assert_close, float64, kernels_run, normal

SPECIAL = np.float32([np.nan, np.inf, -np.inf])


def served(function, *args, **kwargs):
    """A function's results, and the kernels that gave them."""
    with kernels_run() as ran:
        return jax.block_until_ready(function(*args, **kwargs)), ran


def assert_as_xla(op, family, tensors, tolerance=1e-5, gradients=True, **attributes):
    """A kernel runs and agrees with the reference, in values, gradients and what is not finite."""

    def run(implementation, tensors):
        function = functools.partial(op, **attributes, implementation=implementation)
        if not gradients:
            return function(**tensors)
        out, pullback = jax.vjp(lambda given: jax.tree.leaves(function(**given))[0], tensors)
        return out, pullback(normal(*out.shape, seed=3))

    got, ran = served(jax.jit(run, static_argnums=0), family, tensors)
    assert any("backward" in name for name in ran) if gradients else ran
    assert_close(got, jax.jit(run, static_argnums=0)("xla", tensors), tolerance)


@pytest.mark.parametrize("name", [name for name, op in BUILTIN.items() if op.spec.eltwise])
def test_activations_keep_special_values(name):
    x = np.tile(np.float32([*SPECIAL, 0, 1, -1, 30, -30]), (4, 4))
    assert_as_xla(getattr(ops, name), "onednn", {"x": x}, gradients=False)
    for family, dtype in [("onednn", "float32"), ("onednn", "bfloat16"), ("halide", "float32")]:
        tensors = {"x": np.zeros((4, 8), dtype), "y": np.zeros((8, 32), dtype), "bias": x[0]}
        assert_as_xla(ops.matmul, family, tensors, 5e-3, False, fuse_activation=name)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "rms_norm"])
@pytest.mark.parametrize("width", [16, 17, 31, 32, 33, 48, 100, 50001])
def test_rows_of_any_width(name, width):
    x = 5 * normal(9, width)
    got, ran = served(getattr(ops, name), x, implementation="halide")
    assert ran
    assert_close(got, ORACLES[name](x.astype(float)))
    assert_as_xla(getattr(ops, name), "halide", {"x": x}, 2e-5)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "rms_norm"])
def test_rows_keep_special_values(name):
    x = normal(14, 37)
    for row, (value, at) in enumerate(itertools.product(SPECIAL, (0, 20, 36, slice(None)))):
        x[row, at] = value
    x[12] += 1e4
    assert_as_xla(getattr(ops, name), "halide", {"x": x}, gradients=False)


def test_a_masked_logit_gets_no_probability():
    x = normal(4, 40)
    x[:, ::2] = -np.inf
    assert not np.asarray(ops.softmax(x, implementation="halide"))[:, ::2].any()


@pytest.mark.parametrize("implementation", ["halide", "xla"])
def test_layer_norm_far_from_zero(implementation):
    got = ops.layer_norm(np.float32([[40000, 40001, 40002, 40003]]), implementation=implementation)
    np.testing.assert_allclose(got.out[0], [-1.342, -0.447, 0.447, 1.342], atol=1e-3)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("shape", "keys", "mask"),
    [
        ((3, 300, 4, 16), 333, None),
        ((4, 33, 3, 8), 40, (4, 1, 1, 40)),
        ((1, 20, 2, 8), 20, (20, 20)),
    ],
)
def test_attention_is_jax_attention(shape, keys, mask, is_causal):
    names = ["query", "key", "value"]
    tensors = {name: normal(shape[0], keys, *shape[2:], seed=i) for i, name in enumerate(names)}
    tensors["query"] = normal(*shape)
    if mask:
        mask = normal(*mask) > 0
        mask[0] = False  # these queries see no key
    op = functools.partial(ops.scaled_dot_product_attention, mask=mask, is_causal=is_causal)
    want = jax.nn.dot_product_attention(**tensors, mask=mask, is_causal=is_causal)
    assert_close(op(**tensors, implementation="onednn"), want)
    assert_as_xla(op, "onednn", tensors)


@pytest.mark.parametrize("name", ["query", "key", "value"])
def test_attention_keeps_nan(name):
    tensors = {each: normal(2, 20, 2, 8, seed=len(each)) for each in ("query", "key", "value")}
    tensors[name][1, 7, 1, 3] = np.nan
    op = ops.scaled_dot_product_attention
    assert_as_xla(op, "onednn", tensors, gradients=False, is_causal=True)


def recurrent(gates, layers, directions, hidden=24):
    stacked = layers, directions, gates * hidden
    shapes = {
        "x": (3, 6, 10), "weight_ih": (*stacked[1:], 10), "weight_hh": (*stacked, hidden),
        "weight_ih_stacked": (layers - 1, *stacked[1:], directions * hidden), "bias_ih": stacked,
        "bias_hh": stacked, "initial_h": (layers, directions, 3, hidden),
    }  # fmt: skip
    return {name: normal(*shape, seed=len(name)) / 4 for name, shape in shapes.items()}


@pytest.mark.parametrize(("name", "gates"), [("lstm", 4), ("gru", 3)])
@pytest.mark.parametrize(("layers", "directions"), [(1, 2), (3, 1), (2, 2)])
def test_recurrent_stacks(name, gates, layers, directions):
    weights = recurrent(gates, layers, directions)
    want = ORACLES[name](**float64(weights))
    x, op = weights.pop("x"), functools.partial(getattr(ops, name), implementation="onednn")
    for function in (functools.partial(op, **weights), freeze(lambda w, x: op(x, **w), weights)):
        got, ran = served(function, x)
        assert ran == ["onednn.rnn.forward"]
        assert_close(got, want)


@pytest.mark.parametrize(("name", "gates"), [("lstm", 4), ("gru", 3)])
@pytest.mark.parametrize("poisoned", ["x", "weight_ih", "weight_hh", "bias_hh", "initial_h"])
def test_recurrent_layers_keep_nan(name, gates, poisoned):
    tensors = recurrent(gates, 1, 1)
    tensors[poisoned].flat[5] = np.nan
    assert_as_xla(lambda **t: getattr(ops, name)(**t).out, "onednn", tensors, gradients=False)


@pytest.mark.parametrize("value", SPECIAL)
@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("lrn", {}),
        ("nearest_interp", {"scale": 2, "align_corners": False}),
        ("bilinear_interp", {"out_h": 9, "out_w": 8, "align_corners": False, "align_mode": 0}),
    ],
)
def test_image_ops_keep_special_values(name, attributes, value):
    x = normal(2, 32, 3, 4)
    x[0, 9, 0, 0] = x[1, 20, 1, 2] = value
    family = "onednn" if name == "lrn" else "halide"
    assert_as_xla(getattr(ops, name), family, {"x": x}, gradients=False, **attributes)


@pytest.mark.parametrize("sizes", [(3, 3), (8, 5), (13, 29)])
def test_bilinear_resize_is_jax_resize(sizes):
    x = normal(2, 16, 8, 10)
    options = {"out_h": sizes[0], "out_w": sizes[1], "align_corners": False, "align_mode": 0}
    want = jax.image.resize(x, (2, 16, *sizes), "bilinear", antialias=False)
    assert_close(ops.bilinear_interp(x, **options), want)
    assert_as_xla(ops.bilinear_interp, "halide", {"x": x}, **options)


@pytest.mark.parametrize("size", [{"out_h": 3, "out_w": 23}, {"scale": (1 / 3, 1.7)}])
@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("name", ["nearest_interp", "bilinear_interp"])
def test_resize_kernels_follow_each_rule(name, corners, size):
    x = normal(2, 19, 9, 10)
    assert_as_xla(getattr(ops, name), "halide", {"x": x}, align_corners=corners, **size)


@pytest.mark.parametrize(
    ("inputs", "outputs", "groups"), [(3, 5, 1), (3, 3, 3), (6, 9, 3), (40, 36, 2)]
)
def test_strided_and_dilated_groups(inputs, outputs, groups):
    options = {"strides": 2, "paddings": 1, "groups": groups, "dilations": 2}
    tensors = {"x": normal(2, inputs, 5, 6), "filter": normal(inputs, outputs // groups, 3, 3)}
    tensors |= {"bias": normal(outputs), "residual": normal(2, outputs, 11, 13)}
    assert_as_xla(ops.conv2d_transpose, "halide.by_group", tensors, **options)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(("groups", "strides", "dilations"), [(2, 2, 1), (1, 2, 2), (2, 1, 2)])
def test_transposed_convolution(rank, groups, strides, dilations):
    op = getattr(ops, f"conv{rank}d_transpose")
    options = {"strides": strides, "paddings": 1, "groups": groups, "dilations": dilations}
    shapes = {"x": (2, 32, *[3] * rank), "filter": (32, 16, *[3] * rank), "bias": (16 * groups,)}
    size = 2 * (strides + dilations) - 1
    shapes |= {"scale": (16 * groups,), "residual": (2, 16 * groups, *[size] * rank)}
    tensors = {name: normal(*shape, seed=len(name)) for name, shape in shapes.items()}
    options["fuse_activation"] = "leaky_relu"
    got, ran = served(op, **tensors, **options)
    assert ran
    assert_close(got, ORACLES[op.__name__](**float64(tensors), **options))
    assert_as_xla(op, "auto", tensors, **options)


@pytest.mark.parametrize("family", ["halide", "onednn"])
@pytest.mark.parametrize("transpose_y", [False, True])
def test_matmul_and_its_gradients(family, transpose_y):
    y = normal(70, 45).T if transpose_y else normal(70, 45)
    tensors = {"x": normal(3, 11, 70), "y": y, "bias": normal(45), "residual": normal(3, 11, 45)}
    assert_as_xla(ops.matmul, family, tensors, transpose_y=transpose_y, fuse_activation="relu")


@pytest.mark.parametrize(
    ("name", "shapes", "has_kernel"),
    [
        ("matmul", [(4, 16), (16, 16)], False),
        ("matmul", [(64, 64), (64, 64)], True),
        ("matmul", [(2, 512), (512, 512)], False),
        ("softmax", [(2, 64)], False),
        ("softmax", [(64, 64)], True),
        ("layer_norm", [(2, 64)], False),
        ("layer_norm", [(64, 64)], True),
        ("relu", [(128, 128)], False),
        ("mish", [(128, 128)], True),
        ("lrn", [(1, 3, 8, 8)], False),
    ],
)
def test_the_default_choice(name, shapes, has_kernel):
    _, ran = served(getattr(ops, name), *(normal(*shape) for shape in shapes))
    assert bool(ran) == has_kernel


def test_frozen_weights_are_worth_packing_for_few_rows():
    x, y = normal(2, 512), normal(512, 512)
    got, ran = served(freeze(lambda y, x: ops.matmul(x, y), y), x)
    assert ran
    assert_close(got, x.astype(float) @ y)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm", "softmax"])
def test_a_symbolic_batch_reaches_the_kernel(name):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4, 256"), jnp.float32)
    exported, x = (
        export(lambda x: jax.tree.leaves(getattr(ops, name)(x))[0], shape),
        normal(3, 4, 256),
    )
    got, ran = served(exported.call, x)
    assert ran
    assert_close(got, jax.tree.leaves(ORACLES[name](x.astype(float)))[0])
