"""Matrix products."""

import jax
import jax.numpy as jnp

_Shape = tuple[int, ...]


def product_shape(x: _Shape, y: _Shape, transpose_x: bool, transpose_y: bool) -> _Shape:
    """The batch shape of the product, if the two shapes fit."""
    if not x or not y:
        raise ValueError(f"x and y must have rank 1 or more, got shapes {x} and {y}")
    inner = x[-2] if transpose_x and len(x) > 1 else x[-1]
    axis = -1 if transpose_y or len(y) == 1 else -2
    if y[axis] != inner:
        raise ValueError(f"y must have size {inner} on axis {axis} to fit x {x}, got shape {y}")
    try:
        return jnp.broadcast_shapes(x[:-2], y[:-2])
    except ValueError:
        raise ValueError(
            f"y must have batch axes that broadcast with {x[:-2]}, got shape {y}"
        ) from None


def matmul(
    x: jax.Array, y: jax.Array, transpose_x: bool, transpose_y: bool, precision: str
) -> jax.Array:
    """`x @ y`. As in Paddle, transposing a vector changes nothing."""
    x = x.mT if transpose_x and x.ndim > 1 else x
    y = y.mT if transpose_y and y.ndim > 1 else y
    return jnp.matmul(x, y, precision=precision or None)
