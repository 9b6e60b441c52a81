"""Float arithmetic that keeps NaN and infinity, which Halide and LLVM otherwise assume away."""

import math
from collections.abc import Callable, Sequence

import halide as hl


def tensors(rank: int, *names: str) -> list[hl.ImageParam]:
    """Float32 inputs of one rank."""
    return [hl.ImageParam(hl.Float(32), rank, name) for name in names]


def strictly(function: Callable[..., hl.Expr], *values: hl.Expr | float) -> hl.Expr:
    """`function(*values)` by IEEE rules.

    `hl.strict_float` reaches into its operands and would undo their fused multiply-adds. It
    stops at a call, so the operands go in as the coordinates of an inlined Func.
    """
    bits = [hl.Var() for _ in values]
    strict = hl.Func("strict")
    strict[bits] = hl.strict_float(function(*(hl.reinterpret(hl.Float(32), b) for b in bits)))
    return strict[[hl.reinterpret(hl.Int(32), hl.f32(value)) for value in values]]


def clip(value: hl.Expr, low: hl.Expr | float, high: hl.Expr | float) -> hl.Expr:
    """Two instructions that keep NaN: on NaN x86 returns the second operand, and Arm the NaN."""
    return strictly(lambda y, low, high: hl.min(high, hl.max(low, y)), value, low, high)


def at_least(a: hl.Expr, b: hl.Expr | float) -> hl.Expr:
    """`a >= b`, for strict expressions. Halide's own is `not a < b`, which NaN passes."""
    return (a > b) | (a == b)


def polynomial(x: hl.Expr, coefficients: Sequence[float]) -> hl.Expr:
    """Horner's rule. The constant term comes first."""
    first, *rest = coefficients
    return polynomial(x, rest) * x + hl.f32(first) if rest else hl.f32(first)


#: exp on [0, ln 2], interpolated at Chebyshev points: the relative error is under 2e-7.
_EXP = 0.999999898, 1.00001054, 0.499823731, 0.167736342, 0.0387704923, 0.0118357633
#: ln 2 in two parts. The first has so few bits that its multiples are exact.
_LN2 = 0.693359375, math.log(2) - 0.693359375
#: Adding this rounds a float to an integer n, and leaves the exponent of 2**n in the low bits.
_ROUNDER = 1.5 * 2**23 + 127


def exp(x: hl.Expr) -> hl.Expr:
    """2**n * exp(x - n ln 2). At the ends of the range, 2**n has the bits of 0 and infinity."""
    x = clip(x, -88.0, 89.0)
    rounded = strictly(lambda u: u + _ROUNDER, x * hl.f32(1 / math.log(2)) - 0.5)

    def remainder(x: hl.Expr, rounded: hl.Expr) -> hl.Expr:
        n = rounded - _ROUNDER
        return x - n * hl.f32(_LN2[0]) - n * hl.f32(_LN2[1])

    power = hl.reinterpret(hl.Float(32), hl.reinterpret(hl.UInt(32), rounded) << 23)
    return polynomial(strictly(remainder, x, rounded), _EXP) * power


def expm1(x: hl.Expr) -> hl.Expr:
    """exp(x) - 1, from its series where the subtraction would cancel."""
    series = x * polynomial(x, [1 / math.factorial(k) for k in range(1, 8)])
    return hl.select(hl.abs(x) < 0.5, series, exp(x) - 1)
