"""The norm of each row of `[c, n]`. A row is read from memory once, and then from the cache."""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..targets import Target
from . import Pipeline
from .convert import STORAGES, Storage
from .epilogue import Epilogue
from .floats import tensors
from .norm import finite_or_zero, inverse_deviation, mean_and_variance
from .sums import c, n, partial_sums, run_sums
from .tasks import parallelize, side_by_side


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {
        f"{define.__name__}_{storage.dtype}": partial(define, target, storage)
        for define in (forward, gradient, gradient_sums)
        for storage in STORAGES
    }


def _row_means(
    target: Target, length: hl.Expr, terms: Callable[[hl.Expr], list[hl.Expr]], row: hl.Func
) -> list[hl.Expr]:
    """The means of the two `terms(channel)` in float64, for use in `row[n]`."""
    sums = run_sums(target, (0, length), length, terms, row, n)
    return [each * (1 / hl.f64(length)) for each in sums]


def forward(target: Target, storage: Storage) -> Pipeline:
    src, epilogue = storage.input(2, "src"), Epilogue(2)
    epsilon = hl.Param(hl.Float(32), "epsilon")
    row, dst, mean, variance = (hl.Func(name) for name in ("row", "dst", "mean", "variance"))

    # This is taken off, so that a large mean cancels no digits.
    pivot = hl.f64(finite_or_zero(storage.load(src[0, n])))

    def moments(channel: hl.Expr) -> list[hl.Expr]:
        value = hl.f64(storage.load(src[channel, n])) - pivot
        return [value, value * value]

    shift, square = _row_means(target, src.dim(0).extent(), moments, row)
    spread = mean_and_variance(shift, square)[1]
    row[n] = (hl.f32(pivot + shift), spread, inverse_deviation(spread, epsilon))
    mean[n], variance[n] = row[n][0], row[n][1]
    centred = hl.strict_float(storage.load(src[c, n]) - row[n][0])
    dst[c, n] = storage.store(epilogue(centred * row[n][2], c, n))

    dst.vectorize(c, target.lanes, hl.TailStrategy.ShiftInwards)
    sizes = side_by_side([dst, mean, variance], n)
    row.compute_at(dst, n).bound_storage(n, 1)
    outputs = {"dst": dst, "mean": mean, "variance": variance}
    return Pipeline([src, epsilon, *epilogue.inputs, *sizes], outputs)


class _Saved:
    """What both gradients read."""

    def __init__(self, storage: Storage) -> None:
        self.src, self._diff_dst = storage.input(2, "src"), storage.input(2, "diff_dst")
        self._load = storage.load
        self.mean, variance = tensors(1, "mean", "variance")
        epsilon = hl.Param(hl.Float(32), "epsilon")
        self.inputs = [self.src, self._diff_dst, self.mean, variance, epsilon]
        self.inverse = hl.Func("inverse")
        self.inverse[n] = inverse_deviation(variance[n], epsilon)

    def normalized(self, channel: hl.Expr, row: hl.Expr) -> hl.Expr:
        centred = hl.strict_float(self._load(self.src[channel, row]) - self.mean[row])
        return centred * self.inverse[row]

    def change(self, channel: hl.Expr, row: hl.Expr) -> hl.Expr:
        return self._load(self._diff_dst[channel, row])


def gradient(target: Target, storage: Storage) -> Pipeline:
    saved, (scale,) = _Saved(storage), tensors(1, "scale")

    def terms(channel: hl.Expr) -> list[hl.Expr]:
        g = saved.change(channel, n) * scale[channel]
        return [g, g * saved.normalized(channel, n)]

    row, diff_src = hl.Func("row"), hl.Func("diff_src")
    row[n] = tuple(map(hl.f32, _row_means(target, scale.dim(0).extent(), terms, row)))
    indirect = row[n][0] + row[n][1] * saved.normalized(c, n)
    diff_src[c, n] = storage.store((terms(c)[0] - indirect) * saved.inverse[n])

    diff_src.vectorize(c, target.lanes, hl.TailStrategy.ShiftInwards)
    sizes = parallelize(diff_src, samples=n)
    for func in (row, saved.inverse):
        func.compute_at(diff_src, n)
    return Pipeline([*saved.inputs, scale, *sizes], {"diff_src": diff_src})


def gradient_sums(target: Target, storage: Storage) -> Pipeline:
    """Partial sums over the rows of the gradients to the bias and to the scale."""
    saved = _Saved(storage)

    def terms(row: hl.Expr) -> list[hl.Expr]:
        return [saved.change(c, row), saved.change(c, row) * saved.normalized(c, row)]

    sums, sizes = partial_sums(target, saved.src.dim(1).extent(), terms)
    saved.inverse.compute_root().vectorize(n, target.lanes, hl.TailStrategy.GuardWithIf)
    return Pipeline([*saved.inputs, *sizes], {"sums": sums})
