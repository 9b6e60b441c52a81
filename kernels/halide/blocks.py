"""The block and tile shapes that dense convolutions are compiled for. Planners choose among them."""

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

    @property
    def points(self) -> int:
        """How many inputs a tile reads along an axis, which is also how many products it takes."""
        return self.tile + self.window - 1

    @property
    def name(self) -> str:
        return f"f{self.tile}{self.window}"


#: The small tile is for images so small that reading transformed weights takes most of the time.
SCHEMES = LARGE, SMALL, WIDE = Scheme(4, 3), Scheme(2, 3), Scheme(2, 5)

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
    """The large tile comes with every block, and the rarer ones with the first.

    The small tile and odd blocks never win where weights are transformed into cache.
    """
    shapes = blocks(target, "winograd")
    found = [
        Variant(scheme, block, place)
        for scheme in SCHEMES
        for block in (shapes if scheme == LARGE else shapes[:1])
        for place in ("memory", "cache")
        if place == "memory" or (scheme != SMALL and block.rows % 2 == 0)
    ]
    if target.registers == 32:  # there is room for a line of 6 points of 4 tiles
        found.append(Variant(LARGE, Block(4, 1, target.lanes), "registers"))
    return found
