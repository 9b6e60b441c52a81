"""Passes over a tensor with channels last, in Pallas Mosaic GPU.

Each sample is viewed as rows whose width is a multiple of both the channels and a warpgroup's 128
threads. A column then always holds one channel, so a thread keeps its channels' coefficients and
sums in registers, every access is coalesced, and no thread talks to another. A block takes a strip
of columns for a run of rows. XLA reduces the few partial sums that the blocks leave.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from .plan import Plan

Arrays = Mapping[str, jax.Array]
#: Takes one row of each tensor and each coefficient, in float32 and by name.
Formula = Callable[..., Sequence[jax.Array]]

#: Columns for each block, best first. The widest gives a thread 16 bytes of bfloat16.
_STRIPS = (1024, 512, 256, 128)
#: About eight blocks for each of an H100's 132 multiprocessors, to hide the latency of memory.
_BLOCKS = 1024
#: Shorter runs spend their traffic on coefficients and partial sums. Longer ones lose accuracy.
_RUNS = 16, 128


@dataclass(frozen=True)
class Sweep:
    """The division of (samples, positions, channels) among blocks."""

    plan: Plan
    samples: int
    rows: int
    width: int
    channels: int
    strip: int
    run: int

    @classmethod
    def of(cls, plan: Plan, samples: int, size: int, channels: int) -> "Sweep":
        """The sweep over so many samples of `size` values each."""
        plan.require_capability(9)
        plan.require(samples * size < 2**31, "the tensor is too large for 32-bit indices")
        plan.require(size % 128 == 0, f"needs a multiple of 128 values to normalise, got {size}")
        strip = next(each for each in _STRIPS if size % each == 0)
        width = math.lcm(strip, channels)
        run = int(np.clip(samples * size // (strip * _BLOCKS), *_RUNS))
        return cls(plan, samples, size // width, width, channels, strip, run)

    @property
    def counts(self) -> np.ndarray:
        """How many rows each run has."""
        return np.diff([*range(0, self.rows, self.run), self.rows]).astype(np.float32)

    def map(
        self, name: str, formula: Formula, tensors: Arrays, coefficients: Arrays, dtypes: list[Any]
    ) -> list[jax.Array]:
        """The values of `formula` at every position. Coefficients are (samples, channels)."""

        def body(block: _Block, *outputs: Any) -> None:
            def step(row: jax.Array, _: None) -> None:
                for ref, value in zip(outputs, formula(**block.row(row)), strict=True):
                    block.store(ref, row, value)

            lax.fori_loop(block.start, block.stop, step, None)

        return self._launch(name, body, tensors, coefficients, self.rows, dtypes)

    def sums(
        self, name: str, formula: Formula, tensors: Arrays, coefficients: Arrays, terms: int
    ) -> list[jax.Array]:
        """The sum of each of the terms of `formula` over the positions, as (samples, channels)."""

        def body(block: _Block, *outputs: Any) -> None:
            for ref, total in zip(outputs, block.total(formula), strict=True):
                block.store(ref, block.index, total)

        parts = self._partial(name, body, tensors, coefficients, terms)
        return [each.sum((1, 2)) for each in parts]

    def moments(self, x: jax.Array, groups: int) -> tuple[jax.Array, jax.Array]:
        """The mean and variance of each group of channels, as (samples, groups), in one pass.

        A run is summed about its first row, and runs are merged through their means. So a mean
        far from zero cancels nothing.
        """

        def body(block: _Block, mean: Any, scatter: Any) -> None:
            pivot = block.row(block.start)["x"]
            first, second = block.total(lambda x: (x - pivot, (x - pivot) * (x - pivot)))
            shift = first / (block.stop - block.start).astype(jnp.float32)
            block.store(mean, block.index, pivot + shift)
            block.store(scatter, block.index, second - first * shift)

        means, scatters = (
            each.reshape(*each.shape[:-1], groups, -1)
            for each in self._partial("moments", body, {"x": x}, {}, 2)
        )
        counts = self.counts.reshape(1, -1, 1, 1, 1)

        def average(sums: jax.Array) -> jax.Array:
            return sums.sum((1, 2, 4), keepdims=True) / (self.rows * self.width // groups)

        mean = average(counts * means)
        variance = average(scatters + counts * jnp.square(means - mean))
        return mean.reshape(-1, groups), variance.reshape(-1, groups)

    def _partial(
        self, name: str, body: Any, tensors: Arrays, coefficients: Arrays, terms: int
    ) -> list[jax.Array]:
        """Launches a body that stores one row for each run: (samples, runs, repeats, channels)."""
        runs = len(self.counts)
        parts = self._launch(name, body, tensors, coefficients, runs, [jnp.float32] * terms)
        return [each.reshape(self.samples, runs, -1, self.channels) for each in parts]

    def _launch(
        self,
        name: str,
        body: Any,
        tensors: Arrays,
        coefficients: Arrays,
        rows: int,
        dtypes: list[Any],
    ) -> list[jax.Array]:
        self.plan.steps.append(name)
        inputs = [each.reshape(self.samples, self.rows, self.width) for each in tensors.values()]
        for each in coefficients.values():
            each = jnp.broadcast_to(each, (self.samples, self.channels))
            inputs.append(jnp.tile(each[:, None], (1, 1, self.width // self.channels)))
        # Inside `shard_map`, the results vary over the mesh as the data do.
        like = jax.typeof(inputs[0]).manual_axis_type
        shape = self.samples, rows, self.width
        types = [jax.ShapeDtypeStruct(shape, dtype, manual_axis_type=like) for dtype in dtypes]
        grid = (self.samples * len(self.counts) * self.width // self.strip,)
        interpret = self.plan.card.interpret

        def kernel(*refs: Any) -> None:
            number = pl.program_id(0) if interpret else lax.axis_index("block")
            given = iter(refs)
            named = ({key: next(given) for key in each} for each in (tensors, coefficients))
            body(_Block(self, number, *named), *given)

        if interpret:
            launch = pl.pallas_call(kernel, types, grid=grid, interpret=True)
        else:
            # Under warpgroup semantics the compiler finds one register layout for mixed dtypes.
            options = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Warpgroup)
            launch = plgpu.kernel(
                kernel, out_type=types, grid=grid, grid_names=("block",), compiler_params=options
            )
        with jax.named_scope(f"jax_bridge_{name}"):
            return list(launch(*inputs))


class _Block:
    """One block's share: a strip of columns, in the rows from `start` to `stop` of a sample."""

    def __init__(
        self, sweep: Sweep, number: jax.Array, tensors: dict[str, Any], coefficients: dict[str, Any]
    ) -> None:
        strips, runs = np.int32(sweep.width // sweep.strip), np.int32(len(sweep.counts))
        self._columns = pl.ds(lax.rem(number, strips) * sweep.strip, sweep.strip)
        self._sample = lax.div(number, strips * runs)
        self.index = lax.rem(lax.div(number, strips), runs)
        self.start = self.index * sweep.run
        self.stop = jnp.minimum(self.start + sweep.run, sweep.rows)
        self._tensors = tensors
        self._coefficients = self._load(coefficients, 0)

    def row(self, row: jax.Array) -> dict[str, jax.Array]:
        """The arguments of a formula."""
        return self._load(self._tensors, row) | self._coefficients

    def total(self, formula: Formula) -> list[jax.Array]:
        """The sum of each term of a formula over the rows."""

        def step(row: jax.Array, totals: list[jax.Array]) -> list[jax.Array]:
            return [a + b for a, b in zip(totals, formula(**self.row(row)), strict=True)]

        first = list(formula(**self.row(self.start)))
        return list(lax.fori_loop(self.start + 1, self.stop, step, first))

    def store(self, ref: Any, row: jax.Array, value: jax.Array) -> None:
        ref[self._sample, row, self._columns] = value.astype(ref.dtype)

    def _load(self, refs: dict[str, Any], row: jax.Array | int) -> dict[str, jax.Array]:
        at = self._sample, row, self._columns
        return {name: ref[at].astype(jnp.float32) for name, ref in refs.items()}
