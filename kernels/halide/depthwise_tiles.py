"""The shapes that tiled depthwise pipelines are compiled for. Planner and build both read this."""

#: Columns computed at once. Eight sums cover the latency of two multiply-add units and fit 16
#: registers beside the weights; seven and four fit other image widths without a remainder.
TILES = (8, 7, 4)
#: The window's (width, stride) along the columns. Its other axes are not compiled in.
WINDOWS = ((3, 1), (5, 1), (7, 1), (3, 2), (5, 2), (7, 2))
#: The gradient of a strided window is a set of narrower windows.
CORRELATIONS = (*WINDOWS, (1, 1), (2, 1), (4, 1))
#: Rows of the window in one turn of a tile's loop. Tables are padded to a multiple of this.
ROWS_AT_ONCE = 3


def margin(size: int) -> int:
    """How many columns of padding a tile may reach into at either end."""
    return size // 2
