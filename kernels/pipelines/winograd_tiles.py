"""The tiles and transforms of Winograd's F(4x4, 3x3).

In one dimension, `y = interpolate(evaluate(g) * spread(x))` takes 6 products for 4 results. The
gradient to the weights is `interpolate(evaluate(dy) * spread(x))`, with the same transforms.
"""

from collections.abc import Callable, Sequence

import halide as hl

from . import gemm
from .gemm import lane

TILE, WINDOW, POINTS = 4, 3, 6
#: Polynomials are evaluated at 0, ±A, ±B and infinity. These are exact in binary, and round
#: several times less than the usual 1 and 2.
A, B = 0.625, 1.5

i, j = hl.Var("i"), hl.Var("j")
Line = Sequence[hl.Expr]


def spread(x: Line) -> Line:
    """6 inputs to 6 points."""

    def end(first: int) -> hl.Expr:
        return x[first] * (A * B) ** 2 + (x[first + 4] - x[first + 2] * (A * A + B * B))

    def pair(point: float, other: float) -> Line:
        even, odd = x[4] - x[2] * other**2, x[3] - x[1] * other**2
        return even + odd * point, even - odd * point

    return end(0), *pair(A, B), *pair(B, A), end(1)


def evaluate(g: Line) -> Line:
    """The 3 or 4 coefficients of a polynomial to its 6 points."""

    def pair(point: float) -> Line:
        even = g[0] + g[2] * point**2
        odd = g[1] + g[3] * point**2 if len(g) == TILE else g[1]
        return even + odd * point, even - odd * point

    return g[0], *pair(A), *pair(B), g[-1]


def interpolate(m: Line, count: int) -> Line:
    """6 products to 3 or 4 results. It holds the divisors that `evaluate` leaves out."""
    gap = 2 * (A * A - B * B)
    y = [
        (m[1] - m[2] if power % 2 else m[1] + m[2]) * hl.f32(A ** (power - 2) / gap)
        - (m[3] - m[4] if power % 2 else m[3] + m[4]) * hl.f32(B ** (power - 2) / gap)
        for power in range(count)
    ]
    return y[0] + m[0] * hl.f32((A * B) ** -2), *y[1:-1], y[-1] + m[5]


class Transform:
    """`out[lane, i, j, *outer]`: a transform along both axes of `element(i, j)`, `size` square."""

    def __init__(
        self,
        name: str,
        along: Callable[[Line], Line],
        size: int,
        element: Callable[[hl.Expr, hl.Expr], hl.Expr],
        outer: Sequence[hl.Var],
    ) -> None:
        self._half, self.out = hl.Func(f"{name}_half"), hl.Func(name)
        line = along([element(hl.i32(q), j) for q in range(size)])
        self._half[(lane, i, j, *outer)] = hl.mux(i, list(line))
        line = along([self._half[(lane, i, q, *outer)] for q in range(size)])
        self.out[(lane, i, j, *outer)] = hl.mux(j, list(line))
        self._count, self._outer = len(line), outer

    def schedule(self, lanes: int) -> hl.Func:
        """One vector of one tile at a time, as straight-line code. Returns `out`."""
        self.out.bound(lane, 0, lanes).bound(i, 0, self._count).bound(j, 0, self._count)
        self.out.reorder(lane, j, i).vectorize(lane).unroll(i).unroll(j)
        self._half.compute_at(self.out, self._outer[0])
        self._half.vectorize(lane).unroll(i).unroll(j)
        return self.out


class Tiling:
    """Numbers the tiles of a batch of results `[channel, x, y, n]`, row by row."""

    def __init__(self, results: hl.ImageParam) -> None:
        _, width, height, batch = gemm.extents(results)
        self._across, self._down = gemm.ceil_divide(width, TILE), gemm.ceil_divide(height, TILE)
        self.count = self._across * self._down * batch

    def pixel(self, tile: hl.Expr, dx: hl.Expr, dy: hl.Expr) -> Line:
        """`(x, y, n)` at an offset from the corner of a tile."""
        strip, x = gemm.divide(tile, self._across)
        n, y = gemm.divide(strip, self._down)
        return x * TILE + dx, y * TILE + dy, n


def clamped(image: hl.ImageParam, pixel: Line) -> Line:
    sizes = gemm.extents(image)[1:]
    return [hl.max(hl.min(at, size - 1), 0) for at, size in zip(pixel, sizes, strict=True)]


def masked(value: hl.Expr, image: hl.ImageParam, pixel: Line) -> hl.Expr:
    """`value` if the pixel is in the image, and otherwise 0."""
    pairs = zip(pixel, clamped(image, pixel), strict=True)
    x, y, n = (hl.select(at == nearest, -1, 0) for at, nearest in pairs)
    return gemm.mask(value, x, y & n)


def padded(image: hl.ImageParam, channel: hl.Expr, pixel: Line) -> hl.Expr:
    """An element of an image that has zeros all round it."""
    return masked(image[(channel, *clamped(image, pixel))], image, pixel)


def redo_unless_finite(
    fast: hl.Func,
    size: int,
    lanes: int,
    counts: Sequence[hl.Expr | int],
    term: Callable[..., hl.Expr],
    level: hl.LoopLevel,
) -> hl.Func:
    """`fast[lane, i, j, ...]`, with any tile that is not all finite summed directly instead.

    The transforms smear NaN and infinity over a tile, and can overflow on their own. The direct
    sum is of `term(*steps)`, over loops of `counts`. All is computed at `level`.
    """
    at = tuple(fast.args())
    outer = at[3:]
    largest, overflowed, safe = hl.Func("largest"), hl.Func("overflowed"), hl.Func("safe")
    bits = [
        hl.reinterpret(hl.Int(32), fast[(lane, x, y, *outer)]) & 0x7F800000
        for y in range(size)
        for x in range(size)
    ]
    largest[(lane, *outer)] = hl.max(*bits)
    _, (each,) = gemm.loops(lanes)
    overflowed[outer] = 0
    overflowed[outer] = hl.max(overflowed[outer], largest[(each, *outer)])
    safe[at] = fast[at]
    nest, steps = gemm.loops(*counts)
    nest.where(overflowed[outer] == 0x7F800000)
    safe[at] = gemm.accumulate(safe[at], term(*steps), sum(steps))

    safe.bound(lane, 0, lanes).bound(i, 0, size).bound(j, 0, size)
    safe.vectorize(lane).unroll(i).unroll(j)
    safe.update().reorder(lane, steps[0], i, j, *steps[1:]).vectorize(lane)
    overflowed.update().atomic().vectorize(each)
    for stage in (fast, overflowed, safe):
        stage.compute_at(level)
    return safe
