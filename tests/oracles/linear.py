from .activation import post_ops


def matmul(x, y, *, transpose_x=False, transpose_y=False, **fused):
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    y = y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y
    return post_ops(x @ y, axis=-1, **fused)


ORACLES = {"matmul": matmul}
