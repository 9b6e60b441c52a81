"""Where a match must not cost a conversion."""

from jax import lax

from jax_bridge import accelerate

from .rewriting import check
from .support import kernels_run, normal


def test_transposed_weights_are_read_as_they_lie():
    def fn(x, w):
        return x @ w.T

    x, w = normal(100, 48), normal(64, 48)
    assert check(fn, x, w)
    with kernels_run(conversions=True) as ran:
        accelerate(fn)(x, w).block_until_ready()
    assert ran == ["halide.linear.forward"]


def test_a_window_along_the_channels_is_no_pool():
    def fn(x):
        return lax.reduce_window(x, 0.0, lax.add, (1, 1, 1, 5), (1,) * 4, "SAME")

    assert not check(fn, normal(2, 8, 8, 32))
