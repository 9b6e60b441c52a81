"""Rewrites a JAX program to fused ops.

`graph` flattens a jaxpr. `passes` runs the matchers (`norm`, `convolution`, `dot`, `pooling`),
each of which proposes a `fusion` that `epilogue` extends. `emit` turns the graph back into JAX.
"""

from .entry import accelerate

__all__ = ["accelerate"]
