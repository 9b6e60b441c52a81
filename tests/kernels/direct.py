"""Runs one named kernel, with nothing to fall back on."""

import jax
import numpy as np
from jax_bridge.kernels.runtime import call, xla


def run_kernel(kernel, inputs, outputs, bind):
    """`inputs` maps names to row-major arrays and `outputs` names to shapes.

    `bind` takes a tensor for each name and returns the kernel's arguments.
    """
    shapes = {name: array.shape for name, array in inputs.items()} | outputs
    operands = {name: call.Operand(name, tuple(s), "float32") for name, s in shapes.items()}
    text = call.encode([(kernel, bind(**operands))], list(shapes), {})
    results = [jax.ShapeDtypeStruct(shape, np.float32) for shape in outputs.values()]
    arrays = jax.jit(lambda *xs: xla.custom_call(text, xs, results))(*inputs.values())
    return dict(zip(outputs, map(np.asarray, arrays), strict=True))
