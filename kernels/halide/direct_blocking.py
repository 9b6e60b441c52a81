from typing import NamedTuple

from .blocks import Block, blocks
from .panels import ceil_divide, shares

FORCE = None


class Product(NamedTuple):
    cycles: float
    block: Block
    packs: bool
    strips: int
    bands: int
    panels: int


class Gradient(NamedTuple):
    cycles: float
    block: Block
    parts: int
    chunks: int
    chunk_size: int
    rows: int
    panels: int


def for_product(plan, pixels, weights):
    if FORCE:
        return FORCE
    k = weights.shape[0]
    b = min(
        blocks(plan.target, "direct"),
        key=lambda b: (
            ceil_divide(k, b.columns)
            * b.columns
            * ceil_divide(pixels, b.rows)
            * b.rows
            * (1 + 0.1 / b.vectors)
        ),
    )
    n = ceil_divide(k, b.columns)
    st = ceil_divide(pixels, b.rows)
    if pixels > k:
        return Product(0, b, True, next(shares(st, 8)), 1, n)
    return Product(0, b, True, next(shares(st, 40)), 1, 1)


def for_gradient(plan, pixels, runs, length, k):
    if FORCE:
        return FORCE
    b = min(
        blocks(plan.target, "direct_gradient"),
        key=lambda b: ceil_divide(k, b.columns) * b.columns * (1 + 0.1 / b.vectors),
    )
    parts = 2 if pixels > k * 4 else 1
    ch = ceil_divide(pixels, parts * 130)
    return Gradient(
        0,
        b,
        parts,
        ch,
        ceil_divide(pixels, parts * ch),
        next(shares(runs * ceil_divide(length, b.rows), 32)),
        next(shares(ceil_divide(k, b.columns), 8)),
    )
