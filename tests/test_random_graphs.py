"""Seeded random programs give stock JAX's values and gradients."""

import random

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from jax_bridge import accelerate, freeze

from .support import assert_close, normal

ACTIVATIONS = [
    jax.nn.relu, jax.nn.relu6, jax.nn.silu, jax.nn.gelu, jnp.tanh, jax.nn.hard_swish, jnp.sin,
    lambda x: jnp.maximum(x, 0), lambda x: jax.nn.leaky_relu(x, 0.3), lax.stop_gradient,
]  # fmt: skip


def program(seed, weight):
    """A function of an image. Every axis has size 4 at first, so that mixing them up shows."""

    def run(x):
        rng = random.Random(seed)
        values, extras = [x], []

        def conv(x):
            layout = (
                "".join(rng.sample("NCHW", 4))
                if rng.random() < 0.2
                else rng.choice(["NCHW", "NHWC"])
            )
            channels = x.shape[layout.index("C")]
            groups, size = rng.choice([1, 1, 2, channels]), rng.choice([1, 2, 3])
            groups = groups if channels % groups == 0 else 1
            w = weight(len(values), size, size, channels // groups, channels) / size
            spread = rng.choice([(1, 1), (1, 1), (2, 1)]) if max(x.shape) < 8 else (1, 1)
            sides = [(size // 2, (size - 1) // 2 + step - 1) for step in spread]
            return lax.conv_general_dilated(
                x, w, (1, 1), sides, spread, None, (layout, "HWIO", layout), groups
            )

        def vector(x):
            axis = rng.choice([1, 3, 3, 2])
            return weight(len(values), *(n if a == axis else 1 for a, n in enumerate(x.shape)))

        def norm(x):
            axes = rng.choice([(0, 1, 2), (0, 2, 3), (1, 2), (2, 3), (1, 2, 3), (0, 1, 2)])
            mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
            extras.append(rng.choice([mean, variance, x[0, 0]]))
            return (x - mean) * lax.rsqrt(variance + 0.1) * vector(x) + vector(x)

        def pool(x):
            window = rng.choice([(1, 2, 2, 1), (1, 1, 3, 2), (1, 3, 1, 1)])
            start, operation = rng.choice([(-jnp.inf, lax.max), (0.0, lax.add)])
            return lax.reduce_window(x, start, operation, window, (1,) * 4, "SAME")

        def other(x):
            return rng.choice([each for each in values if each.shape == x.shape])

        steps = [
            conv,
            conv,
            conv,
            norm,
            pool,
            lambda x: rng.choice(ACTIVATIONS)(x),
            lambda x: rng.choice(ACTIVATIONS)(x),
            lambda x: rng.choice([jnp.add, jnp.subtract, jnp.multiply])(
                *rng.sample([x, vector(x)], 2)
            ),
            lambda x: x / (2 + vector(x) ** 2) - 0.5,
            lambda x: x + other(x),
            lambda x: x.transpose(rng.sample(range(4), 4)),
            lambda x: x.reshape(rng.sample(x.shape, 4)),
            lambda x: jnp.concatenate([x, other(x)], axis := rng.randrange(4))[
                (slice(None),) * axis + (slice(1, None, 2),)
            ],
            lambda x: x @ weight(len(values), x.shape[-1], x.shape[-1]),
        ]
        for _ in range(14):
            source = values[-1] if rng.random() < 0.9 else rng.choice(values)
            values.append(rng.choice(steps)(source))
        return values[-1], rng.choice(values), extras

    return run


@pytest.mark.parametrize(
    "seed", [pytest.param(s, marks=[pytest.mark.quick] * (s < 4)) for s in range(24)]
)
def test_random_program(seed):
    weights, x = {}, normal(4, 4, 4, 4, seed=seed)
    jax.eval_shape(
        program(seed, lambda *key: weights.setdefault(key, normal(*key[1:], seed=key[0]) / 2)), x
    )

    def fn(weights, x):
        return program(seed, lambda *key: weights[key])(x)

    def loss(function):
        return lambda *args: sum(
            jnp.sum(y * normal(*y.shape)) for y in jax.tree.leaves(function(*args))
        )

    def joined(tree):
        return jnp.concatenate([each.ravel() for each in jax.tree.leaves(tree)])

    gradient = jax.grad(loss(fn), (0, 1))
    values, gradients = jax.jit(lambda *args: (fn(*args), gradient(*args)))(weights, x)
    assert_close(joined(freeze(fn, weights)(x)), joined(values), 1e-5)
    for fast in (jax.grad(loss(accelerate(fn)), (0, 1)), accelerate(gradient)):
        assert_close(joined(jax.jit(fast)(weights, x)), joined(gradients), 1e-4)
