"""The process that holds one contender, for one model after another."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from scripts.benchmark import machine, worker
from scripts.benchmark.cache import cached
from scripts.benchmark.runtimes import onnx_steps
from scripts.benchmark.workload import Step

from .networks import MODELS


class Runner(worker.Runner):
    def load(self, contender: str, model: str, results: str) -> float:
        """Builds the step, and saves its output with channels first."""
        self.step = _BUILDERS[contender](model)
        np.savez(results, allow_pickle=False, **self.step.read(self.step.run()))
        return 0


def on_jax(name: str, prepare: Callable[..., Callable[[Any], Any]]) -> Step:
    """`prepare(fn, weights)` gives the function of the input."""
    import jax

    from .jax_layers import JaxLayers

    model, weights = MODELS[name], list[Any]()
    x = jax.device_put(np.moveaxis(model.input(), 1, -1))
    jax.eval_shape(lambda x: model.forward(JaxLayers(weights), x), x)
    run = prepare(lambda weights, x: model.forward(JaxLayers(weights), x), jax.device_put(weights))
    return Step(
        lambda: run(x).block_until_ready(), lambda y: _read(np.moveaxis(np.asarray(y), -1, 1))
    )


def _stock(name: str) -> Step:
    import jax

    return on_jax(name, lambda fn, weights: functools.partial(jax.jit(fn), weights))


def _frozen(name: str) -> Step:
    import jax_bridge

    return on_jax(name, jax_bridge.freeze)


def _pytorch(name: str) -> Step:
    import torch

    from .torch_layers import TorchModel, tensor

    torch.set_num_threads(machine.cores())
    torch.set_grad_enabled(False)
    x = tensor(MODELS[name].input())
    frozen = torch.jit.freeze(torch.jit.trace(TorchModel(MODELS[name]), x, check_trace=False))
    return Step(lambda: frozen(x), _read)


def _from_onnx(load: Callable[[str, np.ndarray], Callable[[], Any]], name: str) -> Step:
    x = MODELS[name].input()

    def export(path: Path) -> None:
        import torch

        from .torch_layers import TorchModel

        model = TorchModel(MODELS[name])
        torch.onnx.export(model, (torch.from_numpy(x),), path, input_names=["images"], dynamo=False)

    return Step(load(str(cached(f"{name}-{_digest()}.onnx", export)), x), _read)


def _digest() -> str:
    """Changes with the models' definitions."""
    sources = (Path(__file__).with_stem(each) for each in ("layers", "networks", "torch_layers"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]


def _read(output: Any) -> dict[str, np.ndarray]:
    return {"output": np.asarray(output)}


_BUILDERS: dict[str, Callable[[str], Step]] = {
    "bridge": _frozen,
    "jax": _stock,
    "pytorch": _pytorch,
    "openvino": functools.partial(_from_onnx, onnx_steps.on_openvino),
    "onnxruntime": functools.partial(_from_onnx, onnx_steps.on_onnxruntime),
}

if __name__ == "__main__":
    worker.serve(Runner())
