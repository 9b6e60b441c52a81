"""Convolutions and pools, one window position at a time."""

import itertools
import math

import numpy as np

from .activation import post_ops


def per_axis(values, axes):
    return np.broadcast_to(values, axes)


def sides(paddings, algorithm, sizes, extent, strides):
    """Low and high padding."""
    if algorithm == "SAME":
        total = np.maximum((-(-sizes // strides) - 1) * strides + extent - sizes, 0)
        return total // 2, total - total // 2
    paddings = np.ravel(paddings)
    if len(paddings) == 2 * len(sizes):
        return paddings[0::2], paddings[1::2]
    return (per_axis(paddings, len(sizes)),) * 2


def taps(sizes, outputs, window, strides, dilations, low):
    """For each tap: its index, the inputs that it reads, and the outputs that they feed."""
    for tap in np.ndindex(*window):
        at = [
            np.arange(o) * s + k * d - p
            for o, s, k, d, p in zip(outputs, strides, tap, dilations, low, strict=True)
        ]
        inside = [
            np.flatnonzero((each >= 0) & (each < n)) for each, n in zip(at, sizes, strict=True)
        ]
        read = np.ix_(*(each[keep] for each, keep in zip(at, inside, strict=True)))
        yield (..., *tap), (..., *read), (..., *np.ix_(*inside))


def grouped(x, groups):
    return x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])


def grouped_filter(filter, filter_format, groups):
    if filter_format == "HWIO":
        filter = np.moveaxis(filter, (-1, -2), (0, 1))
    return filter.reshape(groups, -1, *filter.shape[1:])


def conv(
    input, filter, *, strides=1, paddings=0, padding_algorithm="EXPLICIT", dilations=1, groups=1,
    filter_format="OIHW", **fused,
):  # fmt: skip
    weights, sizes = grouped_filter(filter, filter_format, groups), np.array(input.shape[2:])
    strides, dilations = per_axis(strides, len(sizes)), per_axis(dilations, len(sizes))
    extent = (np.array(weights.shape[3:]) - 1) * dilations + 1
    low, high = sides(paddings, padding_algorithm, sizes, extent, strides)
    outputs = np.maximum((sizes + low + high - extent) // strides + 1, 0)
    y = np.zeros((len(input), *weights.shape[:2], *outputs))
    for tap, read, write in taps(sizes, outputs, weights.shape[3:], strides, dilations, low):
        y[write] += np.einsum(
            "ngi...,goi->ngo...", grouped(input, groups)[read], weights[tap], optimize=True
        )
    return post_ops(y.reshape(len(input), groups * weights.shape[1], *outputs), **fused)


def conv_transpose(
    x, filter, *, strides=1, paddings=0, padding_algorithm="EXPLICIT", dilations=1, groups=1,
    output_padding=0, filter_format="OIHW", **fused,
):  # fmt: skip
    weights, sizes = grouped_filter(filter, filter_format, groups), np.array(x.shape[2:])
    strides, dilations = per_axis(strides, len(sizes)), per_axis(dilations, len(sizes))
    extent = (np.array(weights.shape[3:]) - 1) * dilations + 1
    low, high = sides(paddings, padding_algorithm, sizes * strides, extent, strides)
    outputs = (sizes - 1) * strides + extent - low - high
    outputs = (sizes * strides if padding_algorithm == "SAME" else outputs) + output_padding
    y = np.zeros((len(x), groups, weights.shape[2], *outputs))
    for tap, write, read in taps(outputs, sizes, weights.shape[3:], strides, dilations, low):
        y[write] += np.einsum(
            "ngo...,goi->ngi...", grouped(x, groups)[read], weights[tap], optimize=True
        )
    return post_ops(y.reshape(len(x), groups * weights.shape[2], *outputs), **fused)


def inverted_residual(
    input, expand_filter, depthwise_filter, filter, *, expand_scale=None, expand_bias=None,
    depthwise_scale=None, depthwise_bias=None, expand_strides=1, expand_paddings=0, strides=1,
    paddings=0, dilations=1, min=0, max=6, filter_format="OIHW", **fused,
):  # fmt: skip
    y = conv(
        input, expand_filter, strides=expand_strides, paddings=expand_paddings,
        filter_format=filter_format, scale=expand_scale, bias=expand_bias,
    ).clip(min, max)  # fmt: skip
    y = conv(
        y, depthwise_filter, strides=strides, paddings=paddings, dilations=dilations,
        groups=y.shape[1], filter_format=filter_format, scale=depthwise_scale, bias=depthwise_bias,
    ).clip(min, max)  # fmt: skip
    return conv(y, filter, filter_format=filter_format, **fused)


def pool(
    x, *, kernel_size=None, strides=None, paddings=0, ceil_mode=False, exclusive=True,
    pooling_type="max", global_pooling=False, padding_algorithm="EXPLICIT",
):  # fmt: skip
    sizes = np.array(x.shape[2:])
    window = sizes if global_pooling else per_axis(kernel_size, len(sizes))
    strides = window if strides is None else per_axis(strides, len(sizes))
    low, high = sides(paddings, padding_algorithm, sizes, window, strides)
    spans = []
    for n, k, s, before, after in zip(sizes, window, strides, low, high, strict=True):
        starts = list(range(-before, n + after - k + 1, s))
        extra = starts[-1] + s if starts else -before
        if ceil_mode and extra - s + k < n + after and extra < n:
            starts.append(extra)
        spans.append([(start, min(start + k, n + after)) for start in starts])
    y = np.zeros((*x.shape[:2], *map(len, spans)))
    axes = tuple(range(2, x.ndim))
    for index, box in zip(np.ndindex(y.shape[2:]), itertools.product(*spans), strict=True):
        part = x[(..., *(slice(max(start, 0), max(stop, 0)) for start, stop in box))]
        count = math.prod(part.shape[2:] if exclusive else [stop - start for start, stop in box])
        y[(..., *index)] = (
            part.max(axes, initial=-np.inf) if pooling_type == "max" else part.sum(axes) / count
        )
    return y


def adaptive_pool(x, *, output_size, pooling_type="avg"):
    sizes = np.array(x.shape[2:])
    outputs = per_axis(output_size, len(sizes))
    y = np.zeros((*x.shape[:2], *outputs))
    for index in np.ndindex(*outputs):
        starts = np.floor(sizes * index / outputs).astype(int)
        stops = np.ceil(sizes * (np.array(index) + 1) / outputs).astype(int)
        reduce = np.max if pooling_type == "max" else np.mean
        y[(..., *index)] = reduce(x[(..., *map(slice, starts, stops))], tuple(range(2, x.ndim)))
    return y


ORACLES = {
    **{f"adaptive_pool{axes}d": adaptive_pool for axes in (1, 2, 3)},
    **{f"conv{axes}d": conv for axes in (1, 2, 3)},
    **{f"conv{axes}d_transpose": conv_transpose for axes in (1, 2, 3)},
    **{f"pool{axes}d": pool for axes in (1, 2, 3)},
    "inverted_residual": inverted_residual,
    "depthwise_conv2d": lambda input, **rest: conv(input, groups=input.shape[1], **rest),
}
