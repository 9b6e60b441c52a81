"""The demo and the examples, on real input."""

import gc

import numpy as np
import pytest

from examples import classify, train_digits
from jax_bridge import accelerate

from .support import kernels_run


@pytest.mark.network
@pytest.mark.parametrize("model", classify.MODELS)
def test_pretrained_resnet_keeps_its_logits_and_top_five(model):
    with kernels_run() as ran:
        result = classify.classify(model)
        gc.collect()  # whenever the frozen function goes, its calls must still be counted
    assert result.largest_difference <= 1e-4
    assert list(np.argsort(result.bridged.ravel())[-5:]) == list(
        np.argsort(result.stock.ravel())[-5:]
    )
    assert "halide.winograd.forward" in ran


def test_training_reaches_stock_accuracy():
    stock = train_digits.train(lambda step: step, epochs=4)
    with kernels_run() as ran:
        bridged = train_digits.train(accelerate, epochs=4)
    assert stock.accuracy > 0.97
    assert bridged.accuracy >= stock.accuracy - 0.01
    assert {"halide.norm.backward", "halide.pool.backward"} <= set(ran)
