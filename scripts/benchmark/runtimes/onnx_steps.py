"""The runtimes that read ONNX. Each is imported on use, as either may be missing."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from scripts.benchmark import machine
from scripts.benchmark.backends import channels_first, onnx_layers
from scripts.benchmark.cache import cached
from scripts.benchmark.workload import Step, Workload

_Run = Callable[[], np.ndarray]


def onnxruntime_inference(workload: Workload) -> Step:
    return _step(on_onnxruntime, workload)


def openvino_inference(workload: Workload) -> Step:
    return _step(on_openvino, workload)


def on_onnxruntime(path: str, images: np.ndarray) -> _Run:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = machine.cores()
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    inputs = {"images": images}
    return lambda: session.run(None, inputs)[0]


def on_openvino(path: str, images: np.ndarray) -> _Run:
    # OpenVINO imports its model converter if it can, and the converter sends telemetry.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 on CPUs that have it.
        "INFERENCE_NUM_THREADS": machine.cores(),
    }
    model = openvino.Core().compile_model(path, "CPU", settings)
    request = model.create_infer_request()
    request.set_input_tensor(openvino.Tensor(images))
    return lambda: request.infer(share_outputs=True)[0]


def _step(load: Callable[[str, np.ndarray], _Run], workload: Workload) -> Step:
    path = cached(f"{workload.name}.onnx", partial(onnx_layers.export, workload))
    images = channels_first.images_from_jax(workload.images)
    return Step(load(str(path), images), channels_first.output_to_jax)
