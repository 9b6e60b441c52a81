"""The block shapes that dense convolutions are compiled for."""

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


#: A direct gradient to the weights copies its operands, or reads them where they lie.
GRADIENTS = COPYING, IN_PLACE = "gradient_copying", "gradient_in_place"

# By the number of vector registers. A block also needs a register per vector of the right operand
# and one for the left, and two FMA units with a latency of four cycles need eight accumulators.
# The wide blocks load least, and the narrow ones waste least on other numbers of channels.
# Gradients that copy cut their rows from vectors of channels, so they take a power of two.
_SHAPES = {
    32: {
        "direct": [(6, 4), (7, 3), (8, 2), (8, 1)],
        COPYING: [(4, 4), (8, 3), (8, 2)],
        IN_PLACE: [(6, 4), (8, 3), (12, 2), (9, 2), (16, 1)],
        "winograd": [(8, 2), (7, 2), (4, 4), (8, 1)],
        "winograd_gradient": [(8, 2), (16, 1)],
    },
    16: {
        "direct": [(6, 2), (4, 3)],
        COPYING: [(4, 3), (4, 2)],
        IN_PLACE: [(4, 3), (6, 2)],
        "winograd": [(6, 2), (4, 2)],
        "winograd_gradient": [(4, 3), (4, 2)],
    },
}


def blocks(target: Target, use: str) -> list[Block]:
    """The blocks that a family of pipelines is compiled for."""
    return [Block(*shape, target.lanes) for shape in _SHAPES[target.registers][use]]
