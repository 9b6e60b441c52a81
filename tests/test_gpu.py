"""What can be known of the GPU path without a card: its lowering, and its kernels interpreted."""

import functools
import re
import shutil
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.custom_partitioning import custom_partitioning
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax_bridge.kernels.gpu.plan import Card

import jax_bridge
from jax_bridge import cudnn, gpu_dispatch, ops, primitive, samples
from jax_bridge.op import BUILTIN

from .oracles import ORACLES
from .processes import ROOT, python
from .support import assert_close, float64, kernels_run, normal
from .tracing import bound

FORWARD = [name for name, op in BUILTIN.items() if not op.spec.forward]


def for_cuda(fn, *args):
    return jax.jit(fn).trace(*args).lower(lowering_platforms=("cuda",))


def launches(fn, *args):
    return len(re.findall(r"custom_call @mosaic_gpu", for_cuda(fn, *args).as_text()))


def with_gradients(fn):
    """A function of a dictionary of tensors as its outputs and the gradients of its first."""

    def both(tensors):
        floats = {n: x for n, x in tensors.items() if jnp.issubdtype(x.dtype, jnp.floating)}

        def first(floats):
            outputs = fn(**tensors | floats)
            out = jax.tree.leaves(outputs)[0]
            return jnp.sum(out * normal(*out.shape, seed=7)), outputs

        return jax.grad(first, has_aux=True)(floats)[::-1]

    return both


@pytest.mark.parametrize("name", FORWARD)
def test_every_op_and_gradient_lowers_for_cuda(name):
    tensors, attributes = next(samples.arguments(BUILTIN[name].spec))
    fn = with_gradients(lambda **given: getattr(ops, name)(**given, **attributes))
    text = for_cuda(fn, tensors).as_text()
    assert "jax_bridge_cpu" not in text
    assert "mosaic_gpu" not in text
    for layouts in re.findall(r"dim_numbers = (\[.*?\])x\[.*?\]->(\[.*?\])", text):
        # The gradient to a filter takes the same tensors, with batch and features swapped.
        assert re.fullmatch(r"\[b(, \d)+, f\]|\[f(, \d)+, b\]", layouts[0])


def unit(x, filter, bias, residual, scale):
    return ops.conv2d(
        x, filter, bias, residual, scale, paddings=1, data_format="NHWC", fuse_activation="relu"
    )


def unit_arguments(dtype):
    x, filter, residual = normal(2, 5, 5, 4), normal(8, 4, 3, 3), normal(2, 5, 5, 8)
    return (
        x.astype(dtype),
        filter.astype(dtype),
        normal(8),
        residual.astype(dtype),
        normal(8, seed=1),
    )


@pytest.mark.quick
@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 1e-2)])
def test_convolution_has_the_form_that_xla_fuses(dtype, tolerance):
    arguments = unit_arguments(dtype)
    text = for_cuda(unit, *arguments).as_text()
    assert "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]" in text
    after = text[text.index("stablehlo.convolution") :]
    steps = re.findall(r"stablehlo\.(add|multiply|maximum|select)\b.*x(\w+)>$", after, re.MULTILINE)
    narrow = {jnp.float32: "f32", jnp.bfloat16: "bf16"}[dtype]
    assert steps == [("add", narrow), ("add", narrow), ("maximum", narrow)]
    with gpu_dispatch.interpret(True), kernels_run() as ran:
        got = jax.block_until_ready(unit(*arguments))
    assert not ran
    assert_close(got, unit(*unit_arguments(jnp.float32)), tolerance)


def test_a_prepared_convolution_needs_no_more_work_on_its_weights():
    arguments = jax.device_put(unit_arguments(jnp.bfloat16))
    call, operands = cudnn.prepare(bound(unit, *arguments)[0], arguments)
    assert operands[1].shape == (8, 3, 3, 4)
    assert not jax.make_jaxpr(lambda *xs: cudnn.prepare(call, xs)[1])(*operands).eqns


def test_freeze_folds_batch_norm_into_the_filter_once():
    def model(weights, x):
        y = jax.lax.conv(x, weights["filter"], (1, 1), "SAME")
        return jax.nn.relu(y * weights["scale"] + weights["bias"])

    weights = {"filter": normal(8, 4, 3, 3), "scale": normal(8, 1, 1), "bias": normal(8, 1, 1)}
    x = normal(2, 4, 5, 5)
    with gpu_dispatch.interpret(True):
        frozen = jax_bridge.freeze(model, weights)
        assert_close(frozen(x), model(weights, x))
        text = for_cuda(lambda x: frozen(x), x).as_text()
    assert "tensor<8x3x3x4xf32>" in text
    assert "multiply" not in text


