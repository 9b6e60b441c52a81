"""16-bit floats through every op, output types, and float64."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_bridge.kernels.runtime import cache, call, xla
from jax_bridge.kernels.runtime.records import Window

from jax_bridge import freeze, ops, samples

from .oracles import ORACLES
from .support import assert_close, float64, kernels_run, normal
from .test_ops import SPECS, Case, cases, loss

NARROW = pytest.mark.parametrize("dtype", ["bfloat16", "float16"])


def has_float_kernels(spec):
    return spec.kernels and not spec.name.startswith("quantized")


def rounding(dtype):
    """The relative L2 error of one rounding, at most."""
    return float(jnp.finfo(dtype).eps) / 2


@NARROW
@pytest.mark.parametrize("name", [name for name, spec in SPECS.items() if has_float_kernels(spec)])
def test_kernels_round_once(name, dtype):
    families = {each.name.split(".")[0] for each in SPECS[name].kernels if each.platform == "cpu"}
    served = 0
    for arguments, family in itertools.product(samples.arguments(SPECS[name]), families):
        case = Case(name, *arguments)
        tensors = {name: x.astype(dtype) for name, x in case.floats.items()}
        try:
            with kernels_run() as ran:
                got = jax.tree.leaves(case(tensors, implementation=family))[0].block_until_ready()
        except NotImplementedError:
            continue
        assert got.dtype == jnp.dtype(dtype)
        assert_close(got, jax.tree.leaves(case.oracle(tensors))[0], rounding(dtype))
        served += len(ran)
    assert served


@cases(lambda spec: spec.backward, first_only=True)
def test_bfloat16_gradients(case):
    def gradients(tensors):
        return jax.grad(lambda t: loss(jax.tree.leaves(case(t))[0]))(tensors)

    narrow = {name: x.astype("bfloat16") for name, x in case.floats.items()}
    wide = {name: x.astype("float32") for name, x in narrow.items()}
    got, want = jax.jit(lambda *both: list(map(gradients, both)))(narrow, wide)
    assert {each.dtype.name for each in got.values()} == {"bfloat16"}
    assert_close(got, want, 8 * rounding("bfloat16"))


@cases(has_float_kernels, first_only=True)
def test_float64_is_never_narrowed(case):
    with jax.enable_x64(True), kernels_run() as ran:
        tensors = {name: x.astype(float) * (1 + 1e-9) for name, x in case.floats.items()}
        assert_close(case(tensors), case.oracle(tensors), 1e-12)
    assert not ran


@NARROW
@pytest.mark.parametrize("implementation", ["halide", "onednn", "xla"])
def test_post_ops_see_the_sum_before_it_is_rounded(dtype, implementation):
    """The sum, 131072 + 32, is past float16's range and between two bfloat16s."""
    x, filter = np.full((1, 33, 2, 2), 64, dtype), np.full((16, 33, 1, 1), 64, dtype)
    filter[:, 0] = 0.5
    bias = np.full(16, -131072, np.float32)
    got = ops.conv2d(x, filter, bias, fuse_activation="clip", implementation=implementation)
    np.testing.assert_array_equal(np.asarray(got, float), 32)


def test_bfloat16_ones():
    ones = jnp.ones((1, 1, 2, 2), jnp.bfloat16)
    assert ops.conv2d(ones, ones).item() == 4


@pytest.mark.parametrize("implementation", ["halide", "onednn", "xla"])
@pytest.mark.parametrize(
    ("src", "dst"), [("bfloat16", "float32"), ("float32", "bfloat16"), ("float16", "float32")]
)
def test_convolution_to_another_type(src, dst, implementation):
    tensors = {"input": normal(2, 16, 5, 5).astype(src), "filter": normal(16, 16, 2, 2).astype(src)}

    def run(tensors):
        return ops.conv2d(**tensors, out_dtype=jnp.dtype(dst), implementation=implementation)

    got, pullback = jax.vjp(run, tensors)
    assert got.dtype == jnp.dtype(dst)
    assert_close(got, ORACLES["conv2d"](**float64(tensors)), max(rounding(dst), 1e-5))
    (gradients,) = pullback(jnp.ones_like(got))
    want = ORACLES["conv2d_transpose"](np.ones(got.shape), tensors["filter"].astype(float))
    assert gradients["input"].dtype == jnp.dtype(src)
    assert_close(gradients["input"], want, max(rounding(src), 1e-5))


def test_frozen_weights_are_widened_once():
    x, filter = normal(1, 16, 6, 7).astype("float16"), normal(16, 16, 3, 3).astype("float16")
    frozen = freeze(lambda filter, x: ops.conv2d(x, filter, implementation="halide"), filter)
    before = set(cache.entries())
    assert_close(frozen(x), ORACLES["conv2d"](*float64([x, filter])), rounding("float16"))
    (entry,) = set(cache.entries()) - before
    assert [step.name for step in entry.compiled._steps].count("halide:convert.from_float16") == 1


@NARROW
def test_conversions_of_every_value_and_every_tie(dtype):
    def cast(x, to):
        """A maximum over windows of one value changes nothing but the type."""
        image = np.resize(x, (1, -(-x.size // 16), 16))
        src, dst = (
            call.Operand(name, image.shape, str(each)).channels_first()
            for name, each in (("src", x.dtype), ("dst", to))
        )
        values = {"src": src, "dst": dst, "pooling_type": "max", "exclusive": True}
        values["window"] = Window((1,), (1,), (1,), (0,), (0,))
        text = call.encode([("halide.pool.forward", values)], ["src", "dst"], {})
        (y,) = xla.custom_call(text, [image], [jax.ShapeDtypeStruct(image.shape, to)])
        return np.asarray(y).ravel()[: x.size]

    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        keep = ~(abs(wide) < 2 * np.finfo(np.float32).tiny)  # XLA flushes subnormal float32
        every, wide = every[keep], wide[keep]
        np.testing.assert_array_equal(cast(every, "float32"), wide)
        ties = ((wide[:-1].astype(float) + wide[1:]) / 2).astype(np.float32).view(np.uint32)
        near = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
        np.testing.assert_array_equal(
            *(y.astype(float) for y in (cast(near, dtype), near.astype(dtype)))
        )
