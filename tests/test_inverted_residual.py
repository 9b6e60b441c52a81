"""MobileNet's block as one op: its bands, and how `accelerate` finds it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_bridge.kernels.halide import bands
from jax_bridge.kernels.runtime import cache

from jax_bridge import accelerate, export, freeze, ops

from .kernels.convolution import plan_at_random
from .oracles import ORACLES
from .rewriting import NHWC, check, loss_of
from .support import assert_close, float64, kernels_run, normal

KERNEL = "halide.inverted_residual.forward"


def cut_into(monkeypatch, samples, rows):
    monkeypatch.setattr(bands, "_cuts", lambda *_: [bands._Cut(0, samples, rows)])


def last_steps():
    return cache.entries()[-1].steps


@pytest.mark.parametrize("seed", range(20))
def test_any_bands_on_any_machine(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    plan_at_random(monkeypatch, rng)
    batch, height, width = int(rng.integers(1, 6)), 18 + seed, int(rng.integers(14, 24))
    inputs, wide, outputs = rng.choice([16, 17, 24, 40, 64], 3).tolist()
    first, size = int(rng.choice([1, 1, 3])), int(rng.choice([3, 5]))
    tensors = {
        "input": normal(batch, inputs, height, width),
        "expand_filter": normal(wide, inputs, first, first) / 4,
        "depthwise_filter": normal(wide, 1, size, size) / 2,
        "filter": normal(outputs, wide, 1, 1),
        "expand_bias": normal(wide),  # which must not reach the depthwise padding
        "depthwise_scale": normal(wide, seed=1),
    }
    tensors["input"][0, 0, 7, 3] = np.nan
    attributes = {
        "expand_strides": rng.integers(1, 3, 2).tolist(),
        "expand_paddings": rng.integers(0, first, 4).tolist(),
        "strides": rng.integers(1, 3, 2).tolist(),
        "paddings": rng.integers(-1, 3, 4).tolist(),
        "dilations": rng.integers(1, 3, 2).tolist() if size == 3 else 1,
    }
    want = ORACLES["inverted_residual"](**float64(tensors), **attributes)
    tensors["residual"] = normal(*want.shape)
    cut = (1, int(rng.integers(1, 5))) if seed % 4 else (2, want.shape[2])
    cut_into(monkeypatch, *cut)
    last = {k: np.moveaxis(v, 1, -1) for k, v in tensors.items() if k in ("input", "residual")}
    got = ops.inverted_residual(
        **tensors | last, **attributes, data_format="NHWC", implementation="halide"
    )
    assert_close(np.moveaxis(got, -1, 1), want + tensors["residual"])
    assert " tasks of " in last_steps()[-1]


def block(x, w, first=jax.nn.relu6, second=jax.nn.relu6, between=lambda y: y):
    def conv(x, w, groups=1):
        return lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, NHWC, groups)

    wide = between(first(conv(x, w["expand"]) * w["scale"] + w["bias"]))
    return x + conv(second(conv(wide, w["depthwise"], 48)), w["project"]), wide


X = normal(3, 12, 12, 16)
W = {
    "expand": normal(1, 1, 16, 48) / 2,
    "scale": normal(48),
    "bias": normal(48, seed=1),
    "depthwise": normal(3, 3, 1, 48) / 2,
    "project": normal(1, 1, 48, 16),
}


@pytest.mark.parametrize("activation", [jax.nn.relu6, jax.nn.relu, lambda y: jnp.maximum(y, 0)])
def test_it_is_found_and_its_derivatives_are_those_of_its_parts(activation):
    ran = check(lambda x, w: block(x, w, activation, activation)[0], X, W)
    assert ran.count(KERNEL) == 1
    assert ran.count("halide.depthwise.backward_weights") == 2


@pytest.mark.parametrize(
    "model",
    [
        block,
        lambda x, w: block(x, w, second=jax.nn.relu)[0],
        lambda x, w: block(x, w, jax.nn.silu, jax.nn.silu)[0],
        lambda x, w: block(x, w, between=lambda y: y.swapaxes(1, 2))[0],
        lambda x, w: block(
            x, w, between=lambda y: y.reshape(3, 6, 24, 48).swapaxes(1, 2).reshape(y.shape)
        )[0],
    ],
)
def test_look_alikes_stay_apart(model):
    ran = check(model, X, W)
    assert KERNEL not in ran
    assert "halide.depthwise.forward" in ran


def test_a_later_rewrite_keeps_the_derivative_whole():
    inner = accelerate(lambda x, w: block(x, w)[0])
    assert KERNEL in check(lambda x, w: jnp.tanh(inner(x, w) / 50), X, W)
    assert KERNEL in check(lambda x, w: jax.nn.relu(inner(x, w)), X, W)


def test_channels_first_and_one_sample_at_a_time():
    def model(x, w):
        return block(jnp.moveaxis(x, 0, -1)[None], w)[0][0]

    assert KERNEL in check(jax.vmap(model, (0, None)), np.moveaxis(X, -1, 1), W)


def test_frozen_bands_share_weights_that_are_packed_once(monkeypatch):
    cut_into(monkeypatch, 1, 3)
    x = normal(2, 11, 13, 16)
    frozen = freeze(lambda w, x: block(x, w)[0], W)
    want = block(x, W)[0]
    with kernels_run() as ran:
        assert_close(frozen(x), want)
    assert ran == [KERNEL]
    assert last_steps()[-1].startswith("8 tasks of ")
    assert cache.entries()[-1].compiled.pointer.step_count == 1
    assert_close(export(frozen, x).call(x), want)
    assert_close(jax.grad(loss_of(frozen))(x), jax.grad(loss_of(lambda x: block(x, W)[0]))(x))


def test_filters_that_do_not_fit_are_named():
    with pytest.raises(ValueError, match=r"depthwise_filter must have O, I, H and W of 48, 1, any"):
        ops.inverted_residual(
            X, W["expand"], W["project"], W["project"], data_format="NHWC", filter_format="HWIO"
        )