def norm_case(name, shape, dtype="float32", extra=("scale", "bias"), offset=0, marks=(), **options):
    channels = shape[1]
    statistics = (channels,) if name == "batch_norm" else (shape[0], options["groups"])
    drawn = {
        "x": (offset + normal(*shape)).astype(jnp.dtype(dtype)),
        "residual": normal(*shape, seed=1).astype(jnp.dtype(dtype)),
        "scale": normal(channels, seed=2),
        "bias": normal(channels, seed=3),
        "mean": normal(*statistics, seed=4),
        "variance": 1 + normal(*statistics, seed=5) ** 2,
    }
    tolerance = {"float32": 1e-5 + 2e-7 * offset, "bfloat16": 2e-2, "float16": 3e-3}[dtype]
    tensors = {each: drawn[each] for each in ("x", *extra)}
    return pytest.param(name, tensors, options, tolerance, id=f"{name}{shape}{dtype}", marks=marks)


EVERYTHING = ("scale", "bias", "residual")
QUICK = pytest.mark.quick


@pytest.mark.parametrize(
    ("name", "tensors", "options", "tolerance"),
    [
        norm_case("group_norm", (2, 64, 8, 38), marks=QUICK, groups=8, fuse_activation="swish"),
        norm_case("group_norm", (3, 96, 8, 8), "bfloat16", groups=3, fuse_activation="swish"),
        norm_case("group_norm", (2, 8, 16), extra=("mean", "variance", "residual"), groups=2),
        norm_case("group_norm", (1, 4, 4, 4, 8), groups=4, fuse_activation="swish", fuse_alpha=2),
        norm_case("batch_norm", (5, 24, 16, 13), extra=EVERYTHING, fuse_with_relu=True),
        norm_case(
            "batch_norm", (4, 32, 8, 8), "bfloat16", EVERYTHING, 0, QUICK, fuse_with_relu=True
        ),
        norm_case("batch_norm", (16, 2048), "float16", extra=()),
        norm_case("batch_norm", (37, 16, 8, 8), offset=1000),
        norm_case("batch_norm", (2, 8, 8), extra=("mean", "variance", "scale"), is_test=True),
    ],
)
def test_norm_kernels(name, tensors, options, tolerance):
    def program(implementation):
        op = getattr(ops, name)
        return with_gradients(lambda **given: op(**given, **options, implementation=implementation))

    assert launches(program("gpu"), tensors) == 4 - ("mean" in tensors)
    with gpu_dispatch.interpret(True), kernels_run() as ran:
        compiled = jax.jit(program("gpu")).lower(tensors).compile()
        outputs, gradients = jax.block_until_ready(compiled(tensors))
    assert not ran
    assert {"normalise", "gradients"} <= set(re.findall(r"jax_bridge_(\w+)", compiled.as_text()))
    if "fuse_alpha" not in options:
        assert_close(outputs, ORACLES[name](**float64(tensors), **options), tolerance)
    with jax.enable_x64():
        assert_close((outputs, gradients), jax.jit(program("xla"))(float64(tensors)), tolerance)


@pytest.mark.quick
@pytest.mark.skipif(
    not hasattr(plgpu, "force_gpu_interpret_mode"), reason="this JAX has no public GPU interpreter"
)
def test_the_real_launch_in_mosaics_own_interpreter():
    x = normal(2, 3, 16, 8)
    call, _ = bound(lambda x: ops.group_norm(x, groups=2, data_format="NHWC"), x)
    run = functools.partial(primitive.on_gpu, replace(call, implementation="gpu"))
    with plgpu.force_gpu_interpret_mode():
        assert "callback" in jax.jit(run).lower(x).as_text()
        got = jax.jit(run)(x)
    assert_close(got, ops.group_norm(x, groups=2, data_format="NHWC"))


def test_norm_kernel_keeps_nan_where_xla_has_it():
    x = normal(2, 8, 16)
    x[1, 5, 3] = np.nan
    with gpu_dispatch.interpret(True):
        got, want = (
            ops.group_norm(x, groups=2, fuse_activation="relu", implementation=each)
            for each in ("gpu", "xla")
        )
    assert np.isnan(got.out).sum() == 4 * 16
    assert_close(got, want)


