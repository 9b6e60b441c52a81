"""What a model is written in, so that one definition serves every framework."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

EPSILON = 1e-5


class Layers(ABC):
    """One pass through a model. Weights are numbered in order of use, and drawn when missing.

    Images have one to three spatial axes. Tokens are (batch, length, channels).
    """

    #: Where an image's channels are.
    channel_axis: int

    def __init__(self, weights: list[Any]) -> None:
        self._weights, self._used = weights, 0

    def matrix(self, *shape: int, fan_in: float = 0) -> Any:
        """A filter or a matrix, with the shape that PyTorch gives it."""
        spread = math.sqrt(1.5 / (fan_in or math.prod(shape[1:])))
        return self._next(lambda random: random.standard_normal(shape, np.float32) * spread)

    def vector(self, size: int, centre: float = 0) -> Any:
        return self._next(lambda random: random.uniform(centre - 0.2, centre + 0.2, size))

    def affine(self, size: int) -> tuple[Any, Any]:
        return self.vector(size, centre=1), self.vector(size)

    def channels(self, x: Any) -> int:
        return int(x.shape[self.channel_axis])

    def _next(self, draw: Callable[[np.random.Generator], np.ndarray]) -> Any:
        if self._used == len(self._weights):
            drawn = draw(np.random.default_rng(self._used))
            self._weights.append(self.adopt(drawn.astype(np.float32)))
        self._used += 1
        return self._weights[self._used - 1]

    @abstractmethod
    def adopt(self, weight: np.ndarray) -> Any:
        """A weight as the framework stores it."""

    @abstractmethod
    def conv(
        self, x: Any, out: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1
    ) -> Any:
        """With a bias. Odd windows are padded to keep the size, and even ones not at all."""

    @abstractmethod
    def conv_transpose(self, x: Any, out: int, size: int, stride: int) -> Any:
        """Multiplies each spatial size by the stride."""

    @abstractmethod
    def dense(self, x: Any, out: int) -> Any: ...

    @abstractmethod
    def batch_norm(self, x: Any) -> Any: ...

    @abstractmethod
    def group_norm(self, x: Any, groups: int) -> Any: ...

    @abstractmethod
    def layer_norm(self, x: Any) -> Any: ...

    @abstractmethod
    def activate(self, x: Any, name: str) -> Any: ...

    @abstractmethod
    def pool(self, x: Any, kind: str, size: int) -> Any:
        """At stride 2, padded as `conv` is."""

    @abstractmethod
    def mean(self, x: Any) -> Any:
        """Over the spatial axes, which stay."""

    @abstractmethod
    def double(self, x: Any) -> Any:
        """Repeats each pixel along both axes."""

    @abstractmethod
    def concat(self, parts: Sequence[Any]) -> Any: ...

    @abstractmethod
    def attend(self, query: Any, key: Any, value: Any) -> Any:
        """On (batch, length, heads, depth)."""

    @abstractmethod
    def tokens(self, x: Any) -> Any: ...

    @abstractmethod
    def image(self, tokens: Any, like: Any) -> Any: ...


@dataclass(frozen=True)
class Model:
    forward: Callable[[Layers, Any], Any]
    #: Of the input, channels first.
    shape: tuple[int, ...]

    def input(self) -> np.ndarray:
        return np.random.default_rng(0).standard_normal(self.shape, np.float32)


def padding(size: int, dilation: int = 1) -> int:
    return size % 2 * (size // 2) * dilation
