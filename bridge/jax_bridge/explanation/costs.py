"""The arithmetic and the time that one node of a program takes."""

import functools
import math
import time
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from ..call import reference
from ..kernels.runtime import cache
from ..rewrite import emit, flatten
from ..rewrite.graph import Node

PRODUCTS = ("conv_general_dilated", "dot_general")
#: Random data stands in for frozen weights, and must not be packed under a real weight's name.
_PROFILED = "profiled"
_RUNS = 8


def flops(node: Node) -> int:
    """Multiplications and additions of a direct convolution or product, or an op's reference."""
    if node.name == "jax_bridge":
        types = [jax.core.ShapedArray(each.shape, each.dtype) for each in node.inputs]
        traced = jax.make_jaxpr(functools.partial(reference, node.params["call"]))(*types)
        return sum(map(flops, flatten.read(traced.jaxpr, traced.consts).schedule()))
    if node.name not in PRODUCTS:
        return 0
    (lhs, rhs), numbers = node.inputs, node.params["dimension_numbers"]
    if node.name == "dot_general":
        depth = math.prod(lhs.shape[axis] for axis in numbers[0][0])
    else:  # products with the zeros of a spread input do not count
        taps = math.prod(rhs.shape[axis] for axis in numbers.rhs_spec[1:])
        depth = taps / math.prod(node.params["lhs_dilation"])
    return int(2 * node.outputs[0].size * depth)


def seconds(node: Node) -> float:
    """The least time of a few runs alone, on random data."""
    changed = {}
    if node.name == "jax_bridge":
        call = node.params["call"]
        constants = tuple((name, f"{_PROFILED}.{name}") for name, _ in call.constants)
        changed["call"] = replace(call, constants=constants)
    random = np.random.default_rng(0)
    with jax.core.eval_context():
        arrays = [
            jnp.asarray(random.random(each.shape, np.float32) + 0.5, each.dtype)
            for each in node.inputs
        ]
        compiled, times = jax.jit(lambda *xs: emit.bind(node, *xs, **changed)), []
        for _ in range(_RUNS):
            start = time.perf_counter()
            jax.block_until_ready(compiled(*arrays))
            times.append(time.perf_counter() - start)
    cache.forget([_PROFILED])
    return min(times)
