"""Converts between JAX's layouts and those of PyTorch, ONNX and Paddle."""

import numpy as np

from jax_bridge.demo.layers import Network
from jax_bridge.demo.survey import survey
from scripts.benchmark.workload import Arrays

_AXES = {"filter": (3, 2, 0, 1), "transposed_filter": (2, 3, 0, 1), "matrix": (1, 0)}


def images_from_jax(images: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2))


def output_to_jax(output: np.ndarray) -> Arrays:
    return {"output": np.moveaxis(output, 1, -1)}


def weights_from_jax(network: Network, weights: Arrays) -> Arrays:
    converted = dict(weights)
    for name, (role, _) in survey(network).parameters.items():
        if role in _AXES:
            converted[name] = _mirror(weights[name], role).transpose(_AXES[role]).copy()
    return converted


def weights_to_jax(network: Network, weights: Arrays) -> Arrays:
    converted = dict(weights)
    for name, (role, _) in survey(network).parameters.items():
        if role in _AXES:
            converted[name] = _mirror(weights[name].transpose(np.argsort(_AXES[role])), role)
    return converted


def _mirror(weight: np.ndarray, role: str) -> np.ndarray:
    """`lax.conv_transpose` reads its window in the opposite order to the other frameworks."""
    return weight[::-1, ::-1] if role == "transposed_filter" else weight
