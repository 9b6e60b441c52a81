"""What `accelerate` recognises, what it leaves alone, and that the answer never changes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_bridge
from jax_bridge import accelerate, explain

from .support import assert_close, entry_instructions, kernels_run, normal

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


SPELLINGS = [
    ("relu", jax.nn.relu),
    ("relu", lambda x: jnp.maximum(x, 0)),
    ("relu", lambda x: jnp.where(x < 0, 0, x)),
    ("relu6", jax.nn.relu6),
    ("relu6", lambda x: jnp.clip(x, 0, 6)),
    ("clip", lambda x: lax.clamp(-0.5, x, 1.0)),
    ("clip", jax.nn.hard_tanh),
    ("leaky_relu", lambda x: jax.nn.leaky_relu(x, 0.2)),
    ("leaky_relu", lambda x: jnp.maximum(x, 0.1 * x)),
    ("gelu", jax.nn.gelu),
    ("gelu", lambda x: jax.nn.gelu(x, approximate=False)),
    ("gelu", lambda x: x * (lax.erf(x / np.sqrt(2).item()) + 1) / 2),
    ("swish", jax.nn.silu),
    ("swish", lambda x: x / (1 + jnp.exp(-x))),
    ("swish", lambda x: x * jax.nn.sigmoid(1.702 * x)),
    ("hardswish", jax.nn.hard_swish),
    ("hardswish", lambda x: x * jnp.clip(x / 6 + 0.5, 0, 1)),
    ("mish", jax.nn.mish),
    ("mish", lambda x: x * jnp.tanh(jnp.log1p(jnp.exp(x)))),
    ("sigmoid", jax.nn.sigmoid),
    ("sigmoid", lambda x: 1 / (1 + jnp.exp(-x))),
    ("tanh", jnp.tanh),
]


@jax.custom_jvp
def straight_through_relu(x):
    return jnp.maximum(x, 0)


@jax.custom_vjp
def guided_relu(x):
    return jnp.maximum(x, 0)


straight_through_relu.defjvps(lambda change, _, x: change)
guided_relu.defvjp(
    lambda x: (guided_relu(x), x), lambda x, g: (jnp.where((x > 0) & (g > 0), g, 0),)
)

LOOK_ALIKES = [
    lambda x: jnp.where(x > 0, x, 0),  # turns NaN into 0
    lambda x: jnp.where(x < 1e-3, 0, x),
    lambda x: x * jax.nn.sigmoid(x + 0.001),
    lambda x: jnp.where(x > 1e6, 0, jnp.maximum(x, 0)),
    lambda x: 0.5 * x * (1 + jnp.tanh(0.7978846 * (x + 0.0447 * x**3))),
    lambda x: x * lax.stop_gradient(jax.nn.sigmoid(x)),
    straight_through_relu,
    guided_relu,
]
#: With an identity filter, the activation sees these very values.
KINKS = np.resize(np.float32([0, 6, -3, 3, 1, -1, -0.5, 0.3, -2, 7, 5e-4]), (1, 4, 4, 8))
IDENTITY = np.eye(8, dtype=np.float32)[None, None]


@pytest.mark.parametrize(("name", "function"), SPELLINGS)
def test_activation_is_fused_and_keeps_its_derivative_at_kinks(name, function):
    def fn(x, w):
        return function(conv(x, w))

    assert summary(fn, KINKS, IDENTITY) == [("conv2d", name)]
    check(fn, KINKS, IDENTITY)


@pytest.mark.parametrize("function", LOOK_ALIKES)
def test_look_alike_is_left_alone(function):
    def fn(x, w):
        return function(conv(x, w))

    assert summary(fn, KINKS, IDENTITY) == [("conv2d",)]
    check(fn, KINKS, IDENTITY)


def test_an_activation_added_in_yaml_is_fused(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "- {op: squared, args: Tensor x, reference: x * x, eltwise: {algorithm: square}}\n"
    )

    def fn(x, w):
        return conv(x, w) ** 2

    jax_bridge.load(tmp_path / "mine.yaml")
    assert summary(fn, X, W)[0][1] in ("squared", "square")
    check(fn, X, W)


@pytest.mark.quick
def test_affine_steps_residual_and_activation_become_one_op():
    def fn(x, w, a, b):
        return jax.nn.relu((2 - (conv(x, w) + b - a) / (1 + a * a) * b) + x - 1)

    assert summary(fn, X, W, C, -C) == [("conv2d", "scale", "bias", "residual", "relu")]
    check(fn, X, W, C, normal(8, seed=1))


def test_steps_that_are_not_per_channel_stay():
    def fn(x, w, v):
        return conv(x, w) * v[:6, None], (conv(x, w) + x) * v, v / (9 + conv(x, w))

    assert summary(fn, X, W, C) == [("conv2d",), ("conv2d", "residual"), ("conv2d", "bias")]
    check(fn, X, W / 3, C)


def test_intermediate_with_another_user_is_still_produced():
    def fn(x, w, b):
        y = conv(x, w) + b
        return y, jax.nn.relu(y)

    assert summary(fn, X, W, C) == [("conv2d", "bias")]
    check(fn, X, W, C)


def standardise(x, axes, ddof=0, hold=lambda x: x):
    mean = hold(x.mean(axes, keepdims=True))
    return (x - mean) / jnp.sqrt(x.var(axes, keepdims=True, ddof=ddof) + 1e-3)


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
    "over the queries": (attend(axis=2), []),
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


def block(x, w):
    return jax.nn.relu(conv(x, w))


@jax.custom_jvp
def with_jvp(x, w):
    return block(x, w)


@jax.custom_vjp
def with_vjp(x, w):
    return block(x, w)


with_jvp.defjvp(lambda p, t: (block(*p), 2 * conv(t[0], p[1]) + conv(p[0], t[1])))
with_vjp.defvjp(lambda x, w: (block(x, w), w), lambda w, g: (3 * conv(g, w), None))

NESTINGS = {
    "jit": jax.jit(block),
    "jit with a constant": lambda x, w: lax.map(jax.jit(lambda x: block(x, w) * C), x[None]),
    "scan": lambda x, w: lax.scan(lambda c, s: (block(c, w) * s, c), x, jnp.ones(2)),
    "cond": lambda x, w: lax.cond(x.sum() > 0, block, lambda x, w: -block(x, w), x, w),
    "remat": jax.checkpoint(block),
    "custom_jvp": with_jvp,
    "custom_vjp": with_vjp,
    "shard_map": lambda x, w: jax.shard_map(
        lambda x, w: standardise(block(x, w), (0, 1, 2)),
        mesh=jax.make_mesh((1,), ("i",), (jax.sharding.AxisType.Auto,)),
        in_specs=(jax.P("i"), jax.P()),
        out_specs=jax.P("i"),
    )(x, w),
}


@pytest.mark.quick
@pytest.mark.parametrize("name", NESTINGS)
def test_inside_other_primitives(name):
    fn = NESTINGS[name]
    assert ("conv2d", "relu") in summary(fn, X, W)
    assert check(fn, X, W)
    compiled = jax.jit(jax.grad(loss_of(accelerate(fn)), (0, 1))).lower(X, W).as_text()
    assert "stablehlo.convolution" not in compiled


def test_inside_while():
    def fn(x, w):
        return lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, block(c[1], w)), (0, x))

    with kernels_run() as ran:
        assert_close(accelerate(fn)(X, W), fn(X, W))
    assert len(ran) == 2


def test_effects_keep_their_order():
    seen = []

    def fn(x, w):
        y = conv(x, w)
        jax.debug.callback(lambda y: seen.append(np.asarray(y)), y, ordered=True)
        y = jax.nn.relu(y)
        jax.debug.callback(lambda: seen.append("second"), ordered=True)
        return y

    jax.jit(accelerate(fn))(X, W)
    jax.effects_barrier()
    assert_close(seen[0], conv(X, W))
    assert seen[1:] == ["second"]


def test_precision_is_kept():
    x, w = normal(2, 16, 16, 32), normal(3, 3, 32, 32)
    assert "winograd" in explain(conv, x, w).rows[0].kernels[0]
    with jax.default_matmul_precision("highest"):
        assert "winograd" not in explain(conv, x, w).rows[0].kernels[0]
        assert "winograd" not in str(explain(jax.grad(loss_of(conv), (0, 1)), x, w))


@pytest.mark.parametrize("dtype", ["float64", "int32", "complex64"])
def test_other_types_stay_with_xla(dtype):
    with jax.enable_x64():
        x, w = (jnp.asarray(4 * each, dtype) for each in (X, W))
        (row,) = explain(conv, x, w).rows
        assert (row.kernels, row.reason) == ((), f"no kernel takes {dtype}")
        np.testing.assert_array_equal(accelerate(conv)(x, w), conv(x, w))


def test_twice_equals_once():
    def fn(x, w, s):
        return POOLS["max"](NORMS["batch"][0](block(x, w) * s, s))

    once, twice = (
        jax.jit(f).lower(X, W, C).as_text() for f in (accelerate(fn), accelerate(accelerate(fn)))
    )
    assert once == twice


def test_channels_first_model_converts_at_its_ends_only():
    def fn(x, w):
        y = jnp.sin(lax.conv(x, w, (1, 1), "SAME"))
        y = jnp.concatenate([y[:, :4], straight_through_relu(y)[:, 4:]], 1)
        y = jnp.pad(jnp.repeat(y, 2, 2), [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=1)
        return lax.conv(y * jax.nn.sigmoid(y.mean((2, 3), keepdims=True)), w, (1, 1), "SAME")

    x, w = normal(2, 8, 5, 7), normal(8, 8, 3, 3) / 8
    assert [row.conversions for row in explain(fn, x, w).rows] == [("input",), ("out",)]
    assert str(jax.make_jaxpr(accelerate(fn))(x, w)).count("transpose[") <= 3  # one is of 16 means
    assert [op for _, op in entry_instructions(accelerate(fn), x, w)].count("custom-call") == 2
    check(fn, x, w)


@pytest.mark.quick
def test_keywords_and_arguments_that_are_not_arrays():
    def fn(x, layers, *, act, depth, label):
        for _ in range(depth):
            x = act(conv(x, layers["w"])) if layers["on"] else x
        return {"y": x, "label": label, "nothing": None}

    fast = accelerate(fn)
    for depth, label in (1, "a"), (2, {"unhashable"}):
        got, want = (
            f(X, {"w": W, "on": True}, act=jnp.tanh, depth=depth, label=label) for f in (fast, fn)
        )
        assert (got["label"], got["nothing"]) == (label, None)
        assert_close(got["y"], want["y"])


def test_what_the_function_stores_in_its_arguments_is_kept():
    def fn(first, second):
        first["x"] = block(first["x"], W)
        return second["x"]

    fast = accelerate(fn)
    for _ in range(2):
        state = {"x": X}
        assert_close(fast(state, state), block(X, W))
        assert_close(state["x"], block(X, W))
    with pytest.raises(TypeError, match="adds to or removes from one of its arguments"):
        accelerate(lambda state: state.update(y=1))({"x": X})


def test_nnx_training_step_updates_its_model_and_optimizer():
    import optax
    from flax import nnx

    def step(model, optimizer, x):
        value, gradients = nnx.value_and_grad(lambda m: jnp.mean((m(x) - 1) ** 3))(model)
        optimizer.update(model, gradients)
        return value

    def train(step):
        rngs = nnx.Rngs(0)
        model = nnx.Sequential(
            nnx.Conv(8, 8, (3, 3), rngs=rngs),
            nnx.BatchNorm(8, rngs=rngs),
            nnx.Dropout(0.1, rngs=rngs),
        )
        optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
        losses = [step(model, optimizer, X) for _ in range(3)]
        return losses, nnx.state(model, nnx.BatchStat)

    want = train(nnx.jit(step))
    with kernels_run() as ran:
        assert_close(train(nnx.jit(accelerate(step))), want, 1e-4)
    assert ran
    assert_close(train(accelerate(step)), want, 1e-4)


def test_linear_transpose():
    def transposed(fn):
        return jax.linear_transpose(lambda x: fn(x, W), X)(X)

    assert_close(transposed(accelerate(conv)), transposed(conv))
