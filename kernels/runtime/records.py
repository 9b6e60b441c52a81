"""The structured values that specs pass to kernels. Their fields are part of the stored format."""

import math
from typing import Any, NamedTuple


class Window(NamedTuple):
    """A sliding window, with one entry per spatial axis in each field."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]  # 1 is dense
    low: tuple[int, ...]  # padding; may be negative
    high: tuple[int, ...]

    @property
    def extent(self) -> tuple[int, ...]:
        """How many input positions the dilated window spans."""
        return tuple((k - 1) * d + 1 for k, d in zip(self.size, self.dilations, strict=True))

    @property
    def is_vast(self) -> bool:
        """Whether there are too many taps for a kernel that visits each of them at each pixel."""
        return math.prod(self.size) > 2**15

    def mirrored(self) -> "Window":
        """The window of the transpose, which takes single steps over data spread by the strides."""
        low, high = (
            tuple(e - 1 - each for e, each in zip(self.extent, side, strict=True))
            for side in (self.low, self.high)
        )
        return self._replace(strides=(1,) * len(low), low=low, high=high)

    def positions(self, inputs: tuple[int, ...]) -> tuple[int, ...]:
        """How many windows fit along each axis of a padded input."""
        axes = zip(inputs, self.strides, self.extent, self.low, self.high, strict=True)
        return tuple(max((i + low + high - e) // s + 1, 0) for i, s, e, low, high in axes)

    def overhang(self, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> tuple[int, ...]:
        """How far the last window reaches past the input: the high padding that is read."""
        axes = zip(inputs, outputs, self.strides, self.extent, self.low, strict=True)
        return tuple((o - 1) * s + e - i - low for i, o, s, e, low in axes)


class Activation(NamedTuple):
    """An elementwise function, named and parametrised as oneDNN's `eltwise_*` algorithms are."""

    algorithm: str
    alpha: float = 0.0
    beta: float = 0.0


class PostOps(NamedTuple):
    """What a kernel stores in place of its result y: `activation(y * scale + bias + residual)`.

    `scale` and `bias` hold one value per channel, and `residual` has the shape of y.
    """

    scale: Any = None
    bias: Any = None
    residual: Any = None
    activation: Activation | None = None
