"""The runtimes that read ONNX. Each is imported on use, as either may be missing."""

import sys
from functools import partial

from scripts.benchmark import machine
from scripts.benchmark.backends import channels_first, onnx_layers
from scripts.benchmark.cache import cached
from scripts.benchmark.workload import Step, Workload


def onnxruntime_inference(workload: Workload) -> Step:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = machine.cores()
    session = onnxruntime.InferenceSession(_model(workload), options, ["CPUExecutionProvider"])
    inputs = {"images": channels_first.images_from_jax(workload.images)}
    return Step(lambda: session.run(None, inputs)[0], channels_first.output_to_jax)


def openvino_inference(workload: Workload) -> Step:
    # OpenVINO imports its model converter if it can, and the converter sends telemetry.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 on CPUs that have it.
        "INFERENCE_NUM_THREADS": machine.cores(),
    }
    model = openvino.Core().compile_model(_model(workload), "CPU", settings)
    request = model.create_infer_request()
    request.set_input_tensor(openvino.Tensor(channels_first.images_from_jax(workload.images)))
    return Step(lambda: request.infer(share_outputs=True)[0], channels_first.output_to_jax)


def _model(workload: Workload) -> str:
    return str(cached(f"{workload.name}.onnx", partial(onnx_layers.export, workload)))
