"""Puts a convolution in the form that XLA turns into one cuDNN call.

XLA fuses `relu(conv + bias + residual)` when all have one dtype. It fuses no factor for each
channel, nor anything after one, so `conv(x, filter) * scale` becomes `conv(x, filter * scale)`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from .call import Call, apply_post_ops, reference, result_types
from .kernels.runtime.records import Activation
from .op import BUILTIN

#: The filter formats that cuDNN reads beside tensors with channels last.
_FORMATS = {"conv1d": "OWI", "conv2d": "OHWI", "conv3d": "ODHWI", "depthwise_conv2d": "OHWI"}


def applies(call: Call, operands: Sequence[Any]) -> bool:
    """Whether a call is a floating-point convolution whose result has its input's dtype."""
    name = call.op.spec.name
    if name not in _FORMATS or call.op is not BUILTIN[name]:
        return False
    dtype = result_types(call, operands)[0].dtype
    return bool(dtype == operands[0].dtype and jnp.issubdtype(dtype, jnp.floating))


def prepare(call: Call, operands: Sequence[jax.Array]) -> tuple[Call, list[jax.Array]]:
    """The same convolution with no `scale`, one dtype, and the filter in cuDNN's format.

    Applied again, it computes nothing. So for frozen weights it can be done once, beforehand.
    """
    given = dict(zip(call.operands, operands, strict=True))
    outputs, inputs, *window = call.scope(operands)["axes"]
    tensors = given | {"filter": jnp.transpose(given["filter"], (outputs, *window, inputs))}
    if "scale" in tensors:
        tensors["filter"] *= jnp.expand_dims(tensors.pop("scale"), range(1, len(window) + 2))
    tensors = {name: each.astype(given["input"].dtype) for name, each in tensors.items()}
    attributes = dict(call.attributes) | {"filter_format": _FORMATS[call.op.spec.name]}
    prepared = replace(call, attributes=tuple(attributes.items()), operands=tuple(tensors))
    return replace(prepared, constants=()), list(tensors.values())


def convolve(call: Call, *operands: jax.Array) -> list[jax.Array]:
    """A convolution's results, with nothing between it and the steps that XLA can fuse."""
    call, prepared = prepare(call, operands)
    tensors, bare = dict(zip(call.operands, prepared, strict=True)), call.without(call.post_ops)
    (y,) = reference(bare, *(tensors[name] for name in bare.operands))
    for name in call.post_ops:
        if name in tensors:
            y += jax.lax.broadcast_to_rank(tensors[name], y.ndim)
        elif call.activation and call.activation.record == Activation("relu"):
            y = jnp.maximum(y, 0)
        else:
            y = apply_post_ops(y, [name], {}, call.activation)
    return [y]
