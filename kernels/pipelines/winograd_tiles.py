"""What the Winograd pipelines share: tiles, their transforms, and their repair."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import halide as hl

from ..halide.winograd_schemes import Scheme
from . import gemm
from .gemm import lane
from .winograd_transforms import Line, transforms

i, j = hl.Var("i"), hl.Var("j")
_Element = Callable[[hl.Expr, hl.Expr], hl.Expr]


class Transform:
    """`out[lane, i, j, *outer]`: a transform along both axes of `element(i, j)`."""

    def __init__(
        self,
        name: str,
        along: Sequence[Callable[[Line], Line]],
        sizes: Sequence[int],
        element: _Element,
        outer: Sequence[hl.Var],
    ) -> None:
        self._half, self.out = hl.Func(f"{name}_half"), hl.Func(name)
        across = along[0]([element(hl.i32(q), j) for q in range(sizes[0])])
        self._half[(lane, i, j, *outer)] = hl.mux(i, list(across))
        down = along[1]([self._half[(lane, i, q, *outer)] for q in range(sizes[1])])
        self.out[(lane, i, j, *outer)] = hl.mux(j, list(down))
        self._counts, self._outer = (len(across), len(down)), outer

    def schedule(self, lanes: int) -> hl.Func:
        """One vector of one tile at a time, as straight-line code. Returns `out`."""
        self.out.bound(lane, 0, lanes).bound(i, 0, self._counts[0]).bound(j, 0, self._counts[1])
        self.out.reorder(lane, j, i).vectorize(lane).unroll(i).unroll(j)
        self._half.compute_at(self.out, self._outer[0])
        self._half.vectorize(lane).unroll(i).unroll(j)
        return self.out


def spread(scheme: Scheme, element: _Element, *outer: hl.Var) -> Transform:
    """The points of a tile's inputs."""
    along = [transforms(rule).spread for rule in scheme]
    return Transform("points", along, [rule.points for rule in scheme], element, outer)


def evaluated(scheme: Scheme, sizes: Sequence[int], element: _Element, *outer: hl.Var) -> Transform:
    """The points of weights, or of the gradients to a tile's results."""
    along = [transforms(rule).evaluate for rule in scheme]
    return Transform("evaluated", along, sizes, element, outer)


def interpolated(
    scheme: Scheme, sizes: Sequence[int], element: _Element, *outer: hl.Var
) -> Transform:
    """The `sizes` results that the sums at the points stand for."""
    rules = zip(scheme, sizes, strict=True)
    along = [partial(transforms(rule).interpolate, count=size) for rule, size in rules]
    return Transform("results", along, [rule.points for rule in scheme], element, outer)


class Pieces:
    """The pieces of a window. The sum runs over groups: a vector of channels of one piece."""

    def __init__(self, depth: hl.Expr, lanes: int) -> None:
        self.table, self._depth, self._lanes = gemm.tensor("pieces", 2, hl.Int(32)), depth, lanes
        self._each = gemm.ceil_divide(depth, lanes)
        self.groups = self._each * self.table.height()

    def split(self, group: hl.Expr) -> tuple[hl.Expr, hl.Expr]:
        """A group's piece, and its number within that. One past the last piece repeats it."""
        piece = hl.min(gemm.divide(group, self._each)[0], self.table.height() - 1)
        return hl.max(piece, 0), group - piece * self._each

    def channel(self, group: hl.Expr) -> hl.Expr:
        return gemm.first_channel(self.split(group)[1], self._lanes, self._depth)

    def tap(self, group: hl.Expr, x: hl.Expr, y: hl.Expr) -> Line:
        """A position in a group's piece, as one in the whole window."""
        piece = self.split(group)[0]
        return self.table[0, piece] + x, self.table[1, piece] + y, self.table[2, piece]

    def if_new(self, value: hl.Expr, group: hl.Expr, c: hl.Expr, x: hl.Expr, y: hl.Expr) -> hl.Expr:
        """0 for a weight that an earlier group has too. Last groups and last pieces overlap."""
        piece, number = self.split(group)
        is_new = self.channel(group) + c >= number * self._lanes
        tests = x >= self.table[3, piece], is_new & (y >= self.table[4, piece])
        return gemm.mask(value, *(hl.select(test, -1, 0) for test in tests))


