"""Winograd's transforms along one axis.

`y = interpolate(evaluate(g) * spread(x))` convolves a tile with one product per point. The
gradient to the weights is `interpolate(evaluate(dy) * spread(x))`, with the same transforms.
"""

import math
from collections.abc import Iterable, Sequence

import halide as hl
import numpy as np
from numpy.polynomial import polynomial

from ..halide.winograd_schemes import PLAIN, Rule

Line = Sequence[hl.Expr]

#: Polynomials are evaluated at 0, plus and minus each of these, and infinity. 5/8 and 3/2 are
#: exact in binary, and round several times less than the usual 1 and 2.
_PAIRS = {4: (1.0,), 6: (0.625, 1.5), 8: (0.5, 1.0, 2.0)}


def _dot(values: Line, weights: Iterable[float]) -> hl.Expr:
    """Terms with weight 1 come first, so that each of the others is one multiply-add."""
    terms = sorted(zip(values, weights, strict=False), key=lambda term: term[1] != 1)
    first, *rest = (value * hl.f32(float(weight)) for value, weight in terms if weight)
    return sum(rest, first)


class Plain:
    """For an axis that is not transformed."""

    def spread(self, x: Line) -> Line:
        return x

    evaluate = spread

    def interpolate(self, m: Line, count: int) -> Line:
        return m


class Dense:
    """Toom and Cook's transforms, for a stride of 1."""

    def __init__(self, points: int) -> None:
        self._pairs = _PAIRS[points]

    def _others(self, point: float) -> np.ndarray:
        """The polynomial in x squared whose roots are all the pairs but this one."""
        return polynomial.polyfromroots([each**2 for each in self._pairs if each != point])

    def spread(self, x: Line) -> Line:
        """The inputs of a tile to its points."""
        middle = []
        for point in self._pairs:
            even, odd = (_dot(x[first::2], self._others(point)) for first in (2, 1))
            middle += [even + odd * point, even - odd * point]
        return _dot(x[::2], self._others(0)), *middle, _dot(x[1::2], self._others(0))

    def evaluate(self, g: Line) -> Line:
        """The coefficients of a polynomial to its points."""
        middle = []
        for point in self._pairs:
            powers = [point**power for power in range(0, len(g), 2)]
            even, odd = _dot(g[::2], powers), _dot(g[1::2], powers)
            middle += [even + odd * point, even - odd * point]
        return g[0], *middle, g[-1]

    def interpolate(self, m: Line, count: int) -> Line:
        """Products to `count` results. It holds the divisors that `evaluate` leaves out."""
        divisors = [2 * p * p * polynomial.polyval(p * p, self._others(p)) for p in self._pairs]
        y = []
        for power in range(count):
            pairs = zip(m[1:-1:2], m[2:-1:2], strict=True)
            values = [plus - minus if power % 2 else plus + minus for plus, minus in pairs]
            weights = [p**power / d for p, d in zip(self._pairs, divisors, strict=True)]
            ends = [(power == 0) / self._others(0)[0], float(power == count - 1)]
            y.append(_dot([*values, m[0], m[-1]], [*weights, *ends]))
        return y


class Strided:
    """4 results of 3 taps at a stride of 2, in 9 products.

    The outer taps meet the 5 even inputs as F(4, 2), at `_POINTS` and infinity. The middle tap
    meets the 4 odd inputs as they are.
    """

    _POINTS = (0.0, 1.0, -1.0, 0.5)

    def spread(self, x: Line) -> Line:
        roots = [[q for q in self._POINTS if q != p] for p in (*self._POINTS, math.inf)]
        return *(_dot(x[::2], polynomial.polyfromroots(each)) for each in roots), *x[1::2]

    def evaluate(self, g: Line) -> Line:
        """Of the gradients to the 4 results, or of the 3 taps, with the middle one once."""
        outer, inner = (g[::2], [g[1]]) if len(g) == 3 else (g, g)
        return *(_dot(outer, [p**n for n in range(4)]) for p in self._POINTS), outer[-1], *inner

    def interpolate(self, m: Line, count: int) -> Line:
        """To the 4 results, or to the gradients to the 3 taps."""
        divisors = [math.prod(p - q for q in self._POINTS if q != p) for p in self._POINTS]

        def outer(power: int, last: int) -> hl.Expr:
            weights = [p**power / d for p, d in zip(self._POINTS, divisors, strict=True)]
            return _dot(m[:5], [*weights, float(power == last)])

        if count == 3:
            return outer(0, 1), _dot(m[5:], [1] * 4), outer(1, 1)
        return [outer(power, 3) + m[5 + power] for power in range(4)]


def transforms(rule: Rule) -> Plain | Dense | Strided:
    if rule == PLAIN:
        return Plain()
    return Dense(rule.points) if rule.stride == 1 else Strided()
