"""Times a seeded ResNet-18 in stock JAX and through `freeze`. Both run the same plain model."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

import jax
import numpy as np

import jax_bridge
from jax_bridge.demo import plain, seeded
from jax_bridge.demo.resnet import RESNET18

_ROUNDS = 15


def main(batches: Sequence[int] = (1, 8)) -> None:
    """Prints both times, the speed-up and the largest difference between the logits."""
    size = RESNET18.image_size
    print(f"ResNet-18, {size}x{size}, float32, seeded weights, on {jax.default_backend()}")
    weights = seeded.weights(RESNET18)
    stock = partial(jax.jit(plain.model(RESNET18)), weights)
    bridged = jax_bridge.freeze(plain.model(RESNET18), weights)

    print("batch   stock JAX   jax-bridge   speed-up   largest difference")
    for batch in batches:
        images = jax.device_put(seeded.images(RESNET18, batch))
        difference = np.abs(np.asarray(bridged(images)) - np.asarray(stock(images))).max()
        stock_ms, bridged_ms = _median_milliseconds([stock, bridged], images)
        print(
            f"{batch:5} {stock_ms:8.1f} ms {bridged_ms:9.1f} ms"
            f" {stock_ms / bridged_ms:9.2f}x {difference:20.1e}",
            flush=True,
        )


def _median_milliseconds(
    models: Sequence[Callable[[jax.Array], jax.Array]], images: jax.Array
) -> list[float]:
    """The models take turns, so that a busy spell on the machine slows them alike."""
    samples: list[list[float]] = [[] for _ in models]
    for _ in range(_ROUNDS):
        for model, seconds in zip(models, samples, strict=True):
            start = time.perf_counter()
            model(images).block_until_ready()
            seconds.append(time.perf_counter() - start)
    return [1e3 * statistics.median(seconds) for seconds in samples]
