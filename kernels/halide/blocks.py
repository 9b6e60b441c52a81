"""The block and tile shapes that dense convolutions are compiled for."""

from typing import NamedTuple

from ..targets import Target


class Block(NamedTuple):
    """The accumulators of one inner loop: `rows` by `vectors` registers of `lanes` values."""

    rows: int
    vectors: int
    lanes: int

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    @property
    def unroll(self) -> int:
        """The steps in one turn of a direct pipeline's loop: enough FMAs to hide its prefetches."""
        return 2 if self.rows * self.vectors > 16 else 4

    @property
    def name(self) -> str:
        return f"{self.rows}x{self.vectors}"


class Scheme(NamedTuple):
    """Winograd's F(tile, window) along each of two axes."""

    tile: int
    window: int
    stride: int = 1

    @property
    def points(self) -> int:
        """How many inputs a tile reads along an axis, which is also how many products it takes."""
        return (self.tile - 1) * self.stride + self.window

    @property
    def name(self) -> str:
        return f"f{self.tile}{self.window}s{self.stride}"


#: The small tile is for images so small that reading transformed weights takes most of the time.
LARGE, SMALL = Scheme(4, 3), Scheme(2, 3)
SCHEMES = (LARGE, SMALL, Scheme(2, 5), Scheme(4, 3, 2))

# By the number of vector registers. A block also needs a register per vector of the right operand
# and one for the left, and two FMA units with a latency of four cycles need eight accumulators.
# The wide blocks load least, and the narrow ones waste least on other numbers of channels. The
# gradients cut their rows from vectors of channels, so they take a power of two.
_SHAPES = {
    32: {
        "direct": [(6, 4), (7, 3), (8, 2), (8, 1)],
        "direct_gradient": [(4, 4), (8, 3), (8, 2), (8, 1)],
        "winograd": [(8, 2), (7, 2), (4, 4)],
        "winograd_gradient": [(8, 2)],
    },
    16: {
        "direct": [(6, 2), (4, 3)],
        "direct_gradient": [(4, 3), (4, 2)],
        "winograd": [(6, 2), (4, 2)],
        "winograd_gradient": [(4, 3), (4, 2)],
    },
}

#: The steps in one turn of a Winograd pipeline's loop. It prefetches once in each turn.
UNROLL = 4


def blocks(target: Target, use: str) -> list[Block]:
    """The blocks that a family of pipelines is compiled for."""
    return [Block(*shape, target.lanes) for shape in _SHAPES[target.registers][use]]


class Variant(NamedTuple):
    """One pipeline of `pipelines.winograd`.

    Its weights are transformed in "memory" by an earlier step, or as it goes, into "cache" or
    straight into "registers". The later that is, the less it reads and the more often it is done.
    """

    scheme: Scheme
    block: Block
    place: str

    @property
    def name(self) -> str:
        return f"{self.place}_{self.scheme.name}_{self.block.name}"


def variants(target: Target) -> list[Variant]:
    """The common scheme comes with most blocks and places, and the others with one of each."""
    shapes = blocks(target, "winograd")
    found = [Variant(scheme, shapes[0], "memory") for scheme in SCHEMES]
    found += [Variant(LARGE, block, "memory") for block in shapes[1:]]
    found += [Variant(LARGE, block, "cache") for block in shapes if block.rows % 2 == 0]
    if target.registers == 32:  # there is room for a line of 6 points of 4 tiles
        found.append(Variant(LARGE, Block(4, 1, target.lanes), "registers"))
    return found
