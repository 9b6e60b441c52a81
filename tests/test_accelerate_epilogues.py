"""The steps after an op that `accelerate` takes into it, and those that it leaves."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_bridge

from .rewriting import (
    C,
    W,
    X,
    check,
    conv,
    straight_through_relu,
    summary,
)
from .support import normal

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


@jax.custom_vjp
def guided_relu(x):
    return jnp.maximum(x, 0)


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
