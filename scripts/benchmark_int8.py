"""`python -m scripts.benchmark_int8` times int8 convolutions beside ONNX Runtime and OpenVINO.

Each takes uint8 to uint8 with a scale for each channel, and is given its weights beforehand. The
last row is the mean product that each finds for data of 255 and weights of 127: 32385 if exact.
"""

import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jax_bridge import freeze, ops
from scripts.benchmark import machine
from scripts.benchmark_ops import race

#: Batch, image size, input channels, output channels and window: layers of ResNet-50.
_LAYERS = [(1, 56, 64, 64, 3), (1, 14, 256, 256, 3), (1, 28, 512, 128, 1), (8, 28, 128, 128, 3)]
#: The scale of the data and of the result.
_STEP = np.float32(0.05)
_Step = Callable[[], Any]


def bridge(x: np.ndarray, filter: np.ndarray, scale: np.ndarray) -> _Step:
    def run(weights: Any, x: jax.Array) -> jax.Array:
        padding = filter.shape[-1] // 2
        return ops.quantized_conv2d(
            x, **weights, out_scale=_STEP, paddings=padding, data_format="NHWC", out_dtype="uint8"
        )

    frozen, images = (
        freeze(run, {"filter": filter, "input_scale": _STEP, "filter_scale": scale}),
        jax.device_put(x),
    )
    return lambda: frozen(images)


def onnxruntime(x: np.ndarray, filter: np.ndarray, scale: np.ndarray) -> _Step:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = machine.cores()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # the others run next
    model = _onnx_model(x, filter, scale)
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})[0]


def openvino(x: np.ndarray, filter: np.ndarray, scale: np.ndarray) -> _Step:
    # OpenVINO imports its model converter if it can, and the converter sends telemetry.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino.opset13

    # It keeps a convolution in 8 bits only between FakeQuantize nodes, which it then removes.
    op, zero, top = openvino.opset13, np.float32(0), np.float32(255)
    images = op.parameter(x.shape, np.uint8)
    y = op.convert(op.transpose(images, np.array([0, 3, 1, 2])), np.float32)
    y = op.fake_quantize(y, zero, top, zero, top * _STEP, 256)
    weights = op.multiply(op.convert(op.constant(filter), np.float32), scale.reshape(-1, 1, 1, 1))
    padding = [filter.shape[-1] // 2] * 2
    y = op.convolution(y, weights, [1, 1], padding, padding, [1, 1])
    y = op.fake_quantize(y, zero, top * _STEP, zero, top, 256)
    y = op.transpose(op.convert(y, np.uint8), np.array([0, 2, 3, 1]))
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": machine.cores()}
    model = openvino.Core().compile_model(openvino.Model([y], [images]), "CPU", settings)
    layers = [each.get_rt_info() for each in model.get_runtime_model().get_ops()]
    convolution = next(each for each in layers if each["layerType"].astype(str) == "Convolution")
    if convolution["runtimePrecision"].astype(str) != "u8":
        raise RuntimeError("OpenVINO did not run the convolution in 8 bits")
    request = model.create_infer_request()
    request.set_input_tensor(openvino.Tensor(x))
    return lambda: request.infer(share_outputs=True)[0]


def _onnx_model(x: np.ndarray, filter: np.ndarray, scale: np.ndarray) -> bytes:
    """The layer as quantizers write it, with channels last at both ends."""
    from onnx import TensorProto, helper, numpy_helper

    node = helper.make_node
    nodes = [
        node("Transpose", ["x"], ["first"], perm=[0, 3, 1, 2]),
        node("DequantizeLinear", ["first", "step", "zero"], ["real"]),
        node("DequantizeLinear", ["filter", "scale", "zeros"], ["weights"], axis=0),
        node("Conv", ["real", "weights"], ["sums"], pads=[filter.shape[-1] // 2] * 4),
        node("QuantizeLinear", ["sums", "step", "zero"], ["bytes"]),
        node("Transpose", ["bytes"], ["y"], perm=[0, 2, 3, 1]),
    ]
    constants = {"filter": filter, "scale": scale, "zeros": np.zeros(len(filter), np.int8)}
    constants |= {"step": np.array(_STEP), "zero": np.array(0, np.uint8)}
    graph = helper.make_graph(
        nodes,
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.UINT8, (*x.shape[:3], len(filter)))],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def main() -> None:
    contenders = {"jax-bridge": bridge, "ONNX Runtime": onnxruntime, "OpenVINO": openvino}
    random = np.random.default_rng(0)
    print(f"| microseconds | {' | '.join(contenders)} |\n|{'---|' * 4}")
    for batch, size, inputs, outputs, window in _LAYERS:
        x = random.integers(0, 256, (batch, size, size, inputs), np.uint8)
        filter = random.integers(-127, 128, (outputs, inputs, window, window), np.int8)
        scale = random.uniform(1e-4, 2e-4, outputs).astype(np.float32)
        best = race({name: make(x, filter, scale) for name, make in contenders.items()}, 0.6)
        label = f"{batch}x{size}x{size}x{inputs} to {outputs}, {window}x{window}"
        print(f"| {label} | {' | '.join(f'{each:.0f}' for each in best.values())} |", flush=True)
    x, filter = np.full((1, 8, 8, 64), 255, np.uint8), np.full((64, 64, 1, 1), 127, np.int8)
    scale = np.full(64, 1 / (64 * 255), np.float32)
    products = (255 * int(np.max(make(x, filter, scale)())) for make in contenders.values())
    print(f"| 255 x 127 | {' | '.join(map(str, products))} |")


if __name__ == "__main__":
    main()
