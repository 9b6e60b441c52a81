"""Programs that outlive their process: exported ones, and those in JAX's compilation cache."""

import inspect
import json
import pickle
import re

import jax
import numpy as np
import pytest
from jax_bridge.kernels.runtime import call, xla

import jax_bridge
from jax_bridge import ops

from .data.make_stored_program import FOLDER, IMAGES, WEIGHTS, model, step
from .processes import python
from .support import assert_close, kernels_run, normal

#: What each process does first. With ONE_CORE set, XLA's pool gets one thread.
START = """
import os, pickle, sys
if "ONE_CORE" in os.environ:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import jax, jax_bridge
"""
#: Runs each exported program on its arguments, with nothing else of jax-bridge imported.
RUN_EXPORTED = """
jobs = pickle.load(open(sys.argv[1], "rb"))
results = jax.device_get([jax.export.deserialize(blob).call(*args) for blob, args in jobs])
assert "jax_bridge.ops" not in sys.modules
"""
COMPILE = """
from tests.data.make_stored_program import IMAGES, WEIGHTS, model, step
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.split("/")[-1]))
frozen = jax_bridge.freeze(model, WEIGHTS)
results = jax.device_get([jax.jit(step)(WEIGHTS, IMAGES), frozen(IMAGES)]), events
"""
END = """
from jax_bridge.kernels.runtime import cache
ran = {entry.kernel for entry in cache.entries() if entry.calls}
pickle.dump((results, ran), open(sys.argv[1], "wb"))
"""
OTHER_MACHINE = {"ONEDNN_MAX_CPU_ISA": "SSE41", "ONE_CORE": "1"}


def in_new_process(script, folder, given=None, **environment):
    """The script's `results`, and the kernels that it ran."""
    file = folder / "exchange.pickle"
    file.write_bytes(pickle.dumps(given))
    python("-c", START + script + END, file, **environment)
    return pickle.loads(file.read_bytes())


def test_channels_first_from_a_narrower_cpu(tmp_path):
    """A conversion or a planar kernel has no other kernel to fall back on."""
    script = """
from jax_bridge import ops
def layers(x):
    return ops.pool1d(x, kernel_size=2), ops.instance_norm(x).out
results = [jax_bridge.export(layers, x).serialize() for x in pickle.load(open(sys.argv[1], "rb"))]
"""
    inputs = [normal(30, 5, 40), normal(30, 16, 13)]
    for x, blob in zip(
        inputs, in_new_process(script, tmp_path, inputs, **OTHER_MACHINE)[0], strict=True
    ):
        want = ops.pool1d(x, kernel_size=2), ops.instance_norm(x).out
        assert_close(jax.export.deserialize(blob).call(x), want)


def infer(weights, x):
    y = ops.conv2d(x, weights["filter"], weights["bias"], paddings=1, fuse_activation="relu")
    y = ops.group_norm(y, weights["scale"], groups=4).out
    return ops.matmul(ops.pool2d(y, kernel_size=2).mean((2, 3)), weights["dense"])


@pytest.fixture(scope="module")
def expected():
    return jax.jit(step, static_argnums=2)(WEIGHTS, IMAGES, "xla")


@pytest.fixture(scope="module")
def jobs(expected):
    """Serialized programs, each with its arguments and its results."""
    any_batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 16, 12, 12"), "float32")
    frozen = jax_bridge.export(jax_bridge.freeze(infer, WEIGHTS), any_batch)
    training = jax_bridge.export(step, WEIGHTS, any_batch)
    assert all(call.TARGET in each.mlir_module() for each in (frozen, training))
    batches = [normal(size, 16, 12, 12) for size in (1, 5, 40)]
    return [
        (jax_bridge.export(step, WEIGHTS, IMAGES).serialize(), (WEIGHTS, IMAGES), expected),
        (training.serialize(), (WEIGHTS, IMAGES), expected),
        *((frozen.serialize(), (x,), jax.jit(infer)(WEIGHTS, x)) for x in batches),
    ]


@pytest.mark.parametrize("environment", [{}, OTHER_MACHINE], ids=["alike", "sse41-one-core"])
def test_exported_programs_run_in_a_new_process(environment, jobs, tmp_path):
    results, ran = in_new_process(RUN_EXPORTED, tmp_path, [job[:2] for job in jobs], **environment)
    assert_close(results, [job[2] for job in jobs], 1e-4)
    assert {"halide.norm.forward", "halide.norm.backward"} <= ran


def test_compilation_cache_hits_across_processes(expected, tmp_path):
    cached = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for seed, machine in enumerate([{}, {}, OTHER_MACHINE]):
        (results, events), ran = in_new_process(
            COMPILE, tmp_path, PYTHONHASHSEED=str(seed), **cached, **machine
        )
        assert_close(results, [expected, model(WEIGHTS, IMAGES, "xla")], 1e-4)
        assert "halide.norm.backward" in ran
        if not machine:
            assert ("cache_hits" in events, "cache_misses" in events) == (seed > 0, seed == 0)


@pytest.mark.quick
def test_one_export_serves_the_cpu_and_cuda():
    exported = jax_bridge.export(infer, WEIGHTS, IMAGES, platforms=("cpu", "cuda"))
    assert "stablehlo.convolution" in exported.mlir_module()
    with kernels_run() as ran:
        got = jax.block_until_ready(exported.call(WEIGHTS, IMAGES))
    assert ran
    assert_close(got, infer(WEIGHTS, IMAGES))


def stored_program(version):
    return jax.export.deserialize(bytearray((FOLDER / f"program_v{version}.bin").read_bytes()))


def calls_in(exported):
    texts = re.findall(r'\bcall = "(.*?)"', exported.mlir_module())
    return [json.loads(text.replace(r"\22", '"')) for text in texts]


every_version = pytest.mark.parametrize("version", range(1, call.VERSION + 1))


@pytest.mark.quick
@every_version
def test_a_stored_program_still_runs(version, expected):
    with kernels_run() as ran:
        got = jax.block_until_ready(stored_program(version).call(WEIGHTS, IMAGES))
    assert_close(got, expected, 1e-4)
    assert len(set(ran)) >= 10


@every_version
def test_kernels_that_other_cpus_would_choose_keep_their_names_and_arguments(version):
    kernels = [each for stored in calls_in(stored_program(version)) for each in stored["kernels"]]
    assert len(dict(kernels)) >= 20
    for name, arguments in kernels:
        inspect.signature(call.resolve(name)).bind(None, **arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": call.VERSION + 1}, "from a newer jax-bridge"),
        ({"kernels": [["halide.unheard.forward", {}]]}, "no kernel named 'halide.unheard.forward'"),
    ],
)
def test_a_call_from_a_newer_version_is_refused(change, message):
    x = normal(2, 16, 8, 8)
    exported = jax_bridge.export(lambda x: ops.pool2d(x, kernel_size=2, data_format="NHWC"), x)
    (stored,) = calls_in(exported)
    text, result = json.dumps(stored | change), jax.ShapeDtypeStruct((2, 4, 4, 16), "float32")
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        np.asarray(jax.jit(lambda x: xla.custom_call(text, [x], [result])[0])(x))
