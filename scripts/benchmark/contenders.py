"""Who takes part, and with which settings. Nothing here imports a peer."""

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from scripts.benchmark.cache import CACHE
from scripts.benchmark.workload import Cell, Mode

Team = Literal["bridge", "stock", "peer"]


@dataclass(frozen=True)
class Contender:
    """`setup` is `module:function` under `runtimes/`. No `networks` means all of them."""

    name: str
    mode: Mode
    label: str
    team: Team
    setup: str
    environment: Mapping[str, str] = field(default_factory=dict)
    requires: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()

    def enters(self, cell: Cell) -> bool:
        return self.mode == cell.mode and (not self.networks or cell.network in self.networks)

    def missing(self) -> list[str]:
        return [module for module in self.requires if not importlib.util.find_spec(module)]


REFERENCE = "jax"
"""The contender whose results all others must match."""

HEADLINE = "bridge"
"""The contender whose speed over the fastest peer is the comparison's result."""

_BRIDGE = {"JAX_PLATFORMS": "cpu"}
# Stock JAX takes long to compile these networks, and the cache does not change how it runs them.
_JAX = _BRIDGE | {
    "JAX_COMPILATION_CACHE_DIR": str(CACHE / "jax"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
}
_JAX_ONEDNN = _JAX | {
    "XLA_FLAGS": "--xla_cpu_experimental_onednn_custom_call=true"
    " --xla_cpu_experimental_ynn_fusion_type="
}
# PyTorch and Paddle allocate every activation anew, and so run faster when the allocator keeps
# freed memory. These settings make glibc's do so.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**36)}
_TORCH = _KEEP_MEMORY | {
    "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "inductor"),
    "TORCHINDUCTOR_FREEZING": "1",
}


def _jax(
    name: str, mode: Mode, label: str, team: Team, function: str, networks: tuple[str, ...] = ()
) -> Contender:
    environment = {"jax": _JAX, "jax-onednn": _JAX_ONEDNN}.get(name, _BRIDGE)
    return Contender(name, mode, label, team, f"jax_steps:{function}", environment, (), networks)


def _torch(name: str, mode: Mode, label: str, function: str) -> Contender:
    return Contender(name, mode, label, "peer", f"torch_steps:{function}", _TORCH, ("torch",))


CONTENDERS = (
    _jax("bridge", "inference", "jax-bridge: freeze", "bridge", "frozen_inference"),
    _jax(
        "bridge-ops",
        "inference",
        "jax-bridge: freeze, ops",
        "bridge",
        "frozen_ops_inference",
        networks=("resnet18", "resnet50"),
    ),
    _jax("bridge-jit", "inference", "jax-bridge: accelerate", "bridge", "accelerated_inference"),
    _jax("jax", "inference", "Stock JAX", "stock", "stock_inference"),
    _jax("jax-onednn", "inference", "JAX, oneDNN flags", "stock", "stock_inference"),
    Contender(
        "openvino",
        "inference",
        "OpenVINO",
        "peer",
        "onnx_steps:openvino_inference",
        requires=("onnx", "openvino"),
    ),
    Contender(
        "onnxruntime",
        "inference",
        "ONNX Runtime",
        "peer",
        "onnx_steps:onnxruntime_inference",
        environment={"ORT_DISABLE_TELEMETRY": "1"},
        requires=("onnx", "onnxruntime"),
    ),
    _torch("pytorch", "inference", "PyTorch", "frozen_inference"),
    _torch("pytorch-compiled", "inference", "PyTorch, compiled", "compiled_inference"),
    Contender(
        "paddle",
        "inference",
        "Paddle",
        "peer",
        "paddle_steps:onednn_inference",
        environment=_KEEP_MEMORY,
        requires=("paddle",),
    ),
    _jax("bridge", "training", "jax-bridge: grad(accelerate)", "bridge", "grad_of_accelerated"),
    _jax("bridge-step", "training", "jax-bridge: accelerate(grad)", "bridge", "accelerated_grad"),
    _jax("jax", "training", "Stock JAX", "stock", "stock_training"),
    _jax("jax-onednn", "training", "JAX, oneDNN flags", "stock", "stock_training"),
    _torch("pytorch", "training", "PyTorch", "eager_training"),
    _torch("pytorch-compiled", "training", "PyTorch, compiled", "compiled_training"),
)


def find(name: str, mode: Mode) -> Contender:
    return next(each for each in CONTENDERS if (each.name, each.mode) == (name, mode))
