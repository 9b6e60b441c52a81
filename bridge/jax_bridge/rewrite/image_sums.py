"""Sums over whole images in a frozen program, on the pooling kernel.

XLA's reduction is no faster, and moves the rest of the program to another thread.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..call import Call
from ..op import BUILTIN
from ..primitive import bind
from .graph import Node

#: Fewer channels do not fill the widest vector.
_LEAST_CHANNELS = 16


def use_kernels(nodes: Sequence[Node]) -> None:
    """Changes the sums of a schedule that read what a kernel has just written."""
    for node in nodes:
        if node.name != "reduce_sum" or not node.inputs[0].through("reshape").made_by("jax_bridge"):
            continue
        x, axes = node.inputs[0], sorted(node.params["axes"])
        if not axes or axes != list(range(axes[0], x.ndim - 1)) or x.dtype != "float32":
            continue
        shape = math.prod(x.shape[: axes[0]]), math.prod(x.shape[axes[0] : -1]), x.shape[-1]
        if all(isinstance(size, int) for size in shape) and shape[-1] >= _LEAST_CHANNELS:
            node.function = functools.partial(_summed, shape, node.outputs[0].shape)


def _summed(shape: tuple[int, int, int], result: Sequence[int], x: Any) -> list[Any]:
    op = BUILTIN["pool1d"]
    attributes = op.own_defaults | {"global_pooling": True, "pooling_type": "avg"}
    (mean,) = bind(Call(op, tuple(attributes.items()), ("x",), wanted=("out",)), x.reshape(shape))
    return [mean.reshape(result) * shape[1]]
