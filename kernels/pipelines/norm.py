"""Batch and group norm on `[c, row, n]`. Batch norm is one sample whose groups are its channels.

Passes over the data see only per-channel values `[c, n]`. The small pipelines between them go
from channels to groups and back. Vectors run along `c`, or in the planar pipelines along `row`.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial

import halide as hl

from ..halide.norm_forms import FUSED_FORMS
from ..targets import Target
from . import Pipeline
from .activations import activation
from .convert import STORAGES, Storage
from .floats import clip, strictly, tensors
from .sums import c, k, n, parallelize_channels, partial_sums, planar_sums, row, start
from .tasks import parallelize, side_by_side

group = hl.Var("group")


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    plain = statistics, coefficients, corrections, total
    found: dict[str, Callable[[], Pipeline]] = {f.__name__: partial(f, target) for f in plain}
    for storage, is_planar in itertools.product(STORAGES, (False, True)):
        data, kind = _Data(storage.dtype, target, is_planar), "planar_" * is_planar + storage.dtype
        found[f"moments_{kind}"] = partial(moments, data)
        for define, form in itertools.product((normalize, gradient_sums, gradient), FUSED_FORMS):
            found[f"{define.__name__}_{form}_{kind}"] = partial(define, data, form)
    return found


class _Data(Storage):
    """How the tensors of the data's shape lie in memory, and the schedules that suit that."""

    def __init__(self, dtype: str, target: Target, is_planar: bool) -> None:
        super().__init__(dtype)
        self._target, self._is_planar = target, is_planar
        self.sums = partial(planar_sums if is_planar else partial_sums, target)

    def tensor(self, name: str) -> hl.ImageParam:
        self._arrange(made := self.input(3, name))
        return made

    def result(self, name: str, value: hl.Expr, *inputs: hl.ImageParam | hl.Param) -> Pipeline:
        out = hl.Func(name)
        out[c, row, n] = self.store(value)
        self._arrange(out.output_buffer())
        along, across = (row, c) if self._is_planar else (c, row)
        sizes = parallelize_channels(self._target, out, along=along, rows=across, samples=n)
        return Pipeline([*inputs, *sizes], {name: out})

    def _arrange(self, buffer: hl.OutputImageParam) -> None:
        if self._is_planar:
            buffer.dim(0).set_stride(hl.Expr())
            buffer.dim(1).set_stride(1)


class _Normalization:
    """The activation's argument, `(src - centre) * factor + bias`."""

    def __init__(self, data: _Data, form: str) -> None:
        self.src, (self.bias,), self._load = data.tensor("src"), tensors(1, "bias"), data.load
        self.centre, self.factor = tensors(2, "centre", "factor")
        self.activate = activation(form)
        self.inputs = [self.src, self.centre, self.factor, self.bias, *self.activate.inputs]

    def centred(self, at: hl.Expr) -> hl.Expr:
        """Strict, because multiplying out the bracket would cancel digits under a large mean."""
        return hl.strict_float(self._load(self.src[c, at, n]) - self.centre[c, n])

    def __call__(self, at: hl.Expr) -> hl.Expr:
        return self.centred(at) * self.factor[c, n] + self.bias[c]


def finite_or_zero(value: hl.Expr) -> hl.Expr:
    return hl.strict_float(hl.select(hl.abs(value) < math.inf, value, 0.0))


def moments(data: _Data) -> Pipeline:
    """Partial sums of the values and of their squares.

    A part's first value is taken off the others, so that a large mean costs no digits in float32,
    and is put back in float64.
    """
    src = data.tensor("src")
    rows = src.dim(1).extent()
    pivot = finite_or_zero(data.load(src[c, hl.clamp(start, 0, rows - 1), n]))

    def terms(at: hl.Expr) -> list[hl.Expr]:
        value = hl.strict_float(data.load(src[c, at, n]) - pivot)
        return [value, value * value]

    def restore(count: hl.Expr, linear: hl.Expr, square: hl.Expr) -> list[hl.Expr]:
        shift = hl.f64(pivot)
        return [linear + count * shift, square + shift * (2 * linear + count * shift)]

    sums, sizes = data.sums(rows, terms, restore)
    return Pipeline([src, *sizes], {"sums": sums})


def gradient_sums(data: _Data, form: str) -> Pipeline:
    """Partial sums of g and g * (src - centre), where g is the gradient before the activation."""
    norm, diff_dst = _Normalization(data, form), data.tensor("diff_dst")

    def terms(at: hl.Expr) -> list[hl.Expr]:
        g = norm.activate.pull_back(norm(at), data.load(diff_dst[c, at, n]))
        return [g, g * norm.centred(at)]

    sums, sizes = data.sums(diff_dst.dim(1).extent(), terms)
    return Pipeline([*norm.inputs, diff_dst, *sizes], {"sums": sums})


def normalize(data: _Data, form: str) -> Pipeline:
    norm, residual = _Normalization(data, form), data.tensor("residual")
    value = norm.activate(norm(row) + data.load(residual[c, row, n]))
    return data.result("dst", value, *norm.inputs, residual)


def gradient(data: _Data, form: str) -> Pipeline:
    """`g * factor`, less what flows through the statistics unless they are `fixed`."""
    norm, diff_dst = _Normalization(data, form), data.tensor("diff_dst")
    (correction,), fixed = tensors(3, "correction"), hl.Param(hl.Bool(), "fixed")
    direct = norm.activate.pull_back(norm(row), data.load(diff_dst[c, row, n])) * norm.factor[c, n]
    indirect = correction[c, 0, n] + correction[c, 1, n] * norm.centred(row)
    value = hl.select(fixed, direct, direct - indirect)
    return data.result("diff_src", value, *norm.inputs, diff_dst, correction, fixed)


