"""Kernels touch only their own memory, whatever XLA shares or reuses."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_bridge.kernels.runtime.compiled import share_scratch
from jax_bridge.kernels.runtime.plan import Argument, Step
from jax_bridge.kernels.runtime.tensor import Tensor

from jax_bridge import ops
from jax_bridge.op import BUILTIN

from .oracles import ORACLES
from .processes import python, start
from .support import assert_close, float64, kernels_run, normal


@pytest.mark.parametrize("isa", ["DEFAULT", "AVX2", "SSE41"])
def test_kernels_between_guard_pages(isa):
    ran = set(python("-m", "tests.guard_pages", ONEDNN_MAX_CPU_ISA=isa).split())
    named = {kernel.name for op in BUILTIN.values() for kernel in op.spec.kernels}
    assert ran >= {name for name in named if name.startswith("halide.")} | {"onednn.conv.forward"}


@pytest.mark.parametrize("isa", ["DEFAULT", "AVX512_CORE", "AVX2"])
def test_onednn_convolutions_of_every_type(isa):
    assert int(python("-m", "tests.onednn_trials", "0", "300", ONEDNN_MAX_CPU_ISA=isa)) > 100


@pytest.mark.parametrize(
    "access",
    ["string_at(guarded(data, True).ctypes.data + 100, 1)",
     "memset(guarded(data, False, writable=False).ctypes.data, 0, 1)"],
    ids=["read past the end", "write to an input"],
)  # fmt: skip
def test_the_guards_trap(access):
    setup = "from ctypes import *; from tests.guard_pages import *; data = np.zeros(100, 'B')"
    process = start("-c", f"{setup}; {access}")
    process.communicate(timeout=300)
    assert process.returncode == -11


def test_scratch_is_shared_only_between_buffers_that_never_meet():
    random = np.random.default_rng(0)
    tensors = [Tensor.dense([int(size)], "uint8") for size in random.integers(1, 2000, 60)]
    used = [[tensors[(at + i) % 60] for i in random.integers(6, size=3)] for at in range(60)]
    steps = [Step("", tuple(Argument(each, True) for each in some), dict) for some in used]
    offsets, total = share_scratch(steps, held=())
    for at in range(len(used)):
        before, after = (
            {t.buffer for s in part for t in s} for part in (used[: at + 1], used[at:])
        )
        owners = np.zeros(total + 1, int)
        for buffer in before & after:
            owners[offsets[buffer] : offsets[buffer] + buffer.nbytes] += 1
        assert owners.max() == 1 and owners[-1] == 0
    assert total < sum(buffer.nbytes for buffer in offsets) / 2


@pytest.mark.parametrize("kernel", ["halide.winograd", "halide.direct", "onednn"])
def test_a_donated_array_that_is_also_the_residual(kernel):
    x, w = normal(2, 17, 9, 9), normal(17, 17, 3, 3) / 12
    want = float64(x)
    for _ in range(2):
        want = ORACLES["conv2d"](want, float64(w), residual=want, paddings=1)

    def layer(x):
        return ops.conv2d(x, w, None, x, paddings=1, data_format="NHWC", implementation=kernel)

    step, given = jax.jit(layer, donate_argnums=0), jnp.array(np.moveaxis(x, 1, -1))
    assert_close(jnp.moveaxis(step(step(given)), -1, 1), want)
    assert given.is_deleted()


def test_one_array_in_every_slot_is_left_unchanged():
    values = normal(16, 16, 3, 3)
    x, wide = jnp.array(values), float64(values)

    def everywhere(a, b):
        return ops.conv2d(a, b, None, a, paddings=1), ops.batch_norm(a, residual=b).out

    with kernels_run() as ran:
        got = jax.block_until_ready(jax.jit(everywhere)(x, x))
    assert len(ran) == 2
    assert_close(got[0], ORACLES["conv2d"](wide, wide, residual=wide, paddings=1))
    assert_close(got[1], ORACLES["batch_norm"](wide, residual=wide)[0])
    np.testing.assert_array_equal(x, values)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.conv2d(x, jnp.ones((32, 32, 3, 3)), data_format="NHWC"),
        lambda x: ops.pool2d(x, kernel_size=2, pooling_type="avg", data_format="NHWC"),
        lambda x: ops.batch_norm(x, data_format="NHWC").out,
        lambda x: ops.layer_norm(x).out,
        lambda x: ops.matmul(x, jnp.ones((32, 32))),
    ],
    ids=["conv2d", "pool2d", "batch_norm", "layer_norm", "matmul"],
)
def test_a_tensor_of_two_to_the_31_elements_goes_to_xla(function):
    x = jax.ShapeDtypeStruct((4, 4100, 4100, 32), np.float32)
    program = jax.jit(jax.value_and_grad(lambda x: function(x).sum()))
    assert "jax_bridge_cpu" not in program.lower(x).as_text()
