import numpy as np

from .activation import post_ops


def binary(function):
    return lambda x, y, **fused: post_ops(function(x, y), **fused)


def reduction(function):
    return lambda x, axis=(), keepdim=False: function(x, axis or None, keepdims=keepdim)


def shuffle_channel(x, group=1):
    size = x.shape[1] // group
    return x[:, [g * size + i for i in range(size) for g in range(group)]]


ORACLES = {
    **{name: binary(getattr(np, name)) for name in ("add", "subtract", "multiply", "divide")},
    **{name: reduction(getattr(np, name)) for name in ("sum", "mean", "max", "min")},
    "affine": lambda x, **fused: post_ops(x, -1, **fused),
    "concat": lambda x, y: np.concatenate([x, y], -1),
    "reorder": lambda x: x,
    "shuffle_channel": shuffle_channel,
}