class _GroupMeans:
    """`means[group, k, n]`: the partial sums of each group's channels, weighted and averaged."""

    def __init__(self, weight: hl.Expr) -> None:
        sums = hl.ImageParam(hl.Float(64), 4, "sums")
        self.size = hl.Param(hl.Int(32), "group_size")
        self.inputs = [sums, self.size, share := hl.Param(hl.Float(64), "share")]
        parts, member = hl.RDom([(0, sums.dim(2).extent())]), hl.RDom([(0, self.size)])
        self._channels, self.means = hl.Func("channels"), hl.Func("means")
        self._channels[c, k, n] = hl.f64(0)
        self._channels[c, k, n] += sums[c, k, parts.x, n] * (hl.f64(weight) * share)
        self.means[group, k, n] = hl.f64(0)
        channel = hl.clamp(group * self.size + member.x, 0, sums.dim(0).extent() - 1)
        self.means[group, k, n] += self._channels[channel, k, n]
        self._parts = parts.x

    def compute_at(self, target: Target, func: hl.Func) -> None:
        for each in (self._channels, self.means):
            each.compute_at(func, n).bound(k, 0, 2)
        update = self._channels.update().reorder(c, k, self._parts)
        update.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
        self.means.update().reorder(k, group).unroll(k)


def mean_and_variance(mean: hl.Expr, mean_square: hl.Expr) -> list[hl.Expr]:
    """Float32 statistics from float64 moments."""
    return [hl.f32(mean), clip(hl.f32(mean_square - mean * mean), 0.0, math.inf)]


def inverse_deviation(variance: hl.Expr, epsilon: hl.Expr) -> hl.Expr:
    return strictly(lambda v, e: 1 / hl.sqrt(v + e), variance, epsilon)


def statistics(target: Target) -> Pipeline:
    """The mean and the biased variance `[group, n]`, from the partial sums of `moments`."""
    groups = _GroupMeans(hl.f32(1))
    mean, variance = hl.Func("mean"), hl.Func("variance")
    values = mean_and_variance(groups.means[group, 0, n], groups.means[group, 1, n])
    for func, value in zip((mean, variance), values, strict=True):
        func[group, n] = value
        func.vectorize(group, target.lanes, hl.TailStrategy.GuardWithIf)
    sizes = side_by_side([mean, variance], n)
    groups.compute_at(target, mean)
    return Pipeline([*groups.inputs, *sizes], {"mean": mean, "variance": variance})


def _group_of(table: hl.ImageParam, groups: hl.Expr) -> hl.Expr:
    return hl.clamp(table[c], 0, groups - 1)


def _by_channel(target: Target, func: hl.Func, values: list[hl.Expr]) -> list[hl.Param]:
    func[c, k, n] = hl.mux(k, values)
    func.bound(k, 0, len(values)).reorder(k, c).unroll(k)
    func.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    return parallelize(func, samples=n)


def coefficients(target: Target) -> Pipeline:
    """For each channel: its centre, its factor, and one over its standard deviation."""
    (mean, variance), (scale,) = tensors(2, "mean", "variance"), tensors(1, "scale")
    table, epsilon = hl.ImageParam(hl.Int(32), 1, "group_of"), hl.Param(hl.Float(32), "epsilon")
    mine = _group_of(table, mean.dim(0).extent())
    inverse = inverse_deviation(variance[mine, n], epsilon)
    out = hl.Func("out")
    sizes = _by_channel(target, out, [mean[mine, n], inverse * scale[c], inverse])
    return Pipeline([mean, variance, scale, table, epsilon, *sizes], {"out": out})


def corrections(target: Target) -> Pipeline:
    """The gradient through the statistics is `out[c, 0, n] + out[c, 1, n] * (src - centre)`."""
    factor, inverse = tensors(2, "factor", "inverse")
    table, groups = hl.ImageParam(hl.Int(32), 1, "group_of"), _GroupMeans(factor[c, n])
    mine = _group_of(table, table.dim(0).extent() // groups.size)
    constant, slope = (groups.means[mine, index, n] for index in range(2))
    out, gain = hl.Func("out"), hl.f64(inverse[c, n])
    sizes = _by_channel(target, out, [hl.f32(constant), hl.f32(slope * gain * gain)])
    groups.compute_at(target, out)
    return Pipeline([*groups.inputs, factor, inverse, table, *sizes], {"out": out})


def total(target: Target) -> Pipeline:
    """`out[c]` = the sum over parts and samples of `sums[c, part, n] * weight[c, n]`."""
    sums, (weight,) = hl.ImageParam(hl.Float(64), 3, "sums"), tensors(2, "weight")
    r = hl.RDom([(0, sums.dim(1).extent()), (0, sums.dim(2).extent())])
    running, out = hl.Func("running"), hl.Func("out")
    running[c] = hl.f64(0)
    running[c] += sums[c, r.x, r.y] * hl.f64(weight[c, r.y])
    out[c] = hl.f32(running[c])
    running.compute_root().update().reorder(c, r.x, r.y)
    for stage in (running.update(), out):
        stage.vectorize(c, target.lanes, hl.TailStrategy.GuardWithIf)
    return Pipeline([sums, weight], {"out": out})
