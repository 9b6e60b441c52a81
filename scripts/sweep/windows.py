"""Convolutions, pools and norms of images, from a benchdnn shape or a random one."""

import math
from collections.abc import Sequence
from random import Random
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax import Array, lax
from torch.nn import functional

from scripts.conformance.shapes import Axis, Shape

from .problem import Problem

_CHANNELS = (3, 8, 16, 24, 32, 48, 64, 96, 128, 160, 256, 384, 512)
_LENGTHS = {1: (16, 8192), 2: (4, 128), 3: (4, 32)}


def random_image(random: Random, rank: int = 2) -> tuple[int, ...]:
    """(N, C, *spatial), with lengths spread evenly on a logarithmic scale."""
    length = round(math.exp(random.uniform(*map(math.log, _LENGTHS[rank]))))
    return random.choice((1, 1, 2, 4, 8)), random.choice(_CHANNELS), *[length] * rank


def random_shape(random: Random, driver: str) -> Shape:
    """A shape of the kind that benchdnn's `driver` takes."""
    rank = random.choice((1, 2, 2, 2, 3))
    batch, inputs, length, *_ = random_image(random, rank)
    outputs, groups, axis = inputs, 1, Axis(length, length)
    if driver == "gnorm":
        groups = math.gcd(inputs, random.choice((1, 8, 32, inputs)))
    elif driver != "bnorm":
        if driver == "pool":
            size, stride, dilation = *random.choice(((2, 2), (3, 2), (3, 1), (4, 4))), 1
        else:
            outputs = random.choice(_CHANNELS)
            groups = random.choice((1, 1, 1, 1, math.gcd(inputs, outputs, 8), inputs))
            outputs = inputs if groups == inputs else outputs
            sizes = (2, 3, 4) if driver == "deconv" else (1, 1, 3, 3, 3, 5, 7 if rank < 3 else 3)
            size, dilation = random.choice(sizes), random.choice((1, 1, 1, 1, 1, 2))
            stride = random.choice((1, 2, 2, 2) if driver == "deconv" else (1, 1, 2))
        extent = (size - 1) * dilation + 1
        side = (extent - 1) // 2 if extent != stride else 0
        grown = (length - 1) * stride + extent - 2 * side
        shrunk = (length + 2 * side - extent) // stride + 1
        output = grown if driver == "deconv" else shrunk
        axis = Axis(length, output, size, stride, dilation, side, side)
    return Shape(driver, batch, groups, inputs, outputs, (axis,) * rank, 1e-5)


def problem(shape: Shape, random: Random) -> Problem | None:
    """None for a shape that PyTorch cannot express without a copy."""
    if shape.driver in ("bnorm", "gnorm"):
        return _norm(shape, random)
    if not all(map(_is_symmetric, shape.axes, [shape.driver] * 3)):
        return None
    if shape.driver != "pool":
        return convolution(shape)
    fits = all(axis.dilation == 1 and 2 * axis.low <= axis.size for axis in shape.axes)
    return _pool(shape, random.choice(("max", "avg"))) if fits else None


def _is_symmetric(axis: Axis, driver: str) -> bool:
    """Whether `low` on both sides gives the same output, if need be with output padding."""
    spare = axis.low - axis.high
    return 0 <= spare < axis.stride and (driver != "pool" or axis.input >= axis.size)


def _first(shape: Sequence[int]) -> tuple[int, ...]:
    return shape[0], shape[-1], *shape[1:-1]


def per_channel(vector: Array, last: bool, rank: int) -> Array:
    """A vector that broadcasts over the channels of an image."""
    return vector if last else vector.reshape(-1, *[1] * (rank - 2))


