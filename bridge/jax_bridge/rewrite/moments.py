"""The algebra of normalisation: values as polynomials in a tensor and its statistics.

The frame's axes are `n` (samples), `s` (positions), `g` (groups) and `k` (channels of a group).
With M and V the mean and variance of X, and R = (V + epsilon) ** -0.5, sums reduce by

    sum(X) = count M        sum(X X) = count (V + M M)

so every spelling of a normalisation, and of its gradient, becomes one polynomial.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .frame import Axes, Frame
from .graph import TRANSPARENT, Node, Value
from .polynomial import Monomial, Polynomial, arithmetic, times
from .scalars import UnknownError

SUMS = ("reduce_sum", "psum")
ELEMENTWISE = (
    "add", "add_any", "sub", "mul", "div", "neg", "square", "integer_pow", "pow", "sqrt", "rsqrt",
    "max", "eq", "select_n", "convert_element_type",
)  # fmt: skip
#: Every kind of node that a normalisation or its gradient is spelt with.
LINKS = (*ELEMENTWISE, *SUMS, *TRANSPARENT, "broadcast_in_dim")


class Atom(NamedTuple):
    """`kind` is x, change, mean, variance, inverse, inverse_rms, sum or leaf."""

    kind: str
    axes: Axes  # along which it varies
    detail: Any = None  # epsilon; a monomial and the axes it is summed over; a Value


@dataclass
class Moments:
    """Reads values in terms of `x`, whose statistics are taken over `reduced`."""

    frame: Frame
    x: Value
    reduced: Axes
    #: The gradient at the normalisation's result, and where the forward part ends.
    change: Value | None = None
    forward_end: int = 0
    known: dict[tuple[Value, Axes], Polynomial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.kept = self.frame.whole - self.reduced
        self.input = Polynomial.of(Atom("x", self.frame.whole))
        self.gradient = Polynomial.of(Atom("change", self.frame.whole))
        self.mean = Polynomial.of(Atom("mean", self.kept))
        self.variance = Polynomial.of(Atom("variance", self.kept))

    def inverse(self, epsilon: float, power: int = 1) -> Polynomial:
        return Polynomial.of(Atom("inverse", self.kept, epsilon), power)

    def read(self, value: Value, axes: Axes) -> Polynomial:
        """A value that is placed on `axes`. What has nothing to do with `x` is one leaf."""
        if (number := value.uniform()) is not None:
            return Polynomial.number(number)
        while value not in (self.x, self.change) and (inner := self.frame.step(value, axes)):
            value, axes = inner
        if value in (self.x, self.change) and axes == self.frame.whole:
            return self.input if value is self.x else self.gradient
        if (value, axes) not in self.known:
            found = None
            if value.node and self._is_near(value):
                try:
                    found = self._expand(value, value.node, axes)
                except (UnknownError, ArithmeticError):
                    found = None
            if found is None or _is_foreign(found):
                found = Polynomial.of(Atom("leaf", axes, value))
            self.known[value, axes] = found
        return self.known[value, axes]

    def total(self, p: Polynomial, over: Axes) -> Polynomial:
        """The sum of `p` along some axes."""
        result = Polynomial()
        for monomial, coefficient in p:
            inside = frozenset(each for each in monomial if each[0].axes & over)
            result += self._total(inside, over) * Polynomial([(monomial - inside, coefficient)])
        return result

    def _total(self, inside: Monomial, over: Axes) -> Polynomial:
        varying = frozenset().union(*(atom.axes for atom, _ in inside))
        copies, over = self.frame.size(over - varying), over & varying
        if not inside:
            return Polynomial.number(copies)
        sums = [each for each in inside if each[0].kind == "sum"]
        if len(sums) == 1 and sums[0][1] == 1 and not sums[0][0].detail[1] & varying:
            inner, inner_over = sums[0][0].detail
            merged = Polynomial([(times(inside - {sums[0]}, inner), copies)])
            return self.total(merged, over | inner_over)
        whole = Polynomial([(inside, 1.0)])
        if over == self.reduced and whole in (self.input, self.input**2):
            moment = self.mean if whole == self.input else self.variance + self.mean**2
            return moment * (copies * self.frame.size(over))
        return Polynomial.of(Atom("sum", varying - over, (inside, over))) * copies

    def _is_near(self, value: Value) -> bool:
        """Whether a value can be part of this normalisation, by its place in the program."""
        between = self.change is not None and self.forward_end < value.index < self.change.index
        return value.index > self.x.index and not between

    def _expand(self, value: Value, node: Node, axes: Axes) -> Polynomial | None:
        if node.name in SUMS:
            return self._sum(node, axes)
        if node.name not in ELEMENTWISE or (value.dtype != self.x.dtype and node.name != "eq"):
            return None
        places = [self.frame.operand(axes, value, each) for each in node.inputs]
        operands = [
            self.read(v, at) for v, at in zip(node.inputs, places, strict=True) if at is not None
        ]
        if len(operands) < len(places):
            return None
        if (result := arithmetic(node.name, node.params, operands)) is not None:
            return result
        match node.name, operands:
            case "div", [a, b]:
                return a * self._power(b, -1)
            case "integer_pow", [a]:
                return self._power(a, node.params["y"])
            case "pow", [a, b] if not b.atoms:
                return self._power(a, b.constant)
            case "sqrt" | "rsqrt", [a]:
                return self._power(a, 0.5 if node.name == "sqrt" else -0.5)
            case "max", [a, b] if {a, b} == {self.variance, Polynomial()}:
                return self.variance
            case "eq", [a, b] if self.change and b == self.variance and _tests_maximum(node):
                return Polynomial.number(a == b)
            case "select_n", [which, *cases] if not which.atoms:
                return cases[int(which.constant)]
            case "convert_element_type", [a] if not a.atoms or node.inputs[0].dtype == value.dtype:
                return a
        return None

    def _power(self, p: Polynomial, power: float) -> Polynomial:
        if p - p.constant == self.variance and p.constant >= 0 and float(2 * power).is_integer():
            return self.inverse(p.constant, int(-2 * power))
        if p - p.constant == self.variance + self.mean**2 and p.constant >= 0 and abs(power) == 0.5:
            return Polynomial.of(Atom("inverse_rms", self.kept, p.constant), int(-2 * power))
        if not float(power).is_integer():
            raise UnknownError("a root")
        return p ** int(power)

    def _sum(self, node: Node, axes: Axes) -> Polynomial | None:
        summed = node.params["axes"]
        if len(node.inputs) > 1 or any(isinstance(axis, str) for axis in summed):
            return None
        (operand,) = node.inputs
        kept = [axis not in summed for axis in range(operand.ndim)]
        for wider in self.frame.widened(axes, operand.shape, kept):
            inner = self.read(operand, wider)
            if not _is_foreign(inner):
                return self.total(inner, wider - axes)
        return None


def _is_foreign(p: Polynomial) -> bool:
    return {atom.kind for atom in p.atoms} == {"leaf"}


def _tests_maximum(node: Node) -> bool:
    """The derivative of `max(0, variance)` asks which operand won. At a tie its factor is zero."""
    maximum = node.inputs[1].made_by("max")
    asked = node.inputs[0]
    return bool(
        maximum
        and any(asked is each or asked.uniform() == each.uniform() == 0 for each in maximum.inputs)
    )
