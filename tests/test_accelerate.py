"""`accelerate` keeps nesting, effects, precision, types and arguments as they were."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jax_bridge import accelerate, explain, export

from .rewriting import (
    C,
    W,
    X,
    check,
    conv,
    loss_of,
    standardise,
    straight_through_relu,
    summary,
)
from .support import assert_close, entry_instructions, kernels_run, normal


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
        return lax.reduce_window(
            jax.nn.relu6(standardise(block(x, w) * s, (0, 1, 2)) - s),
            -jnp.inf,
            lax.max,
            (1, 2, 2, 1),
            (1, 2, 2, 1),
            "SAME",
        )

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
    calls = [op for _, op in entry_instructions(accelerate(fn), x, w)].count("custom-call")
    assert calls == 3  # the result is large enough to be converted by a kernel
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


def normalised(x, w):
    y = standardise(conv(x, w), (0, 1, 2))
    return standardise(conv(y, w), (1, 2))


def test_empty_and_symbolic_batches():
    assert accelerate(normalised)(X[:0], W).shape == (0, 6, 6, 8)
    images = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 6, 6, 8"), "float32")
    for fn in (normalised, jax.grad(lambda x, w: jnp.sum(normalised(x, w) ** 3))):
        assert_close(export(accelerate(fn), images, W).call(X, W), fn(X, W), 1e-4)


def test_linear_transpose():
    def transposed(fn):
        return jax.linear_transpose(lambda x: fn(x, W), X)(X)

    assert_close(transposed(accelerate(conv)), transposed(conv))
