"""Sliding windows as tables, so that one loop serves any stride, dilation, padding and rank.

Images are seen as (N, rows, columns, C), where the rows run over all spatial axes but the last.
A table has a line for each position written, which lists the positions that it reads.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.records import Window
from ..runtime.tensor import Decline, Tensor

#: A table this large takes about a second to make.
_MOST_ENTRIES = 2**24


class Taps(NamedTuple):
    """Two tables of one shape: the positions read (-1 for none), and their places in the window."""

    sources: np.ndarray
    places: np.ndarray


#: For the rows, and for the columns.
Tables = tuple[Taps, Taps]


def image(tensor: Tensor) -> Tensor:
    """(N, C, *spatial) as (N, rows, columns, C)."""
    return tensor.channels_last().reshape((tensor.shape[0], -1, tensor.shape[-1], tensor.shape[1]))


def positions(window: Window, axis: int, outputs: int) -> np.ndarray:
    """The input position under each place of each window along one axis, padding included."""
    _check_size(outputs * window.size[axis])
    starts = np.arange(outputs) * window.strides[axis] - window.low[axis]
    return starts[:, None] + np.arange(window.size[axis]) * window.dilations[axis]


def gathered(window: Window, inputs: Sequence[int], outputs: Sequence[int]) -> Tables:
    """The inputs under each window."""
    return _row_and_column(_axes(window, inputs, outputs), inputs, window.size)


def scattered(window: Window, inputs: Sequence[int], outputs: Sequence[int]) -> Tables:
    """The windows over each input."""
    axes = zip(_axes(window, inputs, outputs), inputs, strict=True)
    return _row_and_column([inverse(*each) for each in axes], outputs, window.size)


def _check_size(entries: int) -> None:
    if entries > _MOST_ENTRIES:
        raise Decline("too many window positions to list")


def _axes(window: Window, inputs: Sequence[int], outputs: Sequence[int]) -> list[Taps]:
    tables = [positions(window, axis, length) for axis, length in enumerate(outputs)]
    return [
        Taps(np.where((at >= 0) & (at < length), at, -1), np.indices(at.shape)[1])
        for at, length in zip(tables, inputs, strict=True)
    ]


def inverse(taps: Taps, length: int) -> Taps:
    """For each of `length` positions, the lines that read it, and in which of their slots."""
    windows, places = np.nonzero(taps.sources >= 0)
    order = np.argsort(taps.sources[windows, places], kind="stable")
    windows, places = windows[order], places[order]
    lines = taps.sources[windows, places]
    slots = np.arange(lines.size) - np.searchsorted(lines, lines)
    shape = length, slots.max(initial=0) + 1
    found = Taps(np.full(shape, -1), np.zeros(shape, int))
    found.sources[lines, slots], found.places[lines, slots] = windows, places
    return found


def _row_and_column(axes: Sequence[Taps], lengths: Sequence[int], sizes: Sequence[int]) -> Tables:
    rows = Taps(np.zeros((1, 1), int), np.zeros((1, 1), int))
    for axis, length, size in zip(axes[:-1], lengths, sizes, strict=False):
        sources = _product(rows.sources, axis.sources, length)
        present = np.kron(rows.sources >= 0, axis.sources >= 0)
        rows = Taps(np.where(present, sources, -1), _product(rows.places, axis.places, size))
    return rows, axes[-1]


def _product(outer: np.ndarray, inner: np.ndarray, length: int) -> np.ndarray:
    """Row-major indices for every pair of entries."""
    _check_size(outer.size * inner.size)
    pairs = outer[:, None, :, None] * length + inner[:, None, :]
    return pairs.reshape(math.prod(pairs.shape[:2]), -1)
