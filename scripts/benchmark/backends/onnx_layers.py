"""Networks as ONNX graphs, in the forms that runtimes know from PyTorch's exporter."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from jax_bridge.demo.layers import EPSILON, Activation, BatchNorm, Conv, GroupNorm, StepwiseLayers
from scripts.benchmark.backends import channels_first
from scripts.benchmark.workload import Arrays, Workload

_OPSET = 17


class OnnxLayers(StepwiseLayers[str]):
    """Collects nodes and constants. A tensor is its name in the graph."""

    def __init__(self, weights: Arrays) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants = dict(weights)

    def conv(self, x: str, conv: Conv) -> str:
        return self._node(
            "Conv",
            [x, *self._affine(conv.name)],
            kernel_shape=[conv.size] * 2,
            strides=[conv.stride] * 2,
            pads=[conv.padding] * 4,
            group=conv.groups,
        )

    def conv_transpose(self, x: str, name: str, channels: int, stride: int) -> str:
        inputs = [x, *self._affine(name)]
        return self._node("ConvTranspose", inputs, kernel_shape=[stride] * 2, strides=[stride] * 2)

    def batch_norm(self, x: str, norm: BatchNorm) -> str:
        running = [f"{norm.name}.running_mean", f"{norm.name}.running_var"]
        inputs = [x, *self._affine(norm.name), *running]
        return self._node("BatchNormalization", inputs, epsilon=EPSILON)

    def group_norm(self, x: str, norm: GroupNorm) -> str:
        scale, bias = self._affine(norm.name)
        for name in (scale, bias):
            self.constants[name] = self.constants[name].reshape(-1, 1, 1)
        ones = np.ones(norm.groups, np.float32)
        y = self._node("Reshape", [x, self._constant(np.array([0, norm.groups, -1], np.int64))])
        inputs = [y, self._constant(ones), self._constant(0 * ones)]
        y = self._node("InstanceNormalization", inputs, epsilon=EPSILON)
        y = self._node("Reshape", [y, self._node("Shape", [x])])
        return self.add(self._node("Mul", [y, scale]), bias)

    def add(self, x: str, y: str) -> str:
        return self._node("Add", [x, y])

    def activate(self, x: str, activation: Activation) -> str:
        match activation:
            case "relu":
                return self._node("Relu", [x])
            case "relu6":
                bounds = [self._constant(np.array(bound, np.float32)) for bound in (0, 6)]
                return self._node("Clip", [x, *bounds])
            case "silu":
                return self._node("Mul", [x, self._node("Sigmoid", [x])])

    def max_pool(self, x: str, size: int, stride: int, padding: int) -> str:
        return self._node(
            "MaxPool", [x], kernel_shape=[size] * 2, strides=[stride] * 2, pads=[padding] * 4
        )

    def global_average_pool(self, x: str) -> str:
        return self._node("Flatten", [self._node("GlobalAveragePool", [x])])

    def concat(self, x: str, y: str) -> str:
        return self._node("Concat", [x, y], axis=1)

    def dense(self, x: str, name: str, features: int) -> str:
        return self._node("Gemm", [x, *self._affine(name)], transB=1)

    def _affine(self, layer: str) -> list[str]:
        return [name for name in (f"{layer}.weight", f"{layer}.bias") if name in self.constants]

    def _constant(self, value: np.ndarray) -> str:
        name = f"constant{len(self.constants)}"
        self.constants[name] = value
        return name

    def _node(self, op: str, inputs: list[str], **attributes: Any) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name


def export(workload: Workload, path: Path) -> None:
    """Writes a model with static shapes, whose input is named "images"."""
    layers = OnnxLayers(channels_first.weights_from_jax(workload.network, workload.weights))
    output = workload.network.forward(layers, "images")
    shape = channels_first.images_from_jax(workload.images).shape
    graph = helper.make_graph(
        layers.nodes,
        workload.name,
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in layers.constants.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", _OPSET)])
    onnx.save(onnx.shape_inference.infer_shapes(model, data_prop=True), path)
