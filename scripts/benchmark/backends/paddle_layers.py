"""Networks in Paddle, and their export for its inference engine."""

from dataclasses import dataclass
from pathlib import Path

import paddle
from paddle import Tensor, static
from paddle.nn import functional

from jax_bridge.demo.layers import (
    EPSILON,
    Activation,
    BatchNorm,
    Conv,
    GroupNorm,
    StepwiseLayers,
    Weights,
    affine,
    statistics,
)
from scripts.benchmark.backends import channels_first
from scripts.benchmark.workload import Workload


@dataclass
class PaddleLayers(StepwiseLayers[Tensor]):
    weights: Weights

    def conv(self, x: Tensor, conv: Conv) -> Tensor:
        kernel, bias = affine(self.weights, conv.name)
        return functional.conv2d(x, kernel, bias, conv.stride, conv.padding, groups=conv.groups)

    def conv_transpose(self, x: Tensor, name: str, channels: int, stride: int) -> Tensor:
        return functional.conv2d_transpose(x, *affine(self.weights, name), stride=stride)

    def batch_norm(self, x: Tensor, norm: BatchNorm) -> Tensor:
        scale, bias = affine(self.weights, norm.name)
        mean, variance = statistics(self.weights, norm)
        return functional.batch_norm(x, mean, variance, scale, bias, epsilon=EPSILON)

    def group_norm(self, x: Tensor, norm: GroupNorm) -> Tensor:
        scale, bias = affine(self.weights, norm.name)
        return functional.group_norm(x, norm.groups, epsilon=EPSILON, weight=scale, bias=bias)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y

    def activate(self, x: Tensor, activation: Activation) -> Tensor:
        return getattr(functional, activation)(x)

    def max_pool(self, x: Tensor, size: int, stride: int, padding: int) -> Tensor:
        return functional.max_pool2d(x, size, stride, padding)

    def global_average_pool(self, x: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(x, 1).flatten(1)

    def concat(self, x: Tensor, y: Tensor) -> Tensor:
        return paddle.concat([x, y], axis=1)

    def dense(self, x: Tensor, name: str, features: int) -> Tensor:
        matrix, bias = affine(self.weights, name)
        return paddle.matmul(x, matrix, transpose_y=True) + bias


def export(workload: Workload, folder: Path) -> None:
    """Writes `model.json` and `model.pdiparams` into `folder`."""
    paddle.enable_static()
    place = paddle.CPUPlace()
    program = static.Program()
    with static.program_guard(program, static.Program()):
        weights = {}
        arrays = channels_first.weights_from_jax(workload.network, workload.weights)
        for name, array in arrays.items():
            weights[name] = static.create_parameter(array.shape, "float32", name=name)
            static.global_scope().var(name).get_tensor().set(array, place)
        shape = channels_first.images_from_jax(workload.images).shape
        images = static.data("images", shape, "float32")
        output = workload.network.forward(PaddleLayers(weights), images)
    static.save_inference_model(
        str(folder / "model"), [images], [output], static.Executor(place), program=program
    )
