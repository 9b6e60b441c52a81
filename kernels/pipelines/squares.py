"""Transposes a square of vectors in registers."""

from collections.abc import Callable, Sequence

import halide as hl

_x, _y, _parity = map(hl.Var, ["square_x", "square_y", "parity"])


def transposed(
    side: int, outer: Sequence[hl.Var], read: Callable[[hl.Var, hl.Var], hl.Expr]
) -> list[hl.Func]:
    """Stages, of which the last is `square[x, y, *outer] = read(y, x)`.

    Interleaving the two halves of a square, log2(side) times over, transposes it.
    """
    square = hl.Func("square")
    square[(_x, _y, *outer)] = read(_x, _y)
    stages = [square]
    for _ in range(side.bit_length() - 1):
        last, square = square, hl.Func("square")
        at = (_x // 2 + _y % 2 * (side // 2), _y // 2)
        halves = [last[(at[0], at[1] + half, *outer)] for half in (0, side // 2)]
        square[(_x, _y, *outer)] = hl.select(_x % 2 == 0, *halves)
        stages.append(square)
    return stages


def in_registers(stages: Sequence[hl.Func], side: int, user: hl.Func, loop: hl.RVar) -> None:
    """Schedules the stages at a loop of `user` in which `outer` has one value."""
    for stage in stages:
        stage.compute_at(user, loop).bound(_x, 0, side).bound(_y, 0, side).unroll(_y)
    stages[0].vectorize(_x)
    for stage in stages[1:]:
        stage.split(_x, _x, _parity, 2).unroll(_parity).vectorize(_x)
