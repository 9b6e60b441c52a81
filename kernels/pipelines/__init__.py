"""Halide pipelines. Only the build imports these modules; `kernels/halide` plans their calls.

A module offers `pipelines(target)`, a mapping from names to functions that return a `Pipeline`.
It may also give `LLVM_OPTIONS` to compile them with.
Halide lists axes innermost first, so a channels-last image is indexed `[c, x, y, n]`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import halide as hl


@dataclass(frozen=True)
class Pipeline:
    """A scheduled pipeline. A plan binds its inputs and outputs by name."""

    inputs: Sequence[hl.ImageParam | hl.Param]
    outputs: Mapping[str, hl.Func]
