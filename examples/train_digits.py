"""Trains a small Flax CNN on scikit-learn's digits with Optax, stock and accelerated.

The only difference between the two runs is `accelerate(step)`.

    python examples/train_digits.py
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from jax_bridge import accelerate

BATCH = 64


class Net(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        for channels in (32, 64, 64):
            x = nn.Conv(channels, (3, 3), use_bias=False)(x)
            x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.8)(x))
        x = nn.max_pool(x, (2, 2), (2, 2))
        return nn.Dense(10)(x.reshape(len(x), -1))


class Outcome(NamedTuple):
    accuracy: float
    seconds: float  # of all steps, compilation included


def train(wrap: Callable[[Any], Any], epochs: int = 10) -> Outcome:
    """Trains with `jax.jit(wrap(step))`, and tests on a quarter of the images."""
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    x, held_x, y, held_y = train_test_split(images, digits.target, random_state=0)
    net, optimizer = Net(), optax.adam(1e-3)
    variables = jax.jit(net.init, static_argnums=2)(jax.random.key(0), x[:1], False)

    def step(variables: Any, moments: Any, x: jax.Array, y: jax.Array) -> tuple[Any, Any]:
        def loss(params: Any) -> tuple[jax.Array, Any]:
            current = {**variables, "params": params}
            logits, statistics = net.apply(current, x, True, mutable=["batch_stats"])
            return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(), statistics

        gradients, statistics = jax.grad(loss, has_aux=True)(variables["params"])
        updates, moments = optimizer.update(gradients, moments)
        return {"params": optax.apply_updates(variables["params"], updates), **statistics}, moments

    compiled, moments = jax.jit(wrap(step)), optimizer.init(variables["params"])
    random, start = np.random.default_rng(0), time.perf_counter()
    for _ in range(epochs):
        for batch in random.permutation(len(x))[: len(x) // BATCH * BATCH].reshape(-1, BATCH):
            variables, moments = compiled(variables, moments, x[batch], y[batch])
    jax.block_until_ready(variables)
    seconds = time.perf_counter() - start
    logits = jax.jit(net.apply, static_argnums=2)(variables, held_x, False)
    return Outcome(float(np.mean(np.argmax(logits, -1) == held_y)), seconds)


if __name__ == "__main__":
    for name, wrap in (("stock JAX", lambda step: step), ("jax-bridge", accelerate)):
        accuracy, seconds = train(wrap)
        print(f"{name:12}{accuracy:7.1%} accuracy in {seconds:.1f} s")
