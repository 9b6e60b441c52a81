import math

import numpy as np

from .activation import per_channel, post_ops


def batch_norm(
    x, mean=None, variance=None, *, is_test=False, use_global_stats=False, momentum=0.9,
    epsilon=1e-5, fuse_with_relu=False, **fused,
):  # fmt: skip
    axes = (0, *range(2, x.ndim))
    running = mean, variance
    if is_test or use_global_stats:
        used = running
    else:
        used = x.mean(axes), x.var(axes)
        running = [
            None if old is None else momentum * old + (1 - momentum) * new
            for old, new in zip(running, used, strict=True)
        ]
    y = (x - per_channel(used[0], x)) / np.sqrt(per_channel(used[1], x) + epsilon)
    y = post_ops(y, **fused)
    return np.maximum(y, 0) if fuse_with_relu else y, *running, *used


def group_norm(x, mean=None, variance=None, *, groups, epsilon=1e-5, **fused):
    rows = x.reshape(len(x), groups, np.prod(x.shape[1:]) // groups)
    if mean is None and variance is None:
        mean, variance = rows.mean(-1), rows.var(-1)
    y = (rows - mean[..., None]) / np.sqrt(variance[..., None] + epsilon)
    return post_ops(y.reshape(x.shape), **fused), mean, variance


def layer_norm(x, scale=None, bias=None, *, epsilon=1e-5, begin_norm_axis=-1):
    rows = x.reshape(*x.shape[:begin_norm_axis], math.prod(x.shape[begin_norm_axis:]))
    mean, variance = rows.mean(-1), rows.var(-1)
    y = (rows - mean[..., None]) / np.sqrt(variance[..., None] + epsilon)
    return post_ops(y, -1, scale, bias).reshape(x.shape), mean, variance


def rms_norm(x, scale=None, *, epsilon=1e-5, begin_norm_axis=-1):
    rows = x.reshape(*x.shape[:begin_norm_axis], math.prod(x.shape[begin_norm_axis:]))
    inverse = ((rows**2).mean(-1) + epsilon) ** -0.5
    return post_ops(rows * inverse[..., None], -1, scale).reshape(x.shape), inverse


def lrn(x, *, n=5, k=2.0, alpha=1e-4, beta=0.75):
    starts = np.arange(x.shape[1]) - (n - 1) // 2
    sums = np.stack([(x[:, max(start, 0) : start + n] ** 2).sum(1) for start in starts], 1)
    return x / (k + alpha * sums) ** beta


ORACLES = {
    "batch_norm": batch_norm,
    "group_norm": group_norm,
    "instance_norm": lambda x, **rest: group_norm(x, groups=x.shape[1], **rest),
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "lrn": lrn,
}
