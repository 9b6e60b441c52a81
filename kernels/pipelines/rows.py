"""Softmax and RMS norm along the rows of `[c, n]`. A row is read from memory once."""

import math
from collections.abc import Callable
from functools import partial

import halide as hl

from ..halide.rows_tiles import ROWS_AT_ONCE
from ..targets import Target
from . import Pipeline
from .floats import exp, strictly, tensors
from .sums import c, n, partial_sums
from .tasks import side_by_side

#: What `jax.nn.dot_product_attention` puts in place of a masked score.
_MASKED = -0.7 * 3.4028234663852886e38
#: Vectors in each step of a sum, so that no addition waits for the one before it.
_CHAINS = 2


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    every = (
        softmax, softmax_gradient, log_softmax, log_softmax_gradient, attention,
        attention_gradient, rms_norm, rms_norm_gradient, rms_norm_sums,
    )  # fmt: skip
    return {each.__name__: partial(each, target) for each in every}


class _Rows:
    """Schedules the stages that one row of `dst` needs."""

    def __init__(self, target: Target, length: hl.Expr) -> None:
        self.dst = hl.Func("dst")
        self._lanes, self._length = target.lanes, length
        self._stages: list[hl.Func] = []

    def kept(self, value: hl.Expr) -> hl.Func:
        """A row that is computed once and then read from the cache."""
        func = hl.Func("kept")
        func[c, n] = value
        func.vectorize(c, self._lanes, hl.TailStrategy.GuardWithIf)
        self._stages.append(func)
        return func

    def once(self, value: hl.Expr) -> hl.Expr:
        """A number that is computed once for each row."""
        func = hl.Func("once")
        func[n] = value
        self._stages.append(func)
        return func[n]

    def sum(self, term: Callable[[hl.Expr], hl.Expr]) -> hl.Expr:
        return self._reduce(term, 0.0, lambda a, b: a + b)

    def max(self, term: Callable[[hl.Expr], hl.Expr]) -> hl.Expr:
        """May drop NaN, which reaches the result through the sum that follows."""
        return self._reduce(term, -math.inf, hl.max)

    def _reduce(
        self, term: Callable[[hl.Expr], hl.Expr], start: float, join: Callable[..., hl.Expr]
    ) -> hl.Expr:
        """One running value for each lane. The last vector ends with the row, and is masked."""
        width, lane = self._lanes, hl.Var("lane")
        wide, narrow, total = hl.Func("wide"), hl.Func("narrow"), hl.Func("total")
        steps = self._length // (_CHAINS * width)
        step, across = hl.RDom([(0, steps)]).x, hl.RDom([(0, width)]).x
        wide[lane, n] = hl.f32(start)
        wide[lane, n] = join(wide[lane, n], term(step * _CHAINS * width + lane))
        narrow[lane, n] = join(wide[lane, n], wide[lane + width, n])
        done = steps * _CHAINS * width
        rest = hl.RDom([(0, (self._length - done + width - 1) // width)]).x
        first = done + rest * width
        at = hl.clamp(first, 0, self._length - width) + lane
        narrow[lane, n] = join(narrow[lane, n], hl.select(at >= first, term(at), hl.f32(start)))
        total[n] = hl.f32(start)
        total[n] = join(total[n], narrow[across, n])

        for func, size in ((wide, _CHAINS * width), (narrow, width)):
            func.compute_at(total, n).bound(lane, 0, size).vectorize(lane)
            func.update().vectorize(lane)
        total.update().atomic().vectorize(across)  # across lanes; no thread shares it
        self._stages.append(total)
        return total[n]

    def pipeline(
        self, value: hl.Expr, *inputs: hl.ImageParam | hl.Param, **more: hl.Expr
    ) -> Pipeline:
        """`dst = value`, and `more` outputs with one number for each row."""
        self.dst[c, n] = value
        self.dst.output_buffer().dim(0).set_bounds(0, self._length)
        self.dst.vectorize(c, self._lanes, hl.TailStrategy.GuardWithIf)
        outputs = {"dst": self.dst}
        for name, each in more.items():
            outputs[name] = hl.Func(name)
            outputs[name][n] = each
        group = hl.Var("group")
        for func in outputs.values():
            func.split(n, group, n, ROWS_AT_ONCE, hl.TailStrategy.GuardWithIf)
        sizes = side_by_side(list(outputs.values()), group)
        for func in self._stages:
            func.compute_at(self.dst, group)
        return Pipeline([*inputs, *sizes], outputs)


def _minus(a: hl.Expr, b: hl.Expr) -> hl.Expr:
    """Infinity minus itself is NaN."""
    return strictly(lambda a, b: a - b, a, b)


def _normalised(rows: _Rows, score: Callable[[hl.Expr], hl.Expr]) -> hl.Expr:
    powers = rows.kept(exp(_minus(score(c), rows.max(score))))
    return powers[c, n] * rows.once(1 / rows.sum(lambda at: powers[at, n]))


def softmax(target: Target) -> Pipeline:
    (src,) = tensors(2, "src")
    rows = _Rows(target, src.width())
    return rows.pipeline(_normalised(rows, lambda at: src[at, n]), src)


def log_softmax(target: Target) -> Pipeline:
    (src,) = tensors(2, "src")
    rows = _Rows(target, src.width())
    top = rows.max(lambda at: src[at, n])
    total = rows.sum(lambda at: exp(_minus(src[at, n], top)))
    logarithm = rows.once(strictly(lambda s: hl.select(hl.is_nan(s), s, hl.log(s)), total))
    return rows.pipeline(_minus(_minus(src[c, n], top), logarithm), src)


def _pulled_back(rows: _Rows, out: hl.ImageParam, diff: hl.ImageParam) -> hl.Expr:
    return out[c, n] * _minus(diff[c, n], rows.sum(lambda at: out[at, n] * diff[at, n]))


def softmax_gradient(target: Target) -> Pipeline:
    out, diff = tensors(2, "out", "diff")
    rows = _Rows(target, out.width())
    return rows.pipeline(_pulled_back(rows, out, diff), out, diff)


def log_softmax_gradient(target: Target) -> Pipeline:
    out, diff = tensors(2, "out", "diff")
    rows = _Rows(target, out.width())
    total = rows.sum(lambda at: diff[at, n])
    return rows.pipeline(diff[c, n] - exp(out[c, n]) * total, out, diff)


class _Mask:
    """Which scores count. Row n is a query of a head of a sample, and `mask` has those axes."""

    def __init__(self) -> None:
        self._mask = hl.ImageParam(hl.UInt(8), 4, "mask")
        self._reach = hl.Param(hl.Int(32), "reach")
        self.scale = hl.Param(hl.Float(32), "scale")
        self.inputs = [self._mask, self._reach, self.scale]
        for axis in range(4):
            self._mask.dim(axis).set_min(0)

    def __call__(self, key: hl.Expr) -> hl.Expr:
        """A query sees keys up to `reach` after its own position."""
        queries, heads, samples = (self._mask.dim(axis).extent() for axis in (1, 2, 3))
        query, head = n % queries, n // queries
        sample = hl.clamp(head // heads, 0, samples - 1)
        return (self._mask[key, query, head % heads, sample] != 0) & (key <= query + self._reach)


def attention(target: Target) -> Pipeline:
    """The softmax of scaled and masked scores. `src` and `dst` may be one buffer."""
    (src,), mask = tensors(2, "src"), _Mask()
    rows = _Rows(target, src.width())
    scores = rows.kept(hl.select(mask(c), src[c, n] * mask.scale, hl.f32(_MASKED)))
    return rows.pipeline(_normalised(rows, lambda at: scores[at, n]), src, *mask.inputs)


def attention_gradient(target: Target) -> Pipeline:
    """`diff` and `dst` may be one buffer."""
    (out, diff), mask = tensors(2, "out", "diff"), _Mask()
    rows = _Rows(target, out.width())
    value = hl.select(mask(c), _pulled_back(rows, out, diff) * mask.scale, 0.0)
    return rows.pipeline(value, out, diff, *mask.inputs)


def rms_norm(target: Target) -> Pipeline:
    (src,), (scale,) = tensors(2, "src"), tensors(1, "scale")
    epsilon = hl.Param(hl.Float(32), "epsilon")
    rows = _Rows(target, src.width())
    mean_square = rows.sum(lambda at: src[at, n] * src[at, n]) / hl.f32(src.width())
    inverse = rows.once(strictly(lambda m: 1 / hl.sqrt(m), mean_square + epsilon))
    return rows.pipeline(src[c, n] * inverse * scale[c], src, scale, epsilon, inverse=inverse)


def rms_norm_gradient(target: Target) -> Pipeline:
    (src, diff), (scale, inverse) = tensors(2, "src", "diff"), tensors(1, "scale", "inverse")
    rows = _Rows(target, src.width())
    overlap = rows.sum(lambda at: diff[at, n] * scale[at] * src[at, n])
    slope = rows.once(overlap * inverse[n] * inverse[n] / hl.f32(src.width()))
    value = (diff[c, n] * scale[c] - src[c, n] * slope) * inverse[n]
    return rows.pipeline(value, src, diff, scale, inverse)


def rms_norm_sums(target: Target) -> Pipeline:
    """Partial sums over the rows of `diff`, and of the gradient to the scale."""
    (src, diff), (inverse,) = tensors(2, "src", "diff"), tensors(1, "inverse")
    sums, sizes = partial_sums(
        target, src.height(), lambda at: [diff[c, at], diff[c, at] * src[c, at] * inverse[at]]
    )
    return Pipeline([src, diff, inverse, *sizes], {"sums": sums})
