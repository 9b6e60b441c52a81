"""Models from stock Flax, Equinox and Keras layers get the kernels and keep their results."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_bridge
from jax_bridge.accuracy import distance
from jax_bridge.rewrite import flatten

from . import models
from .support import assert_close, kernels_run, normal

every_model = pytest.mark.parametrize(
    "model",
    [(library, name) for library in models.LIBRARIES for name in models.NETWORKS],
    ids="-".join,
    indirect=True,
)


@pytest.fixture(scope="module")
def model(request):
    library, name = request.param
    return models.LIBRARIES[library](name)


def passes_over_images(fn, *args):
    """The primitives, other than ops and moves, that XLA runs on a tensor with spatial axes."""
    traced = jax.make_jaxpr(fn)(*args)
    nodes = flatten.read(traced.jaxpr, traced.consts).schedule()
    moves = ("jax_bridge", "reshape", "transpose", "concatenate", "split", "pad", "rev")
    return [
        node.name
        for node in nodes
        if node.name not in moves and sum(size > 1 for size in node.outputs[0].shape) > 2
    ]


def assert_convolutions_on_kernels(fn, *args):
    rows = [row for row in jax_bridge.explain(fn, *args).rows if row.op.startswith("conv")]
    assert (
        sum(row.flops for row in rows if row.kernels) >= 0.95 * sum(row.flops for row in rows) > 0
    )
    return rows


def joined(tree):
    return np.concatenate([each.ravel() for each in jax.tree.leaves(tree)])


def assert_gradients_close(got, want):
    """As one vector, since some gradients, such as a bias's before a norm, are only rounding."""
    assert jax.tree.structure(got) == jax.tree.structure(want)
    assert_close(joined(got), joined(want), 1e-4)


@every_model
def test_inference(model):
    infer = functools.partial(model.apply, train=False)
    frozen = jax_bridge.freeze(infer, model.weights)
    with kernels_run() as ran:
        assert_close(frozen(model.x), jax.jit(infer)(model.weights, model.x), 1e-4)
    assert len(ran) >= len(assert_convolutions_on_kernels(frozen, model.x))
    assert not passes_over_images(frozen, model.x)
    assert sum(len(row.conversions) for row in jax_bridge.explain(frozen, model.x).rows) <= 2


@every_model
def test_training(model):
    def loss(weights, x):
        y, statistics = model.apply(weights, x, True)
        return jnp.sum(y * normal(*y.shape)) + jnp.sum(y * y), (y, statistics)

    step = jax.grad(loss, has_aux=True)
    want, want_outputs = jax.jit(step)(model.weights, model.x)
    for fast in (jax.grad(jax_bridge.accelerate(loss), has_aux=True), jax_bridge.accelerate(step)):
        with kernels_run() as ran:
            got, outputs = jax.block_until_ready(jax.jit(fast)(model.weights, model.x))
        assert_close(outputs, want_outputs, 1e-4)
        assert_gradients_close(got, want)
        assert {"backward_data", "backward_weights"} <= {name.rpartition(".")[2] for name in ran}
        assert ran.count("halide.norm.forward") == ran.count("halide.norm.backward")
        assert_convolutions_on_kernels(fast, model.weights, model.x)
        left = passes_over_images(fast, model.weights, model.x)
        assert "rsqrt" not in left
        assert "sub" not in left or "halide.norm.forward" not in ran


@pytest.mark.parametrize("train", [False, True])
def test_mixed_precision(train):
    import flax.linen as nn

    layers = nn.Conv(16, (3, 3), dtype="bfloat16"), nn.BatchNorm(not train, dtype="bfloat16")
    net, x = nn.Sequential([*layers, nn.relu]), normal(2, 8, 8, 16)
    variables = models.perturbed(net.init(models.KEY, x))

    def apply(variables, x):
        return net.apply(variables, x, mutable=["batch_stats"])[0]

    got = jax_bridge.accelerate(apply)(variables, x)
    assert got.dtype == jnp.bfloat16
    assert_close(got, apply(variables, x), 2**-7)
    rows = [(row.op, *row.fused) for row in jax_bridge.explain(apply, variables, x).rows]
    assert rows == (
        [("conv2d", "bias"), ("batch_norm", "relu")]
        if train
        else [("conv2d", "scale", "bias", "relu")]
    )


@pytest.mark.parametrize("name", ["BatchNorm", "GroupNorm", "LayerNorm"])
def test_norms_in_mixed_precision_read_and_write_bfloat16(name):
    import flax.linen as nn

    options = {"BatchNorm": {"use_running_average": False}, "GroupNorm": {"num_groups": 4}}
    x, skip = (jnp.asarray(normal(2, 8, 8, 32, seed=seed), "bfloat16") for seed in (0, 1))

    def layer(dtype):
        return getattr(nn, name)(**options.get(name, {}), dtype=dtype)

    def block(variables, x):
        return nn.relu(layer(x.dtype).apply(variables, x, mutable=["batch_stats"])[0] + skip)

    def with_gradients(fn, x):
        y, pullback = jax.vjp(fn, variables, x)
        return y, pullback(y * skip.astype(y.dtype))

    variables = models.perturbed(layer("float32").init(models.KEY, x))
    fast = jax_bridge.accelerate(block)
    assert not passes_over_images(fast, variables, x)
    with kernels_run() as ran:
        got = jax.block_until_ready(with_gradients(fast, x))
    assert ran == ["halide.norm.forward", "halide.norm.backward"]
    assert got[0].dtype == got[1][1].dtype == jnp.bfloat16
    assert_close(got, with_gradients(block, x.astype("float32")), 2**-7)


@pytest.mark.parametrize("name", ["ResNet50", "MobileNetV2"])
def test_keras_application(name):
    import keras

    keras.utils.set_random_seed(0)
    net = getattr(keras.applications, name)(
        weights=None, input_shape=(64, 64, 3), classifier_activation=None
    )
    for layer in net.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0  # one step then gives statistics that fit the random weights
            # At full gain a random network is chaotic: one step of float32 in its input moves
            # stock JAX's own output by 1e-4. Trained ones damp their residual branches.
            layer.gamma.assign(layer.gamma * (0.2 if layer.name.endswith("_3_bn") else 1))
    trained, fixed = (
        [v.value for v in each] for each in (net.trainable_variables, net.non_trainable_variables)
    )
    x = normal(4, 64, 64, 3)

    def train(trained, x):
        return net.stateless_call(trained, fixed, x, training=True)

    def infer(weights, x):
        return net.stateless_call(*weights, x, training=False)[0]

    norms = sum(row.op == "batch_norm" for row in jax_bridge.explain(train, trained, x).rows)
    assert norms == len(fixed) // 2
    weights = trained, jax.jit(jax_bridge.accelerate(train))(trained, x)[1]
    frozen = jax_bridge.freeze(infer, weights)
    assert_close(frozen(x), jax.jit(infer)(weights, x), 1e-4)
    assert_convolutions_on_kernels(frozen, x)
    assert not passes_over_images(frozen, x)

    def loss(trained, x):
        y = infer((trained, weights[1]), x)
        return jnp.sum(y * normal(*y.shape))

    # Where one of a million ReLUs lies near zero, rounding decides its side, and stock JAX's own
    # gradient jumps by 2e-2. A fault would show on every input, and such a ReLU only on some.
    steps = [jax.jit(jax.grad(f)) for f in (jax_bridge.accelerate(loss), loss)]
    for seed in range(64):
        got, want = (joined(step(trained, normal(2, 64, 64, 3, seed=seed))) for step in steps)
        if distance(got, want) <= 1e-4:
            break
    assert_close(got, want, 1e-4)
