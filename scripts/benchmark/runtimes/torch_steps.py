"""PyTorch, channels last throughout."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from scripts.benchmark import machine
from scripts.benchmark.backends import channels_first
from scripts.benchmark.backends.torch_layers import TorchLayers
from scripts.benchmark.workload import Arrays, Step, Workload

Forward = Callable[[torch.Tensor], torch.Tensor]


class _Model(torch.nn.Module):
    def __init__(self, workload: Workload, training: bool) -> None:
        super().__init__()
        torch.set_num_threads(machine.cores())
        arrays = channels_first.weights_from_jax(workload.network, workload.weights)
        self.network = workload.network
        self.names = list(arrays)
        self.weights = torch.nn.ParameterList(_tensor(array) for array in arrays.values())
        self.named_weights = dict(zip(self.names, self.weights, strict=True))
        self.requires_grad_(training).train(training)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network.forward(TorchLayers(self.named_weights, self.training), images)


def frozen_inference(workload: Workload) -> Step:
    """TorchScript, with batch norm folded into the convolutions."""
    traced = torch.jit.trace(_Model(workload, training=False), _images(workload), check_trace=False)
    return _inference(torch.jit.freeze(traced), workload)


def compiled_inference(workload: Workload) -> Step:
    """Inductor, which folds and packs the weights when TORCHINDUCTOR_FREEZING is set."""
    model = _Model(workload, training=False)
    return _inference(torch.compile(model, fullgraph=True), workload)


def eager_training(workload: Workload) -> Step:
    model = _Model(workload, training=True)
    return _training(model, model, workload)


def compiled_training(workload: Workload) -> Step:
    model = _Model(workload, training=True)
    return _training(model, torch.compile(model, fullgraph=True), workload)


def _inference(forward: Forward, workload: Workload) -> Step:
    images = _images(workload)

    def run() -> torch.Tensor:
        with torch.no_grad():
            return forward(images)

    return Step(run, lambda output: channels_first.output_to_jax(output.numpy()))


def _training(model: _Model, forward: Forward, workload: Workload) -> Step:
    images, weights = _images(workload), list(model.weights)

    def read(gradients: Sequence[torch.Tensor]) -> Arrays:
        arrays = {name: each.numpy() for name, each in zip(model.names, gradients, strict=True)}
        return channels_first.weights_to_jax(workload.network, arrays)

    return Step(lambda: torch.autograd.grad(forward(images).square().mean(), weights), read)


def _images(workload: Workload) -> torch.Tensor:
    return _tensor(channels_first.images_from_jax(workload.images))


def _tensor(array: np.ndarray) -> torch.Tensor:
    layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
    return torch.from_numpy(array).clone(memory_format=layout)
