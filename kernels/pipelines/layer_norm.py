"""The norm of each row of `[c, n]`. A row is read from memory once, and then from the cache."""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..targets import Target
from . import Pipeline
from .epilogue import Epilogue
from .floats import tensors
from .norm import inverse_deviation, mean_and_variance
from .sums import c, n, partial_sums
from .tasks import parallelize, side_by_side


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    return {each.__name__: partial(each, target) for each in (forward, gradient, gradient_sums)}


class _RowMeans:
    """The means over a row of the two `terms(channel)`, in float64."""

    def __init__(self, length: hl.Expr, terms: Callable[[hl.Expr], list[hl.Expr]]) -> None:
        self._channel = hl.RDom([(0, length)]).x
        self._sums = sums = hl.Func("sums")
        sums[n] = (hl.f64(0), hl.f64(0))
        sums[n] = tuple(sums[n][i] + hl.f64(term) for i, term in enumerate(terms(self._channel)))
        self.values = [sums[n][i] * (1 / hl.f64(length)) for i in range(2)]

    def compute_at(self, target: Target, func: hl.Func) -> None:
        """One running sum for each lane, added up at the end of the row."""
        outer, inner, lane = hl.RVar("outer"), hl.RVar("inner"), hl.Var("lane")
        update = self._sums.compute_at(func, n).update()
        update.split(self._channel, outer, inner, target.lanes, hl.TailStrategy.GuardWithIf)
        lanes = update.rfactor(inner, lane).compute_at(func, n).vectorize(lane)
        lanes.update().reorder(lane, outer).vectorize(lane)
        self._sums.update().atomic().vectorize(inner)  # a sum across lanes; no thread shares it


def forward(target: Target) -> Pipeline:
    (src,), epilogue = tensors(2, "src"), Epilogue(2)
    epsilon = hl.Param(hl.Float(32), "epsilon")
    moments = _RowMeans(
        src.dim(0).extent(), lambda at: [value := hl.f64(src[at, n]), value * value]
    )
    row, dst, mean, variance = (hl.Func(name) for name in ("row", "dst", "mean", "variance"))
    centre, spread = mean_and_variance(*moments.values)
    row[n] = (centre, spread, inverse_deviation(spread, epsilon))
    mean[n], variance[n] = row[n][0], row[n][1]
    dst[c, n] = epilogue(hl.strict_float(src[c, n] - row[n][0]) * row[n][2], c, n)

    dst.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    sizes = side_by_side([dst, mean, variance], n)
    row.compute_at(dst, n)
    moments.compute_at(target, dst)
    outputs = {"dst": dst, "mean": mean, "variance": variance}
    return Pipeline([src, epsilon, *epilogue.inputs, *sizes], outputs)


class _Saved:
    """What both gradients read."""

    def __init__(self) -> None:
        self.src, self.diff_dst = tensors(2, "src", "diff_dst")
        self.mean, variance = tensors(1, "mean", "variance")
        epsilon = hl.Param(hl.Float(32), "epsilon")
        self.inputs = [self.src, self.diff_dst, self.mean, variance, epsilon]
        self.inverse = hl.Func("inverse")
        self.inverse[n] = inverse_deviation(variance[n], epsilon)

    def normalized(self, channel: hl.Expr, row: hl.Expr) -> hl.Expr:
        return hl.strict_float(self.src[channel, row] - self.mean[row]) * self.inverse[row]


def gradient(target: Target) -> Pipeline:
    saved, (scale,) = _Saved(), tensors(1, "scale")

    def terms(channel: hl.Expr) -> list[hl.Expr]:
        g = saved.diff_dst[channel, n] * scale[channel]
        return [g, g * saved.normalized(channel, n)]

    means = _RowMeans(scale.dim(0).extent(), terms)
    row, diff_src = hl.Func("row"), hl.Func("diff_src")
    row[n] = tuple(map(hl.f32, means.values))
    indirect = row[n][0] + row[n][1] * saved.normalized(c, n)
    diff_src[c, n] = (terms(c)[0] - indirect) * saved.inverse[n]

    diff_src.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    sizes = parallelize(diff_src, samples=n)
    for func in (row, saved.inverse):
        func.compute_at(diff_src, n)
    means.compute_at(target, diff_src)
    return Pipeline([*saved.inputs, scale, *sizes], {"diff_src": diff_src})


def gradient_sums(target: Target) -> Pipeline:
    """Partial sums over the rows of the gradients to the bias and to the scale."""
    saved = _Saved()

    def terms(row: hl.Expr) -> list[hl.Expr]:
        return [saved.diff_dst[c, row], saved.diff_dst[c, row] * saved.normalized(c, row)]

    sums, sizes = partial_sums(target, saved.src.dim(1).extent(), terms)
    saved.inverse.compute_root().vectorize(n, target.lanes, hl.TailStrategy.GuardWithIf)
    return Pipeline([*saved.inputs, *sizes], {"sums": sums})
