"""The register blocks of the matrix product, shared by the pipelines and their planners."""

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
    def name(self) -> str:
        return f"{self.rows}x{self.vectors}"


# A block also needs a register per vector of the right operand, and one for the left. Two FMA
# units with a latency of four cycles need at least eight accumulators. Blocks whose rows are cut
# from vectors of channels have a power of two of them.
_SHAPES = {
    32: {
        "direct": [(6, 4), (7, 3), (8, 2), (8, 1)],
        "direct_gradient": [(8, 3), (8, 2), (8, 1)],
        "winograd": [(8, 2), (4, 4), (6, 4), (12, 2)],
        "winograd_fused": [(8, 2), (4, 4)],
        "winograd_gradient": [(8, 2)],
    },
    16: {
        "direct": [(6, 2), (4, 3)],
        "direct_gradient": [(4, 3), (4, 2)],
        "winograd": [(6, 2)],
        "winograd_fused": [(6, 2), (4, 2)],
        "winograd_gradient": [(4, 2)],
    },
}


def blocks(target: Target, use: str) -> list[Block]:
    """The blocks that a family of pipelines is compiled for."""
    return [Block(*shape, target.lanes) for shape in _SHAPES[target.registers][use]]
