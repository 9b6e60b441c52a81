"""`jax.image.resize` under `accelerate`."""

import jax
import jax.numpy as jnp
import pytest

from .support import normal
from .test_accelerate import check, summary


@pytest.mark.parametrize(
    ("old", "new"),
    [((2, 3, 4, 16), (2, 6, 12, 16)), ((2, 16, 3, 4), (2, 16, 9, 8)), ((8, 5, 5), (8, 10, 10))],
)
def test_whole_factors_run_on_the_kernel(old, new):
    ran = check(lambda x: jax.image.resize(x, new, "nearest"), normal(*old))
    assert {"halide.resize.forward", "halide.resize.backward"} <= set(ran)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: jax.image.resize(x, (2, 7, 9, 16), "nearest"),
        lambda x: x[:, jnp.arange(6) % 3][:, :, jnp.arange(8) % 4],
        lambda x: x[:, jnp.floor(1.0 - jnp.arange(6.0) / 2).astype(int)][:, :, jnp.arange(8) // 2],
    ],
)
def test_other_gathers_stay(fn):
    x = normal(2, 3, 4, 16)
    check(fn, x)
    assert not summary(fn, x)
