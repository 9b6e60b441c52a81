"""The `jax-bridge` command, and ops that a user adds in YAML."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_bridge

from .processes import outcome, start
from .support import assert_close, kernels_run, normal

SPECS = """\
- op : scaled_difference
  args : (Tensor x, Tensor y, float factor=2e-1)
  optional : y
  data_format_tensors : x, y
  reference : |
    first = x[:, :1] if y is None else y
    (x - first) * factor
  samples :
    - {x : [2, 3, 4, 5], y : [2, 3, 4, 5]}

- op : mix_channels
  args : (Tensor x, Tensor weights)
  data_format_tensors : x
  reference : jnp.einsum("nchw,oc->nohw", x, weights)
  kernel :
    cpu :
      - func : onednn.convolution_forward
        param : alg_kind="convolution_direct", src=x, dst=out,
                weights=weights.reshape((*weights.shape, 1, 1)),
                strides=(1, 1), dilates=(0, 0), padding_l=(0, 0), padding_r=(0, 0)
  samples :
    - {x : [2, 16, 4, 5], weights : [8, 16]}
"""


@pytest.fixture
def specs(tmp_path):
    (tmp_path / "mine.yaml").write_text(SPECS)
    return tmp_path / "mine.yaml"


def command(*words, cwd=None, status=0):
    out, errors = outcome(start("-m", "jax_bridge", *words, cwd=cwd), status)
    assert "Traceback" not in errors
    return out + errors


@pytest.mark.quick
def test_yaml_adds_any_op_that_jax_can_express(specs):
    op, x = jax_bridge.load(specs).scaled_difference, normal(2, 4, 5, 3)
    assert_close(op(x, data_format="NHWC"), (x - x[..., :1]) * 0.2)
    assert_close(jax.grad(lambda y: op(x, y, factor=3).sum())(x), np.full(x.shape, -3))


@pytest.mark.quick
def test_yaml_adds_an_op_backed_by_onednn(specs):
    op, x, w = jax_bridge.load(specs).mix_channels, normal(2, 16, 4, 5), normal(8, 16)
    assert "jax_bridge_cpu" in jax.jit(op).lower(x, w).as_text()
    with kernels_run() as ran:
        assert_close(op(x, w), np.einsum("nchw,oc->nohw", x, w))
    assert ran == ["onednn.convolution_forward"]
    assert_close(jax.grad(lambda w: jnp.sum(op(x, w)))(w), np.tile(x.sum((0, 2, 3)), (8, 1)))


def test_check_runs_samples_and_catches_a_kernel_that_differs(specs):
    assert "onednn.convolution_forward matches the reference" in command("check", specs)
    specs.write_text(SPECS.replace("x, weights)\n  kernel", "x, -weights)\n  kernel"))
    assert "differs from the reference" in command("check", specs, status=1)
    specs.write_text(SPECS.replace("optional", "optinal"))
    assert "mine.yaml:3: unknown key 'optinal'" in command("check", specs, status=1)


@pytest.mark.parametrize(
    ("eltwise", "verdict", "status"),
    [
        ("swish, alpha : 2", "`eltwise` matches the reference", 0),
        ("swish, alpha : 1", "`eltwise` differs from the reference", 1),
        ("swsh", "no pipeline applies swsh", 0),
    ],
)
def test_check_holds_a_fused_activation_to_its_reference(specs, eltwise, verdict, status):
    specs.write_text(
        "- op : steep\n  args : Tensor x\n  reference : x * jax.nn.sigmoid(2 * x)\n"
        f"  eltwise : {{algorithm : {eltwise}}}\n"
    )
    assert verdict in command("check", specs, status=status)


def test_generate_writes_a_module_that_imports_and_notices_when_it_is_stale(specs):
    words = "generate", "mine.yaml", "--output", "my_ops.py"
    command(*words, cwd=specs.parent)
    command(*words, "--check", cwd=specs.parent)
    assert '_call.to_layout("y", data_format' in specs.with_name("my_ops.py").read_text()
    specs.with_name("model.py").write_text(
        "from my_ops import mix_channels\n\n\ndef net(x, w):\n    return mix_channels(x, w)\n"
    )
    table = command("explain", "model:net", "--input=2x16x4x5", "--input=8x16", cwd=specs.parent)
    assert "onednn.convolution_forward" in table
    assert "model.py:5" in table
    specs.write_text(SPECS.replace("2e-1", "1"))
    assert "stale" in command(*words, "--check", cwd=specs.parent, status=1)
    assert "not written by" in command(*words[:3], "model.py", cwd=specs.parent, status=1)


def test_doctor_and_ops():
    assert command("doctor").count("live") == 2
    assert "halide.winograd.forward" in command("ops")


@pytest.mark.parametrize(
    ("words", "cause", "status"),
    [
        (["docter"], "did you mean 'doctor'", 2),
        (["check"], "missing a required argument", 2),
        (["check", "absent.yaml"], "No such file", 1),
    ],
)
def test_mistakes_are_named(words, cause, status):
    assert cause in command(*words, status=status)
