"""One form for all spellings of an elementwise function.

The form is a polynomial on each interval of x. Its atoms are the inputs and a few functions, to
which the others reduce:

    tanh(p) = 2 logistic(2p) - 1      1 / (1 + exp(p)) = logistic(-p)      erfc(p) = 1 - erf(p)
    logistic(-p) = 1 - logistic(p)    log(1 + exp(p)) = softplus(p)        erf(-p) = -erf(p)
    softplus(-p) = softplus(p) - p
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from . import scalars
from .polynomial import TOLERANCE, Polynomial, arithmetic
from .scalars import Program, Term, UnknownError

_X = Polynomial.of(("input", 0))
_COMPARISONS = {"gt": (1,), "ge": (0, 1), "lt": (-1,), "le": (-1, 0), "eq": (0,), "ne": (-1, 1)}


@dataclass(frozen=True)
class Form:
    """`pieces` has one more entry than `breaks`."""

    breaks: tuple[float, ...]
    pieces: tuple[Polynomial, ...]
    #: Every point at which the program takes another branch, even where the pieces join.
    branches: tuple[float, ...]

    def agrees(self, other: "Form") -> bool:
        return self.pieces == other.pieces and bool(
            np.allclose(self.breaks, other.breaks, TOLERANCE, 0)
        )

    @property
    def functions(self) -> set[str]:
        """The names of the outermost atoms."""
        return {atom[0] for piece in self.pieces for atom in piece.atoms} - {"input"}


class _Branch(Exception):  # noqa: N818
    """The program behaves differently on the two sides of a point."""


@functools.lru_cache(4096)
def of(program: Program) -> Form | None:
    """The form of a program, or None if it has none."""
    branches: list[float] = []
    while len(branches) < 16:
        edges = [-math.inf, *branches, math.inf]
        try:
            pieces = [
                program.fold(functools.partial(_step, edges[i : i + 2]))
                for i in range(len(edges) - 1)
            ]
        except _Branch as branch:
            branches = sorted([*branches, *branch.args])
        except (UnknownError, ArithmeticError):
            return None
        else:
            kept = [i for i in range(len(branches)) if pieces[i] != pieces[i + 1]]
            distinct = (pieces[0], *(pieces[i + 1] for i in kept))
            return Form(tuple(branches[i] for i in kept), distinct, tuple(branches))
    return None


def _step(interval: list[float], term: Term, operands: list[Polynomial]) -> Polynomial:
    name, params = term.name, dict(term.params)
    sign = functools.partial(_sign, interval)
    if name == "input":
        return Polynomial.of(("input", params[name]))
    if name == "literal":
        return Polynomial.number(params[name])
    if (result := arithmetic(name, params, operands)) is not None:
        return result
    if name == "convert_element_type":
        if jnp.issubdtype(params["new_dtype"], jnp.floating) or not operands[0].atoms:
            return operands[0]
        raise UnknownError("rounding")
    if not any(each.atoms for each in operands) and name != "select_n":
        return Polynomial.number(
            scalars.apply(name, params, [np.float64(p.constant) for p in operands])
        )
    match name, operands:
        case "max" | "min", [a, b]:
            return a if (sign(a - b) > 0) == (name == "max") else b
        case "clamp", [low, x, high]:
            x = x if sign(x - low) > 0 else low
            return x if sign(x - high) < 0 else high
        case "abs", [a]:
            return a * sign(a)
        case "sign", [a]:
            return Polynomial.number(sign(a))
        case "select_n", [which, *cases] if not which.atoms:
            return cases[int(which.constant)]
        case _, [a, b] if name in _COMPARISONS:
            return Polynomial.number(sign(a - b) in _COMPARISONS[name])
        case "div", [a, b]:
            return a * _reciprocal(b)
        case "integer_pow", [a]:
            return _reciprocal(a) ** -params["y"]
        case "pow", [a, b] if not b.atoms and b.constant in range(9):
            return a ** int(b.constant)
    return _smooth(name, *operands)


def _sign(interval: list[float], p: Polynomial) -> int:
    """The sign of a linear polynomial inside an interval."""
    if not p.atoms or math.isinf(p.constant):
        return int(np.sign(p.constant))
    slope = p.terms.get(next(iter(_X.terms)))
    if slope is None or p != _X * slope + p.constant:
        raise UnknownError("a comparison that is not linear")
    root = -p.constant / slope + 0.0
    low, high = interval
    if low < root < high and not any(
        math.isclose(root, end, rel_tol=TOLERANCE) for end in interval
    ):
        raise _Branch(root)
    above = root <= low or math.isclose(root, low, rel_tol=TOLERANCE)
    return int(np.sign(slope)) * (1 if above else -1)


def _exponent(p: Polynomial) -> Polynomial | None:
    """q, if p is `1 + exp(q)`."""
    atom: Any = next(iter(p.atoms), ("",))
    return atom[1] if atom[0] == "exp" and p == Polynomial.of(atom) + 1 else None


def _reciprocal(p: Polynomial) -> Polynomial:
    if (q := _exponent(p)) is not None:
        return _smooth("logistic", q * -1)
    return p**-1 if len(p.terms) == 1 else Polynomial.of(("reciprocal", p))


def _smooth(name: str, p: Polynomial, *others: Polynomial) -> Polynomial:
    # Any rule picks the sign of an argument, so long as it picks the same one for p and -p.
    negative = sum(coefficient for _, coefficient in p) < 0
    match name:
        case "tanh":
            return _smooth("logistic", p * 2) * 2 - 1
        case "erfc":
            return _smooth("erf", p) * -1 + 1
        case "expm1":
            return _smooth("exp", p) - 1
        case "log1p":
            return _smooth("log", p + 1)
        case "log" if (q := _exponent(p)) is not None:
            return _smooth("softplus", q)
        case "logistic" if negative:
            return _smooth(name, p * -1) * -1 + 1
        case "erf" if negative:
            return _smooth(name, p * -1) * -1
        case "softplus" if negative:
            return _smooth(name, p * -1) + p
    return Polynomial.of((name, p, *others))
