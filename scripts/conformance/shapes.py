"""Reads the shape files of benchdnn, oneDNN's test driver."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

DRIVERS = ("conv", "deconv", "pool", "bnorm", "gnorm")
#: A batch is cut to two samples, and to one where a sample has more values than this.
LARGE_SAMPLE = 1 << 18

_PAIR = re.compile(r"(?!n)([a-z]+?)(\d[\d.]*(?:e-?\d+)?)_?")


class Axis(NamedTuple):
    """One spatial axis. A dilation of 1 is dense, and `high` may be negative."""

    input: int
    output: int
    size: int = 1
    stride: int = 1
    dilation: int = 1
    low: int = 0
    high: int = 0


@dataclass(frozen=True)
class Shape:
    """One problem. Channels are totals over the groups."""

    driver: str
    batch: int
    groups: int
    inputs: int
    outputs: int
    axes: tuple[Axis, ...]
    epsilon: float = 1 / 16

    @property
    def source(self) -> tuple[int, ...]:
        """The input's shape, channels last."""
        return self.batch, *(axis.input for axis in self.axes), self.inputs

    @property
    def result(self) -> tuple[int, ...]:
        """The output's shape, channels last."""
        return self.batch, *(axis.output for axis in self.axes), self.outputs

    @property
    def values(self) -> int:
        """The size of the input or of the output, whichever is larger."""
        return max(math.prod(self.source), math.prod(self.result))

    def cut(self) -> "Shape":
        """The same problem with a smaller batch, unless all of it is small."""
        if self.values <= LARGE_SAMPLE // 4:
            return self
        large = self.values > LARGE_SAMPLE * self.batch
        return replace(self, batch=min(self.batch, 1 if large else 2))


def read(folder: Path) -> Iterator[tuple[str, Shape]]:
    """Each descriptor under `folder`, named by its file and its text."""
    for driver in DRIVERS:
        for file in sorted((folder / driver).glob("shapes_*")):
            for token in re.sub(r"(?<!\S)#.*", "", file.read_text()).split():
                yield f"{driver}/{file.name} {token}", parse(driver, token)


def parse(driver: str, descriptor: str) -> Shape:
    """The problem that a descriptor such as `mb2ic16ih13oc32kh3ph1` stands for."""
    text: dict[str, str] = {}
    at = 0
    while match := _PAIR.match(descriptor, at):
        text[match[1]], at = match[2], match.end()
    if descriptor[at : at + 1] not in ("", "n"):
        raise ValueError(f"cannot read {descriptor!r} from position {at}")
    epsilon = float(text.pop("eps", Shape.epsilon))
    keys = {key: int(value) for key, value in text.items()}
    found = {name: _axis(driver, keys, name) for name in "dhw" if keys.get(f"i{name}")}
    copies = {"d": 3, "h": 2}.get("".join(found), 1)
    axes = tuple(found.values()) * copies
    channels = keys["ic"], keys.get("oc", keys["ic"])
    return Shape(driver, keys.get("mb", 2), keys.get("g") or 1, *channels, axes, epsilon)


def _axis(driver: str, keys: dict[str, int], name: str) -> Axis:
    i, o, p = keys[f"i{name}"], keys.get(f"o{name}"), keys.get(f"p{name}")
    if driver in ("bnorm", "gnorm"):
        return Axis(i, i)
    k, s, d = keys[f"k{name}"], keys.get(f"s{name}", 1), keys.get(f"d{name}", 0) + 1
    extent = (k - 1) * d + 1
    if not o:
        p = p or 0
        is_transposed = driver == "deconv"
        o = (i - 1) * s + extent - 2 * p if is_transposed else int((i - extent + 2 * p) / s) + 1
    wide, narrow = (o, i) if driver == "deconv" else (i, o)
    total = (narrow - 1) * s - wide + extent
    low = int(total / 2) if p is None else p
    return Axis(i, o, k, s, d, low, total - low)
