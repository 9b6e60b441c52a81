"""What a spec says, and where it says it."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

#: The post-ops that an op may list, in the order in which they apply.
POST_OPS = ("scale", "bias", "residual", "fuse_with_relu", "fuse_activation")


@dataclass(frozen=True)
class Location:
    """A line of a spec file."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class SpecError(ValueError):
    """A spec is wrong. The message gives the file, the line and the mend."""

    def __init__(self, where: Location, message: str) -> None:
        super().__init__(f"{where}: {message}")
        self.where = where


def suggestion(word: str, known: Iterable[str]) -> str:
    """The mend for a name that is not one of `known`."""
    known = list(known)
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(known)}" if known else "there is none to choose from"


@dataclass(frozen=True)
class Code:
    """Python text that is known to parse."""

    text: str
    where: Location


@dataclass(frozen=True)
class Argument:
    """A tensor or an attribute. `type` is `Tensor`, `bool`, `int`, `float`, `str` or a list."""

    name: str
    type: str
    has_default: bool = False
    default: Any = None


@dataclass(frozen=True)
class Kernel:
    """A kernel's name and how to call it."""

    platform: str
    name: str
    param: Code  # keyword arguments, as a call of `dict`
    when: Code | None
    #: Conditions under which the kernel beats XLA.
    prefer: tuple[Check, ...] = ()
    #: Whether it takes images that have channels first in memory.
    is_planar: bool = False


@dataclass(frozen=True)
class Expectation:
    """What one tensor must look like."""

    tensor: str
    dtype: str | None  # a dtype, `floating`, `integer`, or the name of another tensor
    shape: Code | None


@dataclass(frozen=True)
class Check:
    """A condition on a call, and the message for a call that fails it."""

    condition: Code
    message: Code  # an f-string


@dataclass(frozen=True)
class SampleTensor:
    """A random test input: normal, or uniform where there are bounds."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    bounds: tuple[float, float] | None = None


@dataclass(frozen=True)
class Sample:
    """The arguments of one test call, channels first."""

    tensors: tuple[tuple[str, SampleTensor], ...]
    attributes: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Spec:
    """One op. docs/spec-format.md describes the keys that these fields come from."""

    name: str
    where: Location
    doc: str
    arguments: tuple[Argument, ...]
    outputs: tuple[str, ...]
    optional: tuple[str, ...]
    no_need_buffer: tuple[str, ...]
    data_format_tensors: tuple[str, ...]
    post_ops: tuple[str, ...]
    ranks: tuple[int, ...]
    expectations: tuple[Expectation, ...]
    checks: tuple[Check, ...]
    let: tuple[tuple[str, Code], ...]
    reference: Code | None  # None on a backward op: the gradient of the forward reference
    derived: tuple[tuple[str, Code], ...]
    eltwise: Code | None
    batch: tuple[str, ...]
    batch_when: Code | None
    sharded: Code | None
    kernels: tuple[Kernel, ...]
    backward: str | None
    forward: str | None
    samples: tuple[Sample, ...]
    finish: Code | None = None
    blocked: bool = False

    @property
    def tensors(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.arguments if each.type == "Tensor")

    @property
    def attributes(self) -> tuple[Argument, ...]:
        return tuple(each for each in self.arguments if each.type != "Tensor")

    @property
    def computed(self) -> tuple[str, ...]:
        """The outputs that the reference and the kernels produce."""
        return tuple(name for name in self.outputs if name not in dict(self.derived))

    @property
    def layout_outputs(self) -> tuple[str, ...]:
        """The outputs that follow `out_format`: the first, and laid-out tensors' gradients."""
        if not self.data_format_tensors:
            return ()
        gradients = [f"{name}_grad" for name in self.data_format_tensors]
        return tuple(name for name in self.outputs if name in (self.outputs[0], *gradients))
