"""The activations, each compiled once with its parameters as data."""

import math
from collections.abc import Callable

import halide as hl

from .floats import at_least, clip, exp, expm1, polynomial, strictly


class PiecewiseLinear:
    """`slope` below zero, then clipped to `low` and `high`: identity, relu, leaky relu, clip."""

    def __init__(self) -> None:
        self.inputs = [hl.Param(hl.Float(32), name) for name in ("slope", "low", "high")]

    def __call__(self, y: hl.Expr) -> hl.Expr:
        slope, low, high = self.inputs
        return clip(strictly(lambda y, s: hl.select(y < 0, y * s, y), y, slope), low, high)

    def pull_back(self, y: hl.Expr, gradient: hl.Expr) -> hl.Expr:
        """`gradient` times the slope at `y`, with JAX's choices at the corners and at NaN."""

        def rule(y: hl.Expr, g: hl.Expr, slope: hl.Expr, low: hl.Expr, high: hl.Expr) -> hl.Expr:
            above = (y > low) | (low == -math.inf)
            below = (y < high) | (high == math.inf)
            return hl.select(above & below, hl.select(at_least(y, 0), g, g * slope), 0.0)

        return strictly(rule, y, gradient, *self.inputs)


class Smooth:
    """One of `SMOOTH`, with oneDNN's two parameters."""

    def __init__(self, algorithm: str) -> None:
        self.algorithm = algorithm
        self.inputs = [hl.Param(hl.Float(32), name) for name in ("alpha", "beta")]

    def __call__(self, y: hl.Expr) -> hl.Expr:
        return SMOOTH[self.algorithm](y, *self.inputs)

    def pull_back(self, y: hl.Expr, gradient: hl.Expr) -> hl.Expr:
        """`gradient` times the slope at `y`."""
        return gradient * _SLOPES[self.algorithm](y, *self.inputs)


def activation(form: str) -> PiecewiseLinear | Smooth:
    """The activation for "linear" or a key of `SMOOTH`."""
    return PiecewiseLinear() if form == "linear" else Smooth(form)


def _logistic(x: hl.Expr) -> hl.Expr:
    return 1 / (1 + exp(-x))


def _tanh(x: hl.Expr) -> hl.Expr:
    grown = expm1(2 * clip(x, -10.0, 10.0))  # beyond 10, tanh rounds to 1
    return grown / (grown + 2)


def _mish(x: hl.Expr) -> hl.Expr:
    """tanh(log(1 + e)) is n / (n + 2) for n = e (e + 2), and rounds to 1 beyond x = 20."""
    e = exp(clip(x, -math.inf, 20.0))
    return x * strictly(lambda n: n / (n + 2), e * (e + 2))


def _normal_cdf(x: hl.Expr) -> hl.Expr:
    """By formula 7.1.26 of Abramowitz and Stegun, whose error is under 1e-7 here."""
    t = 1 / (1 + hl.abs(x) * hl.f32(0.3275911 / math.sqrt(2)))
    series = polynomial(t, (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429))
    tail = 0.5 * t * series * exp(-0.5 * x * x)
    return hl.select(x < 0, tail, 1 - tail)


def _gelu_tanh(x: hl.Expr) -> hl.Expr:
    """(1 + tanh(u)) / 2 is the logistic function of 2 u."""
    gain = math.sqrt(8 / math.pi)
    return x * _logistic(x * polynomial(x * x, (gain, gain * 0.044715)))


def _swish_slope(x: hl.Expr, alpha: hl.Expr, _: hl.Expr) -> hl.Expr:
    gate = _logistic(alpha * x)
    return gate + alpha * x * gate * (1 - gate)


#: Functions of (x, alpha, beta), named and parametrised as oneDNN's are.
SMOOTH: dict[str, Callable[[hl.Expr, hl.Expr, hl.Expr], hl.Expr]] = {
    "elu": lambda x, alpha, _: hl.select(strictly(lambda x: x > 0, x), x, alpha * expm1(x)),
    "exp": lambda x, *_: exp(x),
    "gelu_erf": lambda x, *_: x * _normal_cdf(x),
    "gelu_tanh": lambda x, *_: _gelu_tanh(x),
    "hardswish": lambda x, alpha, beta: x * clip(alpha * x + beta, 0.0, 1.0),
    "logistic": lambda x, *_: _logistic(x),
    "mish": lambda x, *_: _mish(x),
    "swish": lambda x, alpha, _: x * _logistic(alpha * x),
    "tanh": lambda x, *_: _tanh(x),
}
_SLOPES: dict[str, Callable[..., hl.Expr]] = {"swish": _swish_slope}
