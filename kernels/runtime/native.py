"""Loads the executor and oneDNN, and describes the machine they run on."""

import functools
import importlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..targets import Target, host_targets

FOLDER = Path(__file__).resolve().parents[1] / "lib"
EXECUTOR = FOLDER / "libjax_bridge.so"


@dataclass(frozen=True)
class Native:
    """The loaded library. `lib` has the executor's functions and oneDNN's."""

    ffi: Any
    lib: Any


def is_built() -> bool:
    """Whether this installation has CPU kernels."""
    return EXECUTOR.exists()


@functools.cache
def load() -> Native:
    """The library. Raises OSError if it is built but cannot be loaded."""
    ffi = importlib.import_module("..lib.declarations", __package__).ffi
    lib = ffi.dlopen(str(EXECUTOR), ffi.RTLD_NOW | ffi.RTLD_LOCAL | ffi.RTLD_NODELETE)
    return Native(ffi, lib)


@functools.cache
def engine() -> Any:
    """The process's oneDNN engine."""
    native = load()
    made = native.ffi.new("dnnl_engine_t *")
    if native.lib.dnnl_engine_create(made, native.lib.dnnl_cpu, 0):
        raise OSError("oneDNN could not create a CPU engine")
    return made[0]


def has_isa(name: str) -> bool:
    """Whether oneDNN may use an instruction set. `ONEDNN_MAX_CPU_ISA` lowers the answer."""
    lib = load().lib
    bits = int(getattr(lib, f"dnnl_cpu_isa_{name}"))
    return bool(lib.dnnl_get_effective_cpu_isa() & bits == bits)


@functools.cache
def target() -> Target:
    """The widest Halide target that this CPU runs."""
    return next(each for each in host_targets() if has_isa(each.onednn_isa))


@functools.cache
def cache_bytes() -> int:
    """The size of one core's second-level cache."""
    size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
    return 1024 * (int(size.read_text().strip().removesuffix("K")) if size.exists() else 512)


def expected_threads() -> int:
    """How many threads XLA's pool is likely to have. A running call knows exactly."""
    return len(os.sched_getaffinity(0))
