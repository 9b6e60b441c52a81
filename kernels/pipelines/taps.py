"""Loops over the tables of `kernels/halide/taps.py`. Images are indexed `[c, x, y, n]`."""

import halide as hl

from .tasks import parallelize

c, x, y, n, block = (hl.Var(name) for name in ("c", "x", "y", "n", "block"))


def table(name: str) -> hl.ImageParam:
    """Indexed `[slot, position written]`."""
    return hl.ImageParam(hl.Int(32), 2, name)


def within(index: hl.Expr, tensor: hl.ImageParam, dimension: int) -> hl.Expr:
    """`index`, moved into the bounds of a dimension."""
    return hl.clamp(index, 0, tensor.dim(dimension).extent() - 1)


class Taps:
    """A reduction over all that the position `[x, y]` reads."""

    def __init__(self, *, skip_padding: bool = True) -> None:
        self.inputs = columns, rows = table("columns"), table("rows")
        self.slots = hl.RDom([(0, columns.dim(0).extent()), (0, rows.dim(0).extent())])
        self.x, self.y = columns[self.slots.x, x], rows[self.slots.y, y]
        self.present = (self.x >= 0) & (self.y >= 0)
        if skip_padding:
            self.slots.where(self.present)

    def read(self, image: hl.ImageParam) -> hl.Expr:
        return image[c, within(self.x, image, 1), within(self.y, image, 2), n]

    def schedule(self, dst: hl.Func, total: hl.Func, width: int) -> list[hl.Param]:
        """Keeps `width` channels of `total` in registers while the taps go by."""
        sizes = tile_image(dst, width)
        total.compute_at(dst, block).bound_extent(c, width).vectorize(c)
        total.update().reorder(c, self.slots.x, self.slots.y).vectorize(c)
        return sizes


def tile_image(dst: hl.Func, width: int, *inner: hl.Var) -> list[hl.Param]:
    """Writes `dst` in memory order, a vector of `width` channels at a time."""
    dst.split(c, block, c, width, hl.TailStrategy.ShiftInwards).vectorize(c)
    dst.never_partition([block])
    return parallelize(dst, c, *inner, blocks=block, columns=x, rows=y, samples=n)
