"""Cuts a convolution's results into tiles and its window into pieces that a scheme fits.

A long window is a sum of pieces, which join the input channels in each point's product. With a
dilation, a tile's results lie that far apart, and neighbouring tiles interleave.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..runtime.arguments import Convolution
from ..runtime.plan import Plan
from ..runtime.records import Window
from ..runtime.tensor import Tensor
from . import panels
from .costs import ceil_divide
from .winograd_schemes import PLAIN, Rule, Scheme

#: Up to this many tiles are put in order of shape, so that whole strips can skip spare points.
_SORTED = 64


@dataclass(frozen=True)
class Tiling:
    """A scheme on a convolution of three spatial axes. `pipelines.winograd_tiles` reads it."""

    scheme: Scheme
    conv: Convolution

    @property
    def _rules(self) -> tuple[Rule, ...]:
        return PLAIN, self.scheme.down, self.scheme.across

    @cached_property
    def pieces(self) -> np.ndarray:
        """Each piece's first tap as x, y, z, and how many of its taps the piece before it has."""
        axes = [
            panels.cover(size, rule.window, 1)[:: rule.window]
            for size, rule in zip(self.conv.window.size, self._rules, strict=True)
        ]
        repeats = [-self.conv.window.size[axis] % self._rules[axis].window for axis in (2, 1)]
        firsts = np.array(list(itertools.product(*axes)))[:, ::-1]
        return np.hstack([firsts, (firsts == firsts[-1])[:, :2] * repeats])

    @cached_property
    def _axes(self) -> list[np.ndarray]:
        axes = zip(self.conv.dst.shape[2:], self._rules, self.conv.window.dilations, strict=True)
        return [_cut(length, rule.tile, dilation) for length, rule, dilation in axes]

    @cached_property
    def _per_image(self) -> int:
        return math.prod(map(len, self._axes))

    @property
    def count(self) -> int:
        return self._per_image * self.conv.dst.shape[0]

    @cached_property
    def _period(self) -> np.ndarray:
        """The tiles of the first few images: x, y, z, n, and the last result across and down."""
        batch, most = self.conv.dst.shape[0], max(1, _SORTED // self._per_image)
        images = max(each for each in range(1, most + 1) if batch % each == 0)
        n, *at = np.indices((images, *map(len, self._axes))).reshape(4, -1)
        (z, _), (y, down), (x, across) = (a[k].T for a, k in zip(self._axes, at, strict=True))
        tiles = np.stack([x, y, z, n, across, down], axis=1)
        if len(tiles) > _SORTED:  # then in the order of memory
            return tiles[np.argsort(tiles[:, :3] @ self.conv.dst.strides[:1:-1], kind="stable")]
        wide, tall = self._is_full(tiles)
        return tiles[np.lexsort((~wide, wide != tall))]  # each half has about the same work

    def _is_full(self, tiles: np.ndarray) -> np.ndarray:
        return np.transpose(tiles[:, 4:] + 1 == [rule.tile for rule in self.scheme])

    def _needs(self, rows: int, count: int) -> np.ndarray:
        """Whether each `rows` tiles need the points that are spare nowhere, across, down, both."""
        wide, tall = self._is_full(self._period)
        one = np.stack([wide | True, wide, tall, wide & tall], axis=1)
        needs = np.zeros((ceil_divide(count, rows) * rows, 4), bool)
        needs[:count] = np.resize(one, (count, 4))
        return np.asarray(needs.reshape(-1, rows, 4).any(axis=1))

    def busy_points(self, rows: int) -> float:
        """How many points a strip of `rows` tiles multiplies, on average."""
        needs = self._needs(rows, min(self.count, len(self._period) * rows)).mean(axis=0)
        across, down = ((rule.points - len(rule.spare), len(rule.spare)) for rule in self.scheme)
        return float(needs @ np.outer(down, across).ravel())

    def groups(self, lanes: int) -> int:
        """The vectors of input channels in all the pieces."""
        return len(self.pieces) * ceil_divide(self.conv.src.shape[1], lanes)

    def places(self, lanes: int) -> np.ndarray:
        """For each piece, tap and channel of those vectors, its position in (*window, I)."""
        taps = np.arange(math.prod(self.conv.window.size)).reshape(self.conv.window.size)
        width, height = (rule.window for rule in self.scheme)
        parts = [taps[z, y : y + height, x : x + width] for x, y, z in self.pieces[:, :3]]
        rows = panels.cover(self.conv.src.shape[1], lanes, taps.size).reshape(taps.size, -1)
        return rows[np.ravel(parts)].ravel()

    @cached_property
    def pitches(self) -> tuple[float, float]:
        """The elements of the source and of the result for each tile."""
        return self.conv.src.size / self.count, self.conv.dst.size / self.count

    @property
    def lead(self) -> int:
        """How many tiles a stream must run ahead by, for the lower rows of a tile."""
        return len(self._axes[2]) * (self.scheme.down != PLAIN)

    @property
    def source_lead(self) -> int:
        """The same for the source, where the last piece reads further rows and planes."""
        window, (_, down, across) = self.conv.window, map(len, self._axes)
        planes, rows, _ = (
            max(0, n - 1 - m) for n, m in zip(window.extent, window.low, strict=True)
        )
        return max(self.lead, rows // self.scheme.down.tile * across) + planes * down * across

    def arguments(self, plan: Plan, rows: int) -> dict[str, Tensor | float]:
        """For a pipeline that skips spare points for `rows` tiles at a time."""
        src, dst, window = self.conv.src, self.conv.dst, self.conv.window
        # An edge that no window reads would leak its rounding into a tile.
        ends = np.add(src.shape[2:], window.overhang(src.shape[2:], dst.shape[2:])).tolist()
        plan.require(min(ends) > 0, "the windows read only padding")
        fields = {"stride": window.strides, "dilation": window.dilations, "low": window.low}
        return {
            "src": src[:, :, *map(slice, ends)].channels_last(),
            "tiles": plan.literal(self._period, "int32"),
            "pieces": plan.literal(self.pieces, "int32"),
            "needs": plan.literal(self._needs(rows, self.count), "uint8"),
            "count": self.count,
            "images": len(self._period) // self._per_image,
            **{
                f"{axis}_{name}": value
                for name, values in fields.items()
                for axis, value in zip("zyx", values, strict=True)
            },
        }


def tilings(conv: Convolution, schemes: Sequence[Scheme]) -> Iterator[Tiling]:
    """Each scheme that fits the window, on the innermost axes that it fits."""
    flat = 5 - conv.src.ndim
    neutral = (1, 1, 1, 0, 0)
    window = [(fill,) * flat + field for fill, field in zip(neutral, conv.window, strict=True)]
    for scheme in schemes:
        for order in ((0, 1, 2), (0, 2, 1), (1, 2, 0)):
            turned = Window(*(tuple(field[axis] for axis in order) for field in window))
            if _fits(scheme.across, turned, 2) and _fits(scheme.down, turned, 1):
                yield Tiling(scheme, _turned(conv, turned, order))
                break


def _fits(rule: Rule, window: Window, axis: int) -> bool:
    size, stride, dilation = (field[axis] for field in window[:3])
    return rule == PLAIN or (
        size >= rule.window and stride == rule.stride and 1 in (stride, dilation)
    )


def _turned(conv: Convolution, window: Window, order: Sequence[int]) -> Convolution:
    def view(tensor: Tensor) -> Tensor:
        volume = tensor[:, :, *[None] * (5 - tensor.ndim)]
        return volume.transpose((0, 1, *(2 + axis for axis in order)))

    residual = conv.post_ops.residual
    return replace(
        conv,
        src=view(conv.src),
        weights=view(conv.weights),
        dst=view(conv.dst),
        window=window,
        post_ops=conv.post_ops._replace(residual=residual and view(residual)),
    )


def _cut(length: int, size: int, dilation: int) -> np.ndarray:
    """Along one axis, where each tile starts, and the number of its last result.

    What a whole number of tiles has too much is taken from as many tiles as possible: 14 results
    are 4 + 4 + 3 + 3, which takes fewer products than 4 + 4 + 4 + 2.
    """
    phase = np.arange(min(dilation, length))
    results = -((phase - length) // dilation)
    count = -(-results // size)
    full = np.maximum(results - count * (size - 1), 0)
    number = np.arange(count[0])[:, None]
    first = number * size - np.maximum(number - full, 0)
    last = np.minimum(size - (number >= full), results - first) - 1
    return np.stack([first * dilation + phase, last], axis=-1)[number < count]
