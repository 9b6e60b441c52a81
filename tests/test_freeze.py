"""`freeze` does weight-only work once, and shares it."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_bridge.kernels.runtime import cache, compiled, native

from jax_bridge import explain, freeze, ops

from .support import assert_close, entry_instructions, kernels_run, normal


def weights(seed=0):
    vectors = {name: normal(32, seed=seed + i) for i, name in enumerate(("mean", "scale", "bias"))}
    return {
        "filter": normal(32, 32, 3, 3, seed=seed) / 16,
        "variance": 1 + normal(32) ** 2,
        **vectors,
    }


def with_ops(w, x, **options):
    y = ops.conv2d(x, w["filter"], paddings=1, **options)
    y = ops.batch_norm(y, w["mean"], w["variance"], w["scale"], w["bias"], is_test=True, **options)
    return ops.relu(y.out + x, **options)


def expected(w, x):
    return with_ops(w, x, implementation="xla")


X = normal(2, 32, 12, 12)


@pytest.mark.quick
def test_ops_are_folded_into_one_call_that_packs_nothing():
    frozen, before = freeze(with_ops, weights()), set(cache.entries())
    with kernels_run() as ran:
        assert_close(frozen(X), expected(weights(), X))
    assert len(ran) == 1
    (row,) = explain(frozen, X).rows
    assert row.fused == ("scale", "bias", "residual", "relu")
    assert "rsqrt" not in jax.jit(frozen).lower(X).as_text()
    assert any(entry.tokens for entry in set(cache.entries()) - before)


def test_input_shapes_share_one_packed_copy_which_goes_with_the_function():
    gc.collect()
    start = compiled.packed_bytes()
    frozen = freeze(with_ops, weights(seed=10))
    sizes = []
    for batch in 8, 9, 10:
        x = normal(batch, 32, 16, 16)
        assert_close(frozen(x), expected(weights(seed=10), x))
        sizes.append(compiled.packed_bytes() - start)
    assert sizes[0] >= weights()["filter"].nbytes
    assert sizes == sizes[:1] * 3
    del frozen
    gc.collect()
    assert compiled.packed_bytes() <= start


def test_each_set_of_weights_gives_its_own_result():
    first = weights()
    frozen = freeze(with_ops, first)
    first["filter"] *= 2
    assert_close(frozen(X), expected(weights(), X))
    assert_close(freeze(with_ops, first)(X), expected(first, X))


def test_the_callers_weights_may_be_donated_afterwards():
    given = jax.device_put(weights())
    frozen = freeze(with_ops, given)
    jax.tree.map(lambda each: each.delete(), given)
    assert_close(frozen(X), expected(weights(), X))


@pytest.mark.quick
def test_under_jit_vmap_and_grad():
    frozen, w = freeze(with_ops, weights()), weights()
    assert_close(jax.jit(lambda x: frozen(x) * 2)(X), 2 * expected(w, X))
    assert_close(jax.vmap(frozen)(X[:, None])[:, 0], expected(w, X))
    got, want = (
        jax.grad(lambda x, f=f: jnp.sum(f(x) ** 2))(X) for f in (frozen, lambda x: expected(w, x))
    )
    assert_close(got, want, 1e-4)
    assert_close(jax.jit(lambda w, x: freeze(with_ops, w)(x))(w, X), expected(w, X))


def test_loops_pack_their_constants_once_and_their_slices_each_time():
    def fn(w, x, conv=ops.conv2d):
        def step(carry, stacked):
            x, changing = carry
            for each in (w["filter"], stacked, changing):
                x = conv(x, each, paddings=1)
            return (x, -changing[::-1]), None

        return jax.lax.scan(step, (x, w["filter"]), w["stack"])[0][0]

    w = {"filter": weights()["filter"], "stack": normal(3, 32, 32, 3, 3) / 16}
    frozen = freeze(fn, w)
    assert_close(
        frozen(X), fn(w, X, lambda *a, **k: ops.conv2d(*a, **k, implementation="xla")), 1e-4
    )
    text = jax.jit(frozen).lower(X).as_text().replace("\\22", '"')
    assert (text.count('"constants":[null,"'), text.count('"constants":[null,null,')) == (1, 2)


def test_memory_bound_ops_run_on_a_few_samples_at_a_time(monkeypatch):
    def fn(w, x, **options):
        wide = ops.conv2d(x, w["expand"], data_format="NHWC", fuse_activation="relu6", **options)
        wide = ops.depthwise_conv2d(wide, w["depthwise"], paddings=1, data_format="NHWC", **options)
        return ops.conv2d(wide, w["project"], residual=x, data_format="NHWC", **options)

    monkeypatch.setattr(native, "expected_threads", lambda: 1)
    shapes = {"expand": (96, 8, 1, 1), "depthwise": (96, 1, 3, 3), "project": (8, 96, 1, 1)}
    w, x = {name: normal(*shape) for name, shape in shapes.items()}, normal(6, 48, 48, 8)
    frozen = freeze(fn, w)
    with kernels_run() as ran:
        assert_close(frozen(x), fn(w, x, implementation="xla"))
    assert ran.count("halide.depthwise.forward") == 2


def test_integer_arithmetic_after_an_int8_op_is_not_folded_into_it():
    def fn(w, x):
        return ops.group_norm(x, w, groups=2, out_dtype="int8").out + x

    x = (60 * normal(2, 32, 4, 4)).clip(-128, 127).astype(np.int8)
    np.testing.assert_array_equal(freeze(fn, 90 * normal(32))(x), fn(90 * normal(32), x))


def test_weights_of_any_kind_and_static_inputs():
    def fn(w, x, *, times):
        return x * w["step"] * times + jax.random.normal(w["key"], x.shape), w["name"], w["step"]

    w = {"key": jax.random.key(1), "step": jnp.int32(3), "name": "net"}
    frozen = freeze(fn, w)
    for times in 1, 2:
        (got, name, step), want = frozen(X, times=times), fn(w, X, times=times)
        assert_close(got, want[0])
        assert (name, step) == ("net", 3)


def test_a_chain_of_channels_first_ops_converts_at_its_two_ends_only():
    def chain(w, x):
        x = ops.batch_norm(ops.conv2d(x, w, paddings=1), fuse_with_relu=True).out
        x = ops.pool2d(ops.relu(ops.conv2d(x, w, paddings=1)), kernel_size=1, strides=1)
        return ops.conv2d_transpose(ops.group_norm(x, groups=4).out, w, paddings=1)

    instructions = entry_instructions(chain, weights()["filter"], normal(2, 32, 12, 10))
    work = [
        (kind, op)
        for kind, op in instructions
        if op in ("custom-call", "fusion", "copy", "transpose")
    ]
    assert [op for _, op in work].count("custom-call") == 8  # six ops, into channels last, and back
    outside = [kind for kind, op in work if op != "custom-call"]
    assert len(outside) <= 1  # the ReLU
    channels_first = [kind for kind, _ in work if kind.startswith("f32[2,32,12,10]{3,2,1,0}")]
    assert channels_first == [work[-1][0]]


def test_explain_gives_lines_reasons_shares_and_times():
    def fn(x, w, small):
        y = jax.nn.relu(jax.lax.conv(x, w, (1, 1), "SAME"))
        return y, jax.lax.conv(small, small, (1, 1), "VALID")

    report = explain(fn, X, weights()["filter"], np.ones((1, 1, 2, 2), np.int32), profile=True)
    fast, left = report.rows
    line = fn.__code__.co_firstlineno
    assert (fast.source, left.source) == (
        f"test_freeze.py:{line + 1}",
        f"test_freeze.py:{line + 2}",
    )
    assert (fast.flops, left.flops) == (2 * X.size * 32 * 9, 8)
    assert report.kernel_share == fast.flops / (fast.flops + 8)
    assert fast.seconds > 0
    assert left.seconds > 0
    for text in (fast.kernels[0], "relu", "input, out", "xla [1]", "[1] no kernel takes int32"):
        assert text in str(report)
