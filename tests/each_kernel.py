"""Runs one call through every way that can serve it."""

import jax

from jax_bridge import ops
from scripts.conformance import offers


def from_each_kernel(op, tensors, **attributes):
    """An op's results from the automatic choice, from XLA, and from each kernel that accepts it."""

    def run(tensors, implementation="auto"):
        return getattr(ops, op)(**tensors, **attributes, implementation=implementation)

    (call,) = offers.calls(run, tensors)
    ways = ["auto", "xla", *(each.kernel for each in offers.launches(*call))]
    return jax.jit(lambda tensors: {way: run(tensors, way) for way in ways})(tensors)
