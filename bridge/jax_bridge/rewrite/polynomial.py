"""Polynomials over arbitrary atoms, equal when they agree to float32's precision."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import jax

from .scalars import UnknownError

#: A few roundings of a float32 constant: `x / 6` and `x * 0.16666667` are one polynomial.
TOLERANCE = 1e-6
_MOST_TERMS = 200

Monomial = frozenset[tuple[Any, int]]  # atoms with their powers, which may be negative


class Polynomial:
    """A sum of monomials, each with a float coefficient."""

    def __init__(self, terms: Iterable[tuple[Monomial, float]] = ()) -> None:
        sums: dict[Monomial, float] = {}
        sizes: dict[Monomial, float] = {}
        for monomial, coefficient in terms:
            sums[monomial] = sums.get(monomial, 0.0) + coefficient
            sizes[monomial] = max(sizes.get(monomial, 0.0), abs(coefficient))
        self.terms = {
            monomial: total
            for monomial, total in sums.items()
            if not math.isfinite(total) or abs(total) > TOLERANCE * sizes[monomial]
        }
        if len(self.terms) > _MOST_TERMS:
            raise UnknownError("too many terms")

    @classmethod
    def of(cls, atom: Hashable, power: int = 1) -> Polynomial:
        return cls([(frozenset({(atom, power)}), 1.0)])

    @classmethod
    def number(cls, value: Any) -> Polynomial:
        if jax.export.is_symbolic_dim(value):
            raise UnknownError("a symbolic size")
        return cls([(frozenset(), float(value))])

    @property
    def constant(self) -> float:
        """The term without atoms."""
        return self.terms.get(frozenset(), 0.0)

    @property
    def atoms(self) -> set[Any]:
        return {atom for monomial in self.terms for atom, _ in monomial}

    def __iter__(self) -> Iterator[tuple[Monomial, float]]:
        return iter(self.terms.items())

    def __add__(self, other: Polynomial | float) -> Polynomial:
        return Polynomial([*self, *_lift(other)])

    def __sub__(self, other: Polynomial | float) -> Polynomial:
        return self + other * -1

    def __mul__(self, other: Polynomial | float) -> Polynomial:
        return Polynomial((times(m, n), a * b) for m, a in self for n, b in _lift(other))

    def __pow__(self, power: int) -> Polynomial:
        if len(self.terms) == 1:
            ((monomial, coefficient),) = self
            raised = frozenset((atom, each * power) for atom, each in monomial if power)
            return Polynomial([(raised, coefficient**power)])
        if not 0 <= power <= 8:
            raise UnknownError("a power of a sum")
        return self * self ** (power - 1) if power else Polynomial.number(1)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Polynomial)
            and self.terms.keys() == other.terms.keys()
            and all(math.isclose(c, other.terms[m], rel_tol=TOLERANCE) for m, c in self)
        )

    def __hash__(self) -> int:
        return hash(frozenset(self.terms))

    def __repr__(self) -> str:
        return " + ".join(f"{c:g}*{set(m) or 1}" for m, c in self) or "0"


def times(first: Monomial, second: Monomial) -> Monomial:
    """The product of two monomials."""
    powers = Counter(dict(first))
    powers.update(dict(second))
    return frozenset((atom, power) for atom, power in powers.items() if power)


def arithmetic(name: str, params: Any, operands: list[Polynomial]) -> Polynomial | None:
    """A primitive that polynomials are closed under, or None for any other."""
    match name, operands:
        case "add" | "add_any", [a, b]:
            return a + b
        case "sub", [a, b]:
            return a - b
        case "mul", [a, b]:
            return a * b
        case "neg", [a]:
            return a * -1
        case "square", [a]:
            return a * a
        case "integer_pow", [a] if params["y"] >= 0:
            return a ** params["y"]
    return None


def _lift(value: Polynomial | float) -> Polynomial:
    return value if isinstance(value, Polynomial) else Polynomial.number(value)
