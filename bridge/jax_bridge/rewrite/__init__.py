"""Rewrites a JAX program to fused ops.

`flatten` reads a jaxpr into a `graph`. `passes` runs the matchers (`convolution`, `norm` and so
on), each of which proposes a `fusion` that `epilogue` extends. `emit` runs the graph as JAX.
"""

from .entry import accelerate

__all__ = ["accelerate"]
