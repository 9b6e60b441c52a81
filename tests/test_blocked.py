"""Blocked layouts, and group norm over layouts, optional inputs and data types."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_bridge import Uninitialized, ops, to_layout

from .oracles import ORACLES
from .oracles.quantized import saturate
from .support import assert_close, float64, kernels_run, normal


def laid_out(x, layout):
    """A channels-first array in a layout, by oneDNN's definition."""
    if not layout.endswith("c"):
        return np.moveaxis(x, 1, -1) if layout.endswith("C") else x
    size = 16 if "16" in layout else 8
    y = np.zeros((len(x), -(-x.shape[1] // size), *x.shape[2:], size), x.dtype)
    for channel in range(x.shape[1]):
        y[:, channel // size, ..., channel % size] = x[:, channel]
    return y


def described(layout, channels):
    return {"data_format": layout, "channels": channels if layout.endswith("c") else None}


@pytest.mark.parametrize("channels", [7, 16, 17])
@pytest.mark.parametrize(
    ("spatial", "layouts"),
    [
        ((5,), ["NCW", "NWC", "nCw8c"]),
        ((3, 4), ["NCHW", "NHWC", "nChw8c", "nChw16c"]),
        ((2, 3, 2), ["NCDHW", "nCdhw16c"]),
    ],
)
def test_reorder_between_any_two(channels, spatial, layouts):
    x = normal(2, channels, *spatial)
    for src, dst in itertools.product(layouts, repeat=2):
        given, want = laid_out(x, src), laid_out(x, dst)
        got = ops.reorder(given, **described(src, channels), out_format=dst)
        np.testing.assert_array_equal(got, want, strict=True)
        assert to_layout(Uninitialized(given.shape), src, dst, channels).shape == want.shape


def test_bad_blocked_calls_say_what_to_do():
    x = np.zeros((2, 1, 4, 4, 8), np.float32)
    with pytest.raises(ValueError, match=r"group_norm: channels must be from 1 to 8 .* got None"):
        ops.group_norm(x, groups=1, data_format="nChw8c")
    with pytest.raises(ValueError, match="the last of size 16"):
        ops.reorder(x, data_format="nChw16c", channels=7)
    with pytest.raises(ValueError, match="channels is for a blocked data_format"):
        ops.batch_norm(x, channels=7)
    with pytest.raises(ValueError, match=r"pool2d: .* use ops\.reorder first"):
        ops.pool2d(x, kernel_size=2, data_format="nChw8c")


def test_batch_norm_ignores_the_padding_that_it_reads_and_writes_zeros():
    x, residual, scale = normal(3, 17, 4, 4), normal(3, 17, 4, 4, seed=1), normal(17)
    blocked = laid_out(x, "nChw16c")
    blocked[:, 1, ..., 1:] = np.nan
    with kernels_run() as ran:
        got = ops.batch_norm(
            blocked, scale=scale, bias=scale, residual=laid_out(residual, "nChw16c"),
            fuse_with_relu=True, **described("nChw16c", 17),
        ).out.block_until_ready()  # fmt: skip
    assert ran
    want = ORACLES["batch_norm"](x, scale=scale, bias=scale, residual=residual, fuse_with_relu=True)
    assert_close(got, laid_out(want[0], "nChw16c"))


PROBLEMS = [
    ((2, 17, 5, 4, 4), 17, "nCdhw16c"), ((2, 7, 3, 4, 4), 7, "NCDHW"),
    ((2, 17, 4, 4), 17, "nChw16c"), ((2, 7, 4, 4), 7, "nChw8c"), ((2, 10, 4, 4), 5, "NCHW"),
    ((2, 10, 4, 4), 2, "NHWC"), ((2, 7, 4), 7, "nCw8c"), ((2, 10, 4), 1, "NWC"),
]  # fmt: skip
TRAINED = [("float32", "float32"), ("bfloat16", "bfloat16"), ("float32", "bfloat16")]
INFERRED = [
    ("float16", "float16"), ("float16", "float32"), ("int8", "int8"), ("float32", "int8"),
    ("int8", "float32"),
]  # fmt: skip
TOLERANCES = {"float32": 1e-5, "bfloat16": 4e-3, "float16": 5e-4, "int8": 2e-3}


def group_norm_gradients(x, change, groups, scale=None, bias=None, mean=None, variance=None):
    """The gradients to x, scale and bias, from the textbook formula."""
    rows, given = (len(x), groups, -1), mean is not None
    normalised, _, variance = ORACLES["group_norm"](x, mean, variance, groups=groups)
    g = (change if scale is None else (change.T * scale[:, None]).T).reshape(rows)
    if not given:
        unit = normalised.reshape(rows)
        g = g - g.mean(-1, keepdims=True) - unit * (g * unit).mean(-1, keepdims=True)
    others = (0, *range(2, x.ndim))
    return (
        (g / np.sqrt(variance[..., None] + 1e-5)).reshape(x.shape),
        None if scale is None else (change * normalised).sum(others),
        None if bias is None else change.sum(others),
    )


@pytest.mark.parametrize(("src", "dst"), TRAINED + INFERRED)
@pytest.mark.parametrize(("shape", "groups", "layout"), PROBLEMS)
def test_group_norm(shape, groups, layout, src, dst):
    x, change = (20 * normal(*shape)).astype(src), normal(*shape, seed=1).astype(dst)
    statistics = {"mean": normal(2, groups), "variance": 400 + normal(2, groups, seed=1)}
    parts = [{"scale": 9 + normal(shape[1])}, {"bias": normal(shape[1], seed=1)}, statistics]
    subsets = [
        {name: value for part in chosen for name, value in part.items()}
        for size in range(4)
        for chosen in itertools.combinations(parts, size)
    ]
    options = {"groups": groups, "out_dtype": dst, "implementation": "halide"}
    options |= described(layout, shape[1])
    is_trained = (src, dst) in TRAINED

    def run(x, change, given):
        out = ops.group_norm(x, **given, **options).out
        return out, ops.group_norm_grad(x, change, **given, **options)[:3] if is_trained else None

    every = functools.partial(run, laid_out(x, layout), laid_out(change, layout))
    with kernels_run() as ran:
        results = jax.block_until_ready(jax.jit(lambda s: list(map(every, s)))(subsets))
    assert ran.count("halide.norm.forward") >= 8
    assert ran.count("halide.norm.backward") == 8 * is_trained
    for given, (out, gradients) in zip(float64(subsets), results, strict=True):
        want = ORACLES["group_norm"](x.astype(float), **given, groups=groups)[0]
        assert out.dtype == jnp.dtype(dst)
        assert_close(out, laid_out(saturate(want, dst), layout), TOLERANCES[dst])
        if is_trained:
            first, *rest = group_norm_gradients(*float64([x, change]), groups, **given)
            assert gradients[0].dtype == jnp.dtype(src)
            assert_close(gradients[0], laid_out(first, layout), TOLERANCES[src])
            assert_close(gradients[1:], rest)
