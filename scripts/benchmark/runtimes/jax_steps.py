"""Stock JAX, and jax-bridge in each of the ways it can be used."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_bridge
from jax_bridge.demo import plain
from jax_bridge.demo.layers import Weights
from scripts.benchmark.workload import Arrays, Step, Workload


def stock_inference(workload: Workload) -> Step:
    return _jitted(plain.model(workload.network), workload)


def accelerated_inference(workload: Workload) -> Step:
    return _jitted(jax_bridge.accelerate(plain.model(workload.network)), workload)


def frozen_inference(workload: Workload) -> Step:
    return _frozen(plain.model(workload.network), workload)


def frozen_ops_inference(workload: Workload) -> Step:
    # Imported here so that stock JAX is measured without the ops.
    from jax_bridge.demo import fused

    return _frozen(fused.model(workload.network), workload)


def stock_training(workload: Workload) -> Step:
    return _jitted(jax.grad(_loss(workload)), workload)


def grad_of_accelerated(workload: Workload) -> Step:
    return _jitted(jax.grad(jax_bridge.accelerate(_loss(workload))), workload)


def accelerated_grad(workload: Workload) -> Step:
    return _jitted(jax_bridge.accelerate(jax.grad(_loss(workload))), workload)


def _loss(workload: Workload) -> plain.Model:
    model = plain.model(workload.network, training=True)

    def loss(weights: Weights, images: jax.Array) -> jax.Array:
        return jnp.mean(model(weights, images) ** 2)

    return loss


def _jitted(fn: Callable[..., Any], workload: Workload) -> Step:
    return _step(jax.jit(fn), workload.weights, workload.images)


def _frozen(fn: plain.Model, workload: Workload) -> Step:
    return _step(jax_bridge.freeze(fn, jax.device_put(workload.weights)), workload.images)


def _step(fn: Callable[..., Any], *args: Any) -> Step:
    args = jax.device_put(args)
    return Step(lambda: jax.block_until_ready(fn(*args)), _read)


def _read(result: Any) -> Arrays:
    return jax.tree.map(np.asarray, result if isinstance(result, dict) else {"output": result})
