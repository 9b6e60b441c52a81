"""Paddle's inference engine with oneDNN."""

from functools import partial

import numpy as np
import paddle
from paddle import inference

from scripts.benchmark import machine
from scripts.benchmark.backends import channels_first, paddle_layers
from scripts.benchmark.cache import cached
from scripts.benchmark.workload import Step, Workload


def onednn_inference(workload: Workload) -> Step:
    name = f"{workload.name}-paddle-{paddle.__version__}"
    folder = cached(name, partial(paddle_layers.export, workload))
    config = inference.Config(str(folder / "model.json"), str(folder / "model.pdiparams"))
    config.disable_gpu()
    config.enable_onednn()
    config.set_cpu_math_library_num_threads(machine.cores())
    predictor = inference.create_predictor(config)
    images = predictor.get_input_handle("images")
    images.copy_from_cpu(channels_first.images_from_jax(workload.images))

    def run() -> np.ndarray:
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return Step(run, channels_first.output_to_jax)
