"""Times tracing, rewriting and compiling, beside stock JAX and at two depths.

python -m scripts.benchmark_compile
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jax_bridge import accelerate
from jax_bridge.demo import layers, plain, seeded
from scripts.benchmark.networks import NETWORKS


def seconds_to_compile(fn: Callable[..., Any], *args: Any) -> float:
    """From a function that JAX has never seen to an executable."""
    jax.clear_caches()
    start = time.perf_counter()
    jax.jit(lambda *arrays: fn(*arrays)).lower(*args).compile()
    return time.perf_counter() - start


def modes(infer: Any, train: Any, wrap: Any) -> dict[str, Callable[..., Any]]:
    """Inference, and both ways to train."""

    def loss(weights: Any, x: jax.Array) -> jax.Array:
        return jnp.mean(train(weights, x) ** 2)

    return {
        "inference": wrap(infer),
        "grad(accelerate)": jax.grad(wrap(loss)),
        "accelerate(grad)": wrap(jax.grad(loss)),
    }


def tower(weights: list[tuple[jax.Array, jax.Array]], x: jax.Array) -> jax.Array:
    """Residual blocks of convolution, batch norm and ReLU."""
    for kernel, scale in weights:
        y = jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        y = (y - y.mean((0, 1, 2))) * jax.lax.rsqrt(y.var((0, 1, 2)) + 1e-5) * scale
        x = jax.nn.relu(x + y)
    return x


def main() -> None:
    x = jnp.ones((8, 16, 16, 32))
    block = [(jnp.ones((3, 3, 32, 32)), jnp.ones(32))]
    seconds_to_compile(accelerate(tower), block, x)  # reads the specs, as any first call does
    print("| Mode | 10 blocks, s | 100 blocks, s |\n|---|--:|--:|")
    for mode, fn in modes(tower, tower, accelerate).items():
        shallow, deep = (seconds_to_compile(fn, block * depth, x) for depth in (10, 100))
        print(f"| {mode} | {shallow:.2f} | {deep:.2f} |", flush=True)

    print("\n| Network | Mode | Stock JAX, s | jax-bridge, s | Ratio |\n|---|---|--:|--:|--:|")
    for name, network in NETWORKS.items():
        weights, x = seeded.weights(network), jnp.asarray(seeded.images(network, 8))
        models = plain.model(network), plain.model(network, training=True)
        stock, times = modes(*models, lambda fn: fn), {}
        for mode, fn in modes(*models, accelerate).items():
            trains = mode != "inference"
            given = layers.trainable(weights) if trains else weights
            if trains not in times:
                times[trains] = seconds_to_compile(stock[mode], given, x)
            ours, theirs = seconds_to_compile(fn, given, x), times[trains]
            print(
                f"| {name} | {mode} | {theirs:.2f} | {ours:.2f} | {ours / theirs:.2f}x |",
                flush=True,
            )


if __name__ == "__main__":
    main()