def convolution(shape: Shape) -> Problem:
    """A convolution or a transposed one, with a bias."""
    rank, groups, is_transposed = len(shape.axes), shape.groups, shape.driver == "deconv"
    _, _, size, strides, dilations, low, high = zip(*shape.axes, strict=True)
    extra = tuple(a - b for a, b in zip(low, high, strict=True))
    sides = [(each, each) for each in low]
    letters = "DHW"[-rank:]

    def stock(last: bool, x: Array, filter: Array, bias: Array) -> Array:
        image, window = (
            (f"N{letters}C", f"{letters}IO") if last else ("NC" + letters, "OI" + letters)
        )

        def forward(x: Array) -> Array:
            layouts = image, window, image
            return lax.conv_general_dilated(
                x, filter, strides, sides, None, dilations, layouts, groups
            )

        if not is_transposed:
            return forward(x) + per_channel(bias, last, x.ndim)
        grown = jax.ShapeDtypeStruct(
            (len(x), *(shape.result if last else _first(shape.result))[1:]), x.dtype
        )
        return jax.linear_transpose(forward, grown)(x)[0] + per_channel(bias, last, x.ndim)

    def peer(x: torch.Tensor, filter: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        padding = extra if is_transposed else (0,) * rank
        return torch.convolution(
            x, filter, bias, strides, low, dilations, is_transposed, padding, groups
        )

    wide, narrow = (shape.outputs, shape.inputs) if is_transposed else (shape.inputs, shape.outputs)
    filter = narrow, wide // groups, *size
    given = {"strides": (strides, 1), "paddings": (low, 0), "dilations": (dilations, 1)}
    given |= {"output_padding": (extra, 0)} if is_transposed else {}
    attributes: dict[str, Any] = {k: v for k, (v, usual) in given.items() if set(v) != {usual}}
    pixels = math.prod((shape.source if is_transposed else shape.result)[:-1])
    return Problem(
        f"conv{rank}d{'_transpose' * is_transposed}",
        {"x" if is_transposed else "input": _first(shape.source)},
        {"filter": filter, "bias": (shape.outputs,)},
        attributes | ({"groups": groups} if groups > 1 else {}),
        stock,
        peer,
        has_layout=True,
        products=pixels * math.prod(filter),
    )


def _pool(shape: Shape, kind: str) -> Problem:
    rank = len(shape.axes)
    _, _, size, strides, _, low, _ = zip(*shape.axes, strict=True)

    def stock(last: bool, x: Array) -> Array:
        def whole(spatial: Sequence[Any], other: Any) -> tuple[Any, ...]:
            return (other, *spatial, other) if last else (other, other, *spatial)

        window = whole(size, 1), whole(strides, 1), whole([(p, p) for p in low], (0, 0))
        if kind == "max":
            return lax.reduce_window(x, -jnp.inf, lax.max, *window)
        return lax.reduce_window(x, 0.0, lax.add, *window) / math.prod(size)

    pool = getattr(functional, f"{kind}_pool{rank}d")
    attributes = {"kernel_size": size, "strides": strides, "paddings": low, "pooling_type": kind}
    return Problem(
        f"pool{rank}d",
        {"x": _first(shape.source)},
        {},
        attributes | ({"exclusive": False} if kind == "avg" else {}),
        stock,
        lambda x: pool(x, size, strides, low),
        has_layout=True,
    )


def _norm(shape: Shape, random: Random) -> Problem:
    groups, epsilon, channels = shape.groups, shape.epsilon, shape.inputs
    weights = dict.fromkeys(("scale", "bias"), (channels,))
    is_batch = shape.driver == "bnorm"
    is_test = is_batch and (random.random() < 0.3 or shape.values < 4 * channels)

    def stock(last: bool, x: Array, *vectors: Array) -> Array:
        scale, bias, *given = (per_channel(each, last, x.ndim) for each in vectors)
        y, kept = x.astype(jnp.float32), [x.ndim - 1 if last else 1]
        if not is_batch:
            y = y.reshape(*x.shape[: kept[0]], groups, -1, *x.shape[kept[0] + 1 :])
        axes = [axis for axis in range(not is_batch, y.ndim) if axis not in kept]
        mean, variance = given or (y.mean(axes, keepdims=True), y.var(axes, keepdims=True))
        y = ((y - mean) * lax.rsqrt(variance + epsilon)).reshape(x.shape)
        return (y * scale + bias).astype(x.dtype)

    def peer(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor, *given: Any) -> torch.Tensor:
        if not is_batch:
            return functional.group_norm(x, groups, scale, bias, epsilon)
        mean, variance = given or (None, None)
        return functional.batch_norm(x, mean, variance, scale, bias, not is_test, eps=epsilon)

    fixed = ("mean", "variance") * is_test
    attributes: dict[str, Any]
    if is_batch:
        op, attributes = "batch_norm", {"is_test": is_test}
    else:
        op, attributes = (
            ("instance_norm", {})
            if groups == channels and shape.axes
            else ("group_norm", {"groups": groups})
        )
    return Problem(
        op,
        {"x": _first(shape.source)},
        weights | dict.fromkeys(fixed, (channels,)),
        {**attributes, "epsilon": epsilon},
        stock,
        peer,
        has_layout=bool(shape.axes),
        has_samples=is_test or not is_batch,
        fixed=fixed,
    )