class Tiling:
    """Where tiles lie in images `[channel, x, y, z, n]`. `halide.winograd_tiling` fills it in."""

    def __init__(self, scheme: Scheme, lanes: int) -> None:
        self._scheme, self.src = scheme, gemm.tensor("src", 5)
        self.pieces = Pieces(self.src.dim(0).extent(), lanes)
        self._tiles = gemm.tensor("tiles", 2, hl.Int(32))
        self._needs = gemm.tensor("needs", 2, hl.UInt(8))
        self.count, self._images = gemm.integers("count images")
        self._axes = [gemm.integers(f"{axis}_stride {axis}_dilation {axis}_low") for axis in "xyz"]
        self.inputs = [self.src, self.pieces.table, self._tiles, self._needs]
        self.inputs += [self.count, self._images, *itertools.chain(*self._axes)]

    def _fields(self, tile: hl.Expr) -> Line:
        period, slot = gemm.divide(tile, self._tiles.height())
        slot = gemm.within(slot, self._tiles.height())
        x, y, z, n, *lasts = (self._tiles[field, slot] for field in range(6))
        return x, y, z, n + period * self._images, *lasts

    def source(self, channel: hl.Expr, tile: hl.Expr, tap: Line) -> hl.Expr:
        """What a tile's first result meets at a tap, which may lie beyond the window."""
        *corner, n = self._fields(tile)[:4]
        axes = zip(corner, tap, self._axes, strict=True)
        pixel = [at * stride - low + q * dilation for at, q, (stride, dilation, low) in axes]
        pairs = list(zip([*pixel, n], _clamped(self.src, [*pixel, n]), strict=True))
        x, y, z, n = (hl.select(at == nearest, -1, 0) for at, nearest in pairs)
        return gemm.mask(self.src[(channel, *(nearest for _, nearest in pairs))], x, y & z & n)

    def result(self, image: hl.ImageParam, tile: hl.Expr, dx: hl.Expr, dy: hl.Expr) -> Line:
        """The pixel of one of a tile's results, or of its last if the tile ends sooner."""
        x, y, z, n, *lasts = self._fields(tile)
        axes = zip((x, y), (dx, dy), lasts, self._axes, strict=False)
        pixel = [at + hl.min(d, last) * dilation for at, d, last, (_, dilation, _) in axes]
        *sizes, batch = gemm.extents(image)[1:]
        return *map(gemm.within, [*pixel, z], sizes), hl.clamp(n, 0, batch - 1)

    def if_result(self, value: hl.Expr, tile: hl.Expr, dx: hl.Expr, dy: hl.Expr) -> hl.Expr:
        """0 where a tile has no result."""
        across, down = self._fields(tile)[4:]
        tests = dx <= across, (dy <= down) & (tile < self.count)
        return gemm.mask(value, *(hl.select(test, -1, 0) for test in tests))

    def needs_point(self, strip: hl.Expr) -> hl.Expr:
        """Whether any result of a strip of tiles depends on the point `i, j`."""
        across, down = (
            sum((hl.select(at == point, 1, 0) for point in rule.spare), hl.i32(0))
            for at, rule in zip((i, j), self._scheme, strict=True)
        )
        kind = gemm.within(across + 2 * down, hl.i32(4))
        return self._needs[kind, hl.clamp(strip, 0, self._needs.height() - 1)] != 0


def _clamped(image: hl.ImageParam, pixel: Line) -> Line:
    sizes = gemm.extents(image)[1:]
    return [hl.max(hl.min(at, size - 1), 0) for at, size in zip(pixel, sizes, strict=True)]


def redo_unless_finite(
    fast: hl.Func,
    sizes: Sequence[int],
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
        for y in range(sizes[1])
        for x in range(sizes[0])
    ]
    largest[(lane, *outer)] = hl.max(*bits)
    _, (each,) = gemm.loops(lanes)
    overflowed[outer] = 0
    overflowed[outer] = hl.max(overflowed[outer], largest[(each, *outer)])
    safe[at] = fast[at]
    nest, steps = gemm.loops(*counts)
    nest.where(overflowed[outer] == 0x7F800000)
    safe[at] = gemm.accumulate(safe[at], term(*steps), sum(steps))

    safe.bound(lane, 0, lanes).bound(i, 0, sizes[0]).bound(j, 0, sizes[1])
    safe.vectorize(lane).unroll(i).unroll(j)
    safe.update().reorder(lane, steps[0], i, j, *steps[1:]).vectorize(lane)
    overflowed.update().atomic().vectorize(each)
    for stage in (fast, overflowed, safe):
        stage.compute_at(level)
    return safe
