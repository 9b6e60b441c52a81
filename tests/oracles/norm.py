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


ORACLES = {"batch_norm": batch_norm, "group_norm": group_norm}
