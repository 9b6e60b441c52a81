"""The tile shapes that Winograd's pipelines are compiled for."""

from typing import NamedTuple

from ..targets import Target
from .blocks import Block, blocks

#: The steps in one turn of a pipeline's loop. It prefetches once in each turn.
UNROLL = 4


class Rule(NamedTuple):
    """Winograd's F(tile, window) along one axis."""

    tile: int
    window: int
    stride: int = 1

    @property
    def points(self) -> int:
        """How many inputs a tile reads, which is also how many products it takes."""
        return (self.tile - 1) * self.stride + self.window

    @property
    def filters(self) -> int:
        """How many points have weights of their own. The points after those share the last."""
        return self.points - (self.tile - 1) * (self.stride - 1)

    @property
    def spare(self) -> tuple[int, ...]:
        """The points that only a tile's last result depends on. A shorter tile skips them."""
        if self.tile == 1:
            return ()
        return (self.points - 1,) if self.stride == 1 else (self.tile, self.points - 1)

    @property
    def name(self) -> str:
        return f"f{self.tile}{self.window}s{self.stride}"


#: No transform: each tap along the axis is a piece of its own, at any stride.
PLAIN = Rule(1, 1)


class Scheme(NamedTuple):
    """The rules for the last two axes of an image."""

    across: Rule
    down: Rule = PLAIN

    @property
    def points(self) -> int:
        return self.across.points * self.down.points

    @property
    def filters(self) -> int:
        return self.across.filters * self.down.filters

    @property
    def taps(self) -> int:
        return self.across.window * self.down.window

    @property
    def name(self) -> str:
        return "".join(rule.name for rule in self if rule != PLAIN)


#: The small tile is for images so small that reading transformed weights takes most of the time.
LARGE, SMALL, STRIDED = (Scheme(rule, rule) for rule in (Rule(4, 3), Rule(2, 3), Rule(4, 3, 2)))
#: Eight points along one axis round about as much as six along each of two.
LINES = Scheme(Rule(6, 3)), Scheme(Rule(5, 4)), Scheme(Rule(4, 5))
SCHEMES = (LARGE, SMALL, STRIDED, *LINES)
GRADIENT_SCHEMES = (LARGE, STRIDED, *LINES)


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
    wide = [block for block in shapes if block.rows % 2 == 0 and block.vectors > 1]
    found += [Variant(LARGE, block, "cache") for block in wide]
    if target.registers == 32:
        found.append(Variant(STRIDED, shapes[1], "memory"))
        # There is room for a line of 6 points of 4 tiles.
        found.append(Variant(LARGE, Block(4, 1, target.lanes), "registers"))
    return found
