"""The networks behind `jax-bridge demo`, the examples and the benchmark.

An architecture (`resnet`) is written once against `layers.Layers`. The backends `plain` and
`fused` turn it into `fn(weights, images)`:

    from jax_bridge.demo import plain, seeded
    from jax_bridge.demo.resnet import RESNET18

    logits = plain.model(RESNET18)(seeded.weights(RESNET18), seeded.images(RESNET18, batch=1))
"""

from jax_bridge.demo.race import main

__all__ = ["main"]
