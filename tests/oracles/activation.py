import math

import numpy as np

erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x, approximate=False):
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + erf(x / math.sqrt(2))) / 2


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


ORACLES = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x, negative_slope=0.02: np.where(x < 0, negative_slope * x, x),
    "clip": lambda x, min=-np.inf, max=np.inf: np.clip(x, min, max),
    "gelu": gelu,
    "swish": lambda x, beta=1.0: x * sigmoid(beta * x),
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "sigmoid": sigmoid,
    "tanh": lambda x: np.tanh(x),
    "elu": lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
    "exp": lambda x: np.exp(x),
    "abs": lambda x: np.abs(x),
    "sqrt": lambda x: np.sqrt(x),
    "round": lambda x, decimals=0: np.round(x, decimals),
    "scale": lambda x, scale=1.0, bias=0.0, bias_after_scale=True: (
        x * scale + (bias if bias_after_scale else bias * scale)
    ),
    "softplus": lambda x, beta=1.0, threshold=20.0: np.where(
        beta * x > threshold, x, np.logaddexp(0, beta * x) / beta
    ),
    "soft_relu": lambda x, threshold=40.0: np.logaddexp(0, np.clip(x, -threshold, threshold)),
    "prelu": lambda x, alpha, mode="all": (
        np.maximum(x, 0)
        + np.minimum(x, 0) * (per_channel(alpha, x) if mode == "channel" else alpha)
    ),
    "softmax": softmax,
    "log_softmax": lambda x, axis=-1: x - np.logaddexp.reduce(x, axis, keepdims=True),
}


def per_channel(vector, like, axis=1):
    return vector.reshape([-1 if each == axis % like.ndim else 1 for each in range(like.ndim)])


def post_ops(
    y,
    axis=1,
    scale=None,
    bias=None,
    residual=None,
    fuse_activation="",
    fuse_alpha=None,
    fuse_beta=None,
):
    from . import ORACLES

    if scale is not None:
        y = y * per_channel(scale, y, axis)
    if bias is not None:
        y = y + per_channel(bias, y, axis)
    if residual is not None:
        y = y + residual
    settings = [each for each in (fuse_alpha, fuse_beta) if each is not None]
    return ORACLES[fuse_activation](y, *settings) if fuse_activation else y
