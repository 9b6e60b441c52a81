"""`doctor`: the machine, the libraries, and a trial of each family of kernels."""

import importlib.metadata
import platform

import jax
import numpy as np

from .. import ops
from ..kernels.onednn import api
from ..kernels.runtime import native, xla

_FEATURES = (
    "sse41",
    "avx2",
    "avx2_vnni",
    "avx512_core",
    "avx512_core_vnni",
    "avx512_core_bf16",
    "avx512_core_amx",
)


def report() -> int:
    """Prints the report. Returns 1 if kernels that should run do not."""
    for package in ("jax-bridge", "jax", "jaxlib", "numpy"):
        found = next(iter(importlib.metadata.distributions(name=package)), None)
        _line(package, found.version if found else "from source")
    _line("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    _line("devices", ", ".join(map(str, jax.devices())))
    if missing := xla.register():
        _line("CPU kernels", f"none, so every op runs through XLA: {missing}")
        return int(native.is_built())
    _line("oneDNN", api.version())
    _line("CPU features", ", ".join(filter(native.has_isa, _FEATURES)))
    _line("Halide target", native.target().name)
    _line("threads", native.expected_threads())
    _line("L2 cache", f"{native.cache_bytes() // 1024} KiB a core")
    with jax.default_device(jax.devices("cpu")[0]):
        trials = {family: _trial(family) for family in ("onednn", "halide")}
    for family, verdict in trials.items():
        _line(f"{family} kernels", verdict)
    return int(set(trials.values()) != {"live"})


def _line(label: str, value: object) -> None:
    print(f"{label:16}{value}")


def _trial(implementation: str) -> str:
    image, filter = np.ones((1, 16, 8, 8), np.float32), np.ones((16, 16, 3, 3), np.float32)
    try:
        result = np.asarray(ops.conv2d(image, filter, implementation=implementation))
    except RuntimeError as error:
        return f"FAILED: {error}"
    return "live" if np.allclose(result, filter[0].sum(), 1e-4) else "FAILED: wrong result"
