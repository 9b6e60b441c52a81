"""The instruction sets that Halide pipelines are compiled for."""

import platform
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """What a schedule needs to know about a CPU."""

    name: str
    halide: str
    lanes: int  # float32 values in a vector register
    registers: int
    onednn_isa: str  # the oneDNN instruction set that implies this target


_X86 = "x86-64-linux-sse41"
_AVX2 = f"{_X86}-avx-avx2-fma-f16c"

#: Per architecture, the widest first.
TARGETS = {
    "x86_64": (
        Target("avx512", f"{_AVX2}-avx512-avx512_skylake", 16, 32, "avx512_core"),
        Target("avx2", _AVX2, 8, 16, "avx2"),
        Target("baseline", _X86, 4, 16, "default"),
    ),
    "aarch64": (Target("neon", "arm-64-linux", 4, 32, "default"),),
}


def host_targets() -> tuple[Target, ...]:
    """The targets that a build on this machine's architecture holds."""
    return TARGETS[platform.machine()]
