"""What the Winograd pipelines share: tiles, their transforms, and their repair."""

from collections.abc import Callable, Sequence

import halide as hl

from . import gemm
from .gemm import lane
from .winograd_transforms import Line

i, j = hl.Var("i"), hl.Var("j")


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

    def __init__(self, results: hl.ImageParam, size: int) -> None:
        _, width, height, batch = gemm.extents(results)
        self._across, self._down = gemm.ceil_divide(width, size), gemm.ceil_divide(height, size)
        self._size, self.count = size, self._across * self._down * batch

    def pixel(self, tile: hl.Expr, dx: hl.Expr, dy: hl.Expr, stride: int = 1) -> Line:
        """`(x, y, n)` at an offset from a tile's corner, in an image `stride` times as large."""
        line, x = gemm.divide(tile, self._across)
        n, y = gemm.divide(line, self._down)
        return x * (self._size * stride) + dx, y * (self._size * stride) + dy, n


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
