"""Reproducible weights and images that behave like trained ones, with nothing to download."""

import math

import jax
import numpy as np
from jax import Array

from jax_bridge.demo.layers import BatchNorm, Network, Weights
from jax_bridge.demo.plain import PlainLayers
from jax_bridge.demo.survey import Parameter, survey


def images(network: Network, batch: int, seed: int = 0) -> np.ndarray:
    """Standard normal NHWC images of the size that `network` takes."""
    shape = (batch, network.image_size, network.image_size, 3)
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def weights(network: Network, seed: int = 0) -> dict[str, Array]:
    """Random weights, with running statistics measured on an image.

    Measured statistics keep every activation near unit size, however deep the network.
    """
    rng = np.random.default_rng(seed)
    drawn = {
        name: jax.device_put(_draw(rng, parameter).astype(np.float32))
        for name, parameter in survey(network).parameters.items()
    }

    @jax.jit
    def calibrate(weights: Weights, sample: Array) -> dict[str, Array]:
        layers = _RecordingLayers(weights)
        network.forward(layers, sample)
        return layers.recorded

    return drawn | calibrate(drawn, images(network, 1, seed + 1))


def _draw(rng: np.random.Generator, parameter: Parameter) -> np.ndarray:
    shape = parameter.shape
    match parameter.role:
        case "scale":
            return rng.uniform(0.5, 1.5, shape)
        case "residual_scale":  # Trained residual branches are small corrections.
            return rng.uniform(0.1, 0.4, shape)
        case "bias":
            return rng.normal(0.2, 0.3, shape)
        case _:
            fan_in = math.prod(shape[:-1])
            return rng.standard_normal(shape, dtype=np.float32) * math.sqrt(2 / fan_in)


class _RecordingLayers(PlainLayers):
    """Training mode that keeps each batch norm's statistics."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights, training=True)
        self.recorded: dict[str, Array] = {}

    def moments(self, x: Array, norm: BatchNorm) -> tuple[Array, Array]:
        mean, variance = super().moments(x, norm)
        self.recorded[f"{norm.name}.running_mean"] = mean
        self.recorded[f"{norm.name}.running_var"] = variance
        return mean, variance
