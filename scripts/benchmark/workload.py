"""What every contender is given, and what it hands back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jax_bridge.demo import seeded
from jax_bridge.demo.layers import Network, trainable
from jax_bridge.demo.survey import survey
from scripts.benchmark.cache import cached
from scripts.benchmark.networks import NETWORKS

Mode = Literal["inference", "training"]
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Cell:
    """One row of the comparison. Training is every weight's gradient of `mean(output ** 2)`."""

    network: str
    mode: Mode
    batch: int

    def __str__(self) -> str:
        return f"{self.network}-{self.mode}-{self.batch}"

    @property
    def flops(self) -> int:
        """Convolutions and matmuls, counted as direct; a backward pass counts as two forward."""
        passes = 3 if self.mode == "training" else 1
        return passes * self.batch * survey(NETWORKS[self.network]).flops


@dataclass(frozen=True)
class Workload:
    """A cell's data, in JAX's layouts."""

    network: Network
    weights: Arrays
    images: np.ndarray

    @classmethod
    def load(cls, cell: Cell) -> "Workload":
        network = NETWORKS[cell.network]
        with np.load(weights_file(network)) as file:
            weights = trainable(file) if cell.mode == "training" else dict(file)
        return cls(network, weights, seeded.images(network, cell.batch))

    @property
    def name(self) -> str:
        return f"{self.network.name}-{len(self.images)}"


@dataclass(frozen=True)
class Step:
    """`run` is timed, and returns once the work is done. `read` is not timed.

    `read` turns the result of `run` into arrays in JAX's layouts: "output" for inference, or a
    gradient under each weight's name.
    """

    run: Callable[[], Any]
    read: Callable[[Any], Arrays]


def weights_file(network: Network) -> Path:
    def write(path: Path) -> None:
        np.savez(path, allow_pickle=False, **seeded.weights(network))

    return cached(f"{network.name}.npz", write)
