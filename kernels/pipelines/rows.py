"""Softmax and RMS norm along `c` of `[c, n]`. A row is read from memory once.

The `columns` variants run along `c` of `[c, x, n]`, where it is `x` that lies in order in memory.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import add

import halide as hl

from ..halide.rows_tiles import ROWS_AT_ONCE
from ..targets import Target
from . import Pipeline
from .floats import exp, strictly, tensors
from .sums import c, n, partial_sums
from .tasks import parallelize, side_by_side

x = hl.Var("x")

#: What `jax.nn.dot_product_attention` puts in place of a masked score.
_MASKED = -0.7 * 3.4028234663852886e38
#: Vectors in each step of a sum, so that no addition waits for the one before it.
_CHAINS = 2


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    softmaxes = softmax, softmax_gradient, log_softmax, log_softmax_gradient
    others = attention, attention_gradient, rms_norm, rms_norm_gradient, rms_norm_sums
    return {
        **{each.__name__: partial(each, _Rows, target) for each in softmaxes},
        **{f"{each.__name__}_columns": partial(each, _Columns, target) for each in softmaxes},
        **{each.__name__: partial(each, target) for each in others},
    }


class _Rows:
    """Schedules the stages that one row of `dst` needs."""

    #: The indices after `c`.
    row: tuple[hl.Var, ...] = (n,)

    @staticmethod
    def tensors(*names: str) -> list[hl.ImageParam]:
        return tensors(2, *names)

    def __init__(self, target: Target, length: hl.Expr) -> None:
        self.dst = hl.Func("dst")
        self._lanes, self._length = target.lanes, length
        self._stages: list[hl.Func] = []

    def read(self, tensor: hl.ImageParam | hl.Func) -> Callable[[hl.Expr], hl.Expr]:
        """This row of a tensor, as a function of the position in it."""
        return lambda at: tensor[(at, *self.row)]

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
        return self._reduce(term, 0.0, add)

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


class _Columns(_Rows):
    """The same stages for a task's run of `x`, with vectors across it."""

    row = (x, n)

    @staticmethod
    def tensors(*names: str) -> list[hl.ImageParam]:
        return [_along_x(each) for each in tensors(3, *names)]

    def kept(self, value: hl.Expr) -> hl.Func:
        func = hl.Func("kept")
        func[c, x, n] = value
        return self._staged(func.reorder_storage(x, c, n).reorder(x, c))

    def once(self, value: hl.Expr) -> hl.Expr:
        func = hl.Func("once")
        func[x, n] = value
        return self._staged(func)[x, n]

    def sum(self, term: Callable[[hl.Expr], hl.Expr]) -> hl.Expr:
        """One running value would lose digits in float32."""
        return self.once(hl.f32(self._running(lambda at: hl.f64(term(at)), hl.f64(0), add)))

    def max(self, term: Callable[[hl.Expr], hl.Expr]) -> hl.Expr:
        return self._running(term, hl.f32(-math.inf), hl.max)

    def _running(
        self, term: Callable[[hl.Expr], hl.Expr], start: hl.Expr, join: Callable[..., hl.Expr]
    ) -> hl.Expr:
        total, at = hl.Func("total"), hl.RDom([(0, self._length)]).x
        total[x, n] = start
        total[x, n] = join(total[x, n], term(at))
        total.update().reorder(x, at).vectorize(x, self._lanes, hl.TailStrategy.GuardWithIf)
        return self._staged(total)[x, n]

    def _staged(self, func: hl.Func) -> hl.Func:
        self._stages.append(func.vectorize(x, self._lanes, hl.TailStrategy.GuardWithIf))
        return func

    def pipeline(
        self, value: hl.Expr, *inputs: hl.ImageParam | hl.Param, **more: hl.Expr
    ) -> Pipeline:
        self.dst[c, x, n] = value
        _along_x(self.dst.output_buffer()).dim(0).set_bounds(0, self._length)
        sizes = parallelize(self.dst, columns=x, samples=n)
        self.dst.reorder(x, c, n).vectorize(x, self._lanes, hl.TailStrategy.GuardWithIf)
        for func in self._stages:
            func.compute_at(self.dst, n)
        return Pipeline([*inputs, *sizes], {"dst": self.dst})


def _along_x(tensor: hl.OutputImageParam) -> hl.ImageParam:
    tensor.dim(0).set_stride(hl.Expr())
    tensor.dim(1).set_stride(1)
    return tensor


def _minus(a: hl.Expr, b: hl.Expr) -> hl.Expr:
    """Infinity minus itself is NaN."""
    return strictly(lambda a, b: a - b, a, b)


def _normalised(rows: _Rows, score: Callable[[hl.Expr], hl.Expr]) -> hl.Expr:
    powers = rows.read(rows.kept(exp(_minus(score(c), rows.max(score)))))
    return powers(c) * rows.once(1 / rows.sum(powers))


def softmax(kind: type[_Rows], target: Target) -> Pipeline:
    (src,) = kind.tensors("src")
    rows = kind(target, src.width())
    return rows.pipeline(_normalised(rows, rows.read(src)), src)


def log_softmax(kind: type[_Rows], target: Target) -> Pipeline:
    (src,) = kind.tensors("src")
    rows = kind(target, src.width())
    top = rows.max(score := rows.read(src))
    total = rows.sum(lambda at: exp(_minus(score(at), top)))
    logarithm = rows.once(strictly(lambda s: hl.select(hl.is_nan(s), s, hl.log(s)), total))
    return rows.pipeline(_minus(_minus(score(c), top), logarithm), src)


def _pulled_back(rows: _Rows, out: hl.ImageParam, diff: hl.ImageParam) -> hl.Expr:
    share, change = rows.read(out), rows.read(diff)
    return share(c) * _minus(change(c), rows.sum(lambda at: share(at) * change(at)))


def softmax_gradient(kind: type[_Rows], target: Target) -> Pipeline:
    out, diff = kind.tensors("out", "diff")
    rows = kind(target, out.width())
    return rows.pipeline(_pulled_back(rows, out, diff), out, diff)


def log_softmax_gradient(kind: type[_Rows], target: Target) -> Pipeline:
    out, diff = kind.tensors("out", "diff")
    rows = kind(target, out.width())
    change = rows.read(diff)
    return rows.pipeline(change(c) - exp(rows.read(out)(c)) * rows.sum(change), out, diff)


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
    return rows.pipeline(_normalised(rows, rows.read(scores)), src, *mask.inputs)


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
