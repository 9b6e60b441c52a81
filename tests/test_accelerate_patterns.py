"""The convolutions, norms, pools and products that `accelerate` recognises."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_bridge
from jax_bridge import accelerate, explain

from .rewriting import (
    NHWC,
    C,
    W,
    X,
    check,
    conv,
    loss_of,
    standardise,
    summary,
)
from .support import assert_close, kernels_run, normal

CONVOLUTIONS = {
    "1-D dilated": ((2, 4, 17), (6, 4, 3), {"rhs_dilation": (2,)}),
    "3-D strided": ((2, 3, 5, 6, 5), (4, 3, 2, 3, 3), {"window_strides": (1, 2, 2)}),
    "grouped": ((2, 8, 7, 6), (12, 2, 3, 2), {"feature_group_count": 4, "window_strides": (2, 1)}),
    "depthwise": ((2, 16, 7, 6), (16, 1, 3, 3), {"feature_group_count": 16}),
    "depthwise, doubled": ((2, 4, 7, 6), (8, 1, 3, 3), {"feature_group_count": 4}),
    "transposed": (
        (2, 4, 4, 5),
        (6, 4, 3, 4),
        {"lhs_dilation": (2, 3), "padding": [(2, 1), (3, 0)]},
    ),
    "transposed, grouped, dilated": (
        (2, 4, 4, 5),
        (6, 2, 3, 2),
        {"lhs_dilation": (2, 2), "rhs_dilation": (1, 2), "feature_group_count": 2},
    ),
    "spread and strided": (
        (2, 4, 5, 5),
        (6, 4, 3, 3),
        {"lhs_dilation": (2, 2), "window_strides": (3, 1)},
    ),
    "batch groups": ((4, 3, 6, 6), (6, 3, 3, 3), {"batch_group_count": 2}),
    "scrambled axes": ((5, 3, 2, 6), (3, 4, 2, 3), {"dimension_numbers": ("HCNW", "WOHI", "CWHN")}),
    "batch last": ((3, 6, 5, 2), (3, 3, 3, 4), {"dimension_numbers": ("CHWN", "IHWO", "CHWN")}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_every_form_of_convolution(name):
    x_shape, w_shape, options = CONVOLUTIONS[name]
    axes = len(x_shape) - 2
    options = {"window_strides": (1,) * axes, "padding": [(1, 0)] * axes, **options}

    def fn(x, w):
        return lax.conv_general_dilated(x, w, **options)

    args = normal(*x_shape), normal(*w_shape)
    assert check(fn, *args)
    assert "conv_general_dilated" not in str(
        jax.make_jaxpr(accelerate(jax.grad(loss_of(fn), (0, 1))))(*args)
    )


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_vmapped_convolution(axes):
    args = [
        x if axis is None else np.stack([x, -2 * x, x * x])
        for x, axis in zip((X, W), axes, strict=True)
    ]
    assert check(jax.vmap(conv, axes), *args)


def test_padding_joins_the_convolution():
    def fn(x, w):
        padded = lax.pad(x, 0.0, [(0, 0, 0), (2, 1, 1), (0, 3, 1), (0, 0, 0)])
        return conv(padded, w), conv(jnp.pad(x, [(0, 0), (1, 0), (0, 2), (0, 0)]), w)

    check(fn, X, W)
    assert " pad[" not in str(jax.make_jaxpr(accelerate(fn))(X, W))


def with_statistics(x, s):
    mean = x.mean((0, 1, 2))
    variance = jnp.maximum((x * x).mean((0, 1, 2)) - mean**2, 0)
    factor = s * (variance + 1e-5) ** -0.5
    return jax.nn.relu(x * factor + (s - mean * factor) + jnp.sin(x)), mean, variance


def with_own_mean_added(x, s):
    mean = x.mean((0, 1, 2))
    return (x - mean) * lax.rsqrt(jnp.square(x - mean).mean((0, 1, 2)) + 1e-5) + x * jnp.sin(
        mean * s
    )


NORMS = {
    "batch": (
        lambda x, s: jax.nn.relu6(standardise(x, (0, 1, 2)) * (1 + s) - s),
        [("batch_norm", "relu6")],
    ),
    "batch, channels first": (
        lambda x, s: standardise(x, (0, 2, 3)) * s[:6, None, None],
        [("batch_norm",)],
    ),
    "statistics used elsewhere": (with_statistics, [("batch_norm", "residual", "relu")]),
    "residual from its own mean": (with_own_mean_added, [("batch_norm", "residual")]),
    "group": (
        lambda x, s: jax.nn.silu(
            standardise(x.reshape(2, 36, 2, 4), (1, 3)).reshape(x.shape) * s + s
        ),
        [("group_norm", "swish")],
    ),
    "instance": (
        lambda x, s: jax.nn.leaky_relu(standardise(x, (1, 2)) + s),
        [("group_norm", "leaky_relu")],
    ),
    "layer": (
        lambda x, s: (y := x.reshape(9, 64)) + standardise(y, -1) * jnp.tile(s, 8),
        [("group_norm", "residual")],
    ),
    "unbiased": (lambda x, s: standardise(x, (0, 1, 2), ddof=1) * s, []),
    "held mean": (lambda x, s: standardise(x, (0, 1, 2), hold=lax.stop_gradient) * s, []),
    "mismatched axes": (
        lambda x, s: (x - x.mean((0, 1, 2))) / jnp.sqrt(x.var((1, 2), keepdims=True) + 1),
        [],
    ),
    "transposed statistics": (
        lambda x, s: (x - x.mean((0, 2, 3))[:, None]) / jnp.sqrt(x.var((0, 2, 3))[:, None] + 1),
        [],
    ),
}


@pytest.mark.parametrize("name", NORMS)
def test_normalisation(name):
    fn, expected = NORMS[name]
    x, s = normal(2, 6, 6, 8) + 1, C
    assert summary(fn, x, s) == expected
    assert check(fn, x, s) or not expected


def test_gradient_that_only_resembles_a_norms_is_left_alone():
    def fn(x, g):
        mean = x.mean((0, 1, 2))
        inverse = lax.rsqrt(x.var((0, 1, 2)) + 1e-5)
        z = (x - mean) * inverse
        g = jnp.sin(g)
        return z, inverse * (g - z * (g * z).mean((0, 1, 2)))

    assert summary(fn, X, X) == [("batch_norm",)]
    check(fn, X, normal(*X.shape, seed=4))


def window(x, operation, size, strides, padding):
    return lax.reduce_window(
        x, -jnp.inf if operation is lax.max else 0.0, operation, size, strides, padding
    )


POOLS = {
    "max": lambda x: window(x, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
    "max, channels first": lambda x: window(x, lax.max, (1, 1, 2, 3), (1, 1, 2, 2), "VALID"),
    "average": lambda x: window(x, lax.add, (1, 3, 2, 1), (1, 2, 2, 1), "SAME") / 6,
    "sum": lambda x: window(x, lax.add, (1, 2, 3, 1), (1, 3, 1, 1), "VALID"),
    "padded with zeros": lambda x: window(
        jnp.pad(x - 2, [(0, 0), (1, 1), (1, 1), (0, 0)]),
        lax.max,
        (1, 3, 3, 1),
        (1, 2, 2, 1),
        "VALID",
    ),
    "padded with -inf": lambda x: window(
        jnp.pad(x, [(0, 0), (1, 1), (0, 1), (0, 0)], constant_values=-jnp.inf),
        lax.max,
        (1, 2, 2, 1),
        (1, 2, 2, 1),
        "VALID",
    ),
}


@pytest.mark.parametrize("name", POOLS)
def test_pool_and_its_gradient(name):
    x = np.round(2 * normal(2, 16, 9, 16))  # with ties
    assert "halide.pool.forward" in check(POOLS[name], x)
    gradient = jax.grad(loss_of(POOLS[name]))
    assert any(op.endswith("_grad") for op, *_ in summary(gradient, x))


@pytest.mark.parametrize(
    "form", [lambda x, w: x @ w, lambda x, w: jax.vmap(jnp.dot, (None, 0))(w.T, x)]
)
def test_product_with_its_epilogue(form):
    def fn(w, x, b):
        return jax.nn.gelu(form(x, w) + b)

    args = normal(256, 384) / 16, normal(200, 256), normal(384)
    assert summary(jax_bridge.freeze(fn, args[0]), *args[1:]) == [("matmul", "bias", "gelu")]
    check(fn, *args)


def test_bias_over_several_axes_of_a_product():
    def fn(x, w, b):
        return jnp.einsum("btc,chd->bthd", x, w) + b, jnp.einsum("btc,chd->bthd", x, w) + b[0]

    args = normal(2, 40, 64), normal(64, 4, 16), normal(4, 16)
    assert summary(fn, *args) == [("matmul", "bias"), ("matmul",)]
    check(fn, *args)


def attend(mask=None, fill=-1e38, axis=-1):
    def fn(q, k, v):
        scores = jnp.einsum("bkhd,bqhd->bhqk", k, q) / 4
        scores = scores if mask is None else jnp.where(mask, scores, fill)
        return jnp.einsum("bhqk,bkhd->bhqd", jax.nn.softmax(scores, axis), v)

    return fn


MASK = (normal(2, 1, 40, 40) > 0) & (np.arange(40) > 0)[:, None]  # the first query sees no key
ATTENTION = ("scaled_dot_product_attention",)
TRANSFORMER_PARTS = {
    "attention": (attend(), [ATTENTION]),
    "masked": (attend(MASK), [ATTENTION]),
    "jax.nn": (lambda *xs: jax.nn.dot_product_attention(*xs, is_causal=True), [ATTENTION]),
    "one sample": (
        lambda *xs: jax.nn.dot_product_attention(*(jnp.tile(x[0], (2, 1, 1)) for x in xs)),
        [ATTENTION],
    ),
    "weakly masked": (attend(MASK, fill=-9.0), [("softmax",)]),
    "over the queries": (attend(axis=2), [("softmax",)]),
    "log_softmax": (
        lambda q, k, v: jax.nn.log_softmax((q * k + v).reshape(8, -1)),
        [("log_softmax",)],
    ),
    "rms_norm": (
        lambda q, k, v: (
            (x := (q + v).reshape(20, 256))
            * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)
            * (1 + k.ravel()[:256])
        ),
        [("rms_norm",)],
    ),
}


@pytest.mark.parametrize("name", TRANSFORMER_PARTS)
def test_parts_of_a_transformer(name):
    fn, expected = TRANSFORMER_PARTS[name]
    args = [normal(2, 40, 4, 16, seed=seed) for seed in range(3)]
    assert [(row.op,) for row in explain(fn, *args).rows if row.kernels] == expected
    assert bool(check(fn, *args)) == bool(expected)


@pytest.mark.parametrize("result", ["bfloat16", "float32"])
def test_narrow_operands_keep_their_result_type(result):
    def fn(x, w):
        y = lax.conv_general_dilated(
            x, w, (1, 1), "SAME", dimension_numbers=NHWC, preferred_element_type=result
        )
        return jax.nn.relu(y + 1)

    x, w = (jnp.asarray(each, "bfloat16") for each in (X, W))
    with kernels_run() as ran:
        got = accelerate(fn)(x, w)
        assert_close(got, fn(x, w), 2 * jnp.finfo(result).eps + 1e-6)
    assert (got.dtype, len(ran)) == (result, 1)