@pytest.mark.parametrize(
    ("shape", "options", "card", "reason"),
    [
        ((2, 8, 16), {}, Card((8, 6)), "needs compute capability 9.0, got 8.6"),
        ((2, 8, 15), {}, Card((9, 0)), "needs a multiple of 128 values"),
        ((2, 8, 16), {"fuse_activation": "gelu"}, Card(), "applies only relu and swish"),
    ],
)
def test_refusals_keep_their_reason(shape, options, card, reason, monkeypatch):
    monkeypatch.setattr(gpu_dispatch, "card", lambda: card)

    def norm(implementation):
        return lambda x: ops.group_norm(x, groups=2, **options, implementation=implementation)

    decision = gpu_dispatch.decide(*bound(norm("auto"), normal(*shape)))
    assert not decision.launches
    assert reason in decision.reasons[0]
    with pytest.raises(NotImplementedError, match=reason):
        for_cuda(norm("gpu"), normal(*shape))


def test_unmeasured_kernels_run_only_by_name():
    def norm(implementation):
        return lambda x: ops.group_norm(x, groups=2, implementation=implementation)

    x = normal(2, 8, 16)
    assert "not yet measured" in gpu_dispatch.decide(*bound(norm("auto"), x)).reasons[0]
    (chosen,) = gpu_dispatch.decide(*bound(norm("gpu"), x)).launches
    assert (chosen.kernel, chosen.steps) == ("gpu.norm.forward", ("moments", "normalise"))
    assert (launches(norm("auto"), x), launches(norm("gpu"), x)) == (0, 2)
    with pytest.raises(NotImplementedError, match="runs on the GPU only"):
        norm("gpu")(x)
    with pytest.raises(NotImplementedError, match="runs on the CPU only"):
        for_cuda(norm("halide"), x)


def test_a_gradient_that_the_kernel_declines_falls_to_xla():
    def norm(implementation):
        options = {"groups": 2, "fuse_activation": "swish", "implementation": implementation}
        return with_gradients(lambda **given: ops.group_norm(**given, **options))

    tensors = {"x": normal(2, 8, 16), "residual": normal(2, 8, 16, seed=1)}
    assert launches(norm("gpu"), tensors) == 2
    with gpu_dispatch.interpret(True):
        assert_close(jax.jit(norm("gpu"))(tensors), jax.jit(norm("xla"))(tensors))


attend = ops.scaled_dot_product_attention


def heads(dtype):
    names = ("query", "key", "value")
    return {name: normal(2, 6, 2, 8, seed=i).astype(dtype) for i, name in enumerate(names)}


def test_attention_passes_its_arguments_and_gradients_through():
    def program(implementation):
        options = {"scale": 0.2, "is_causal": True, "implementation": implementation}
        return jax.jit(with_gradients(lambda **given: attend(**given, **options)))

    with gpu_dispatch.interpret(True):
        got = program("gpu")(heads(jnp.bfloat16))
    assert_close(got, program("xla")(heads(jnp.float32)), 2e-2)


def test_attention_asks_cudnn_where_it_applies(monkeypatch):
    def reasons(dtype, **extra):
        decision = gpu_dispatch.decide(*bound(lambda given: attend(**given), heads(dtype) | extra))
        return " ".join(decision.reasons)

    assert "needs a card" in reasons(jnp.bfloat16)
    monkeypatch.setattr(gpu_dispatch, "card", lambda: Card((9, 0)))
    assert "no float32 version" in reasons(jnp.float32)
    assert "adds a mask" in reasons(jnp.bfloat16, mask=np.ones((2, 2, 6, 6), bool))
    assert "cuDNN refuses" in reasons(jnp.bfloat16)

    # Like JAX's call of cuDNN, the stand-in lowers only where it knows the devices or needs none.
    stand_in, original = custom_partitioning(lambda x: jnp.cbrt(x)), jax.nn.dot_product_attention
    stand_in.def_partition(None, sharding_rule="... -> ...")

    def attention(*inputs, implementation=None, **options):
        return stand_in(inputs[0]) if implementation == "cudnn" else original(*inputs, **options)

    monkeypatch.setattr(jax.nn, "dot_product_attention", attention)
    assert "cbrt" in for_cuda(lambda given: attend(**given), heads(jnp.float16)).as_text()


def test_a_bare_source_tree_checks_and_times_itself(tmp_path):
    rows = ["conv2d 0 float32", "group_norm 0 bfloat16 gpu", "batch norm.* bfloat16 training"]
    leave_out = shutil.ignore_patterns("lib", "__pycache__")
    for folder in ("bridge", "kernels", "op_specs", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=leave_out)
    report = python("-m", "scripts.gpu", "--dry_run", f"--only=^({'|'.join(rows)})", cwd=tmp_path)
    assert str(tmp_path) in report
    assert "No GPU was used" in report
    assert all(re.search(f"^{row}.* ok", report, re.MULTILINE) for row in rows)
