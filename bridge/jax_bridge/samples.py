"""Turns a spec's `samples` into arguments."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .spec import Spec
from .spec.records import SampleTensor


def arguments(spec: Spec, seed: int = 0) -> Iterator[tuple[dict[str, np.ndarray], dict[str, Any]]]:
    """The seeded tensors, channels first, and the attributes of each sample."""
    random = np.random.default_rng(seed)

    def draw(tensor: SampleTensor) -> np.ndarray:
        if tensor.dtype == "bool":
            return random.random(tensor.shape) < 0.7
        if tensor.dtype.endswith("int8") and not tensor.bounds:
            limits = np.iinfo(tensor.dtype)
            return random.integers(limits.min, limits.max, tensor.shape, tensor.dtype, True)
        if tensor.bounds:
            return np.asarray(random.uniform(*tensor.bounds, tensor.shape), tensor.dtype)
        return np.asarray(random.standard_normal(tensor.shape), tensor.dtype)

    for sample in spec.samples:
        yield {name: draw(tensor) for name, tensor in sample.tensors}, dict(sample.attributes)
