"""Facts about the machine that a result needs beside it."""

import os
import platform
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from scripts.benchmark import peak

_DISTRIBUTIONS = (
    "jax-bridge",
    "jax",
    "jaxlib",
    "numpy",
    "openvino",
    "onnxruntime",
    "torch",
    "paddlepaddle",
)
_FEATURES = ("avx2", "fma", "avx512f", "avx512_bf16", "amx_tile", "asimd", "sve")


@dataclass(frozen=True)
class Machine:
    cpu: str
    features: list[str]
    cores: int
    system: str
    fma_gflops: float | None
    gemm_gflops: float
    versions: dict[str, str]

    @property
    def peak_gflops(self) -> float:
        return max(self.fma_gflops or 0, self.gemm_gflops)


def cores() -> int:
    """The CPUs this process may use; `taskset` narrows them for every contender alike."""
    return len(os.sched_getaffinity(0))


def proc_fields(path: str) -> dict[str, str]:
    """The `key: value` lines of a file under /proc."""
    lines = (line.partition(":") for line in Path(path).read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def describe() -> Machine:
    cpu = proc_fields("/proc/cpuinfo")
    flags = cpu.get("flags", cpu.get("Features", "")).split()
    return Machine(
        cpu=cpu.get("model name", platform.machine()),
        features=[feature for feature in _FEATURES if feature in flags],
        cores=cores(),
        system=f"{platform.system()} {platform.machine()}",
        fma_gflops=peak.fma_gflops(cores()),
        gemm_gflops=peak.gemm_gflops(),
        versions={"python": platform.python_version(), **_versions()},
    )


def _versions() -> dict[str, str]:
    return {
        name: distribution.version
        for name in _DISTRIBUTIONS
        for distribution in metadata.distributions(name=name)
    }
