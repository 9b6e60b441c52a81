"""Random problems for the floating-point ops that have no benchdnn list."""

import math
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax import Array, lax
from torch.nn import functional

from .problem import Problem
from .windows import per_channel, random_image

_WIDTHS = (10, 32, 64, 100, 128, 197, 256, 384, 512, 768, 1000, 1024, 2048, 4096)

#: For each op of one tensor: its attributes, stock JAX and PyTorch.
_UNARY: dict[str, tuple[dict[str, Any], Callable[..., Any], Callable[..., Any]]] = {
    "relu": ({}, jax.nn.relu, functional.relu),
    "relu6": ({}, jax.nn.relu6, functional.relu6),
    "leaky_relu": ({"negative_slope": 0.01}, jax.nn.leaky_relu, functional.leaky_relu),
    "clip": ({"min": -9.0, "max": 9.0}, lambda x: x.clip(-9, 9), lambda x: x.clip(-9, 9)),
    "gelu": ({}, partial(jax.nn.gelu, approximate=False), functional.gelu),
    "swish": ({}, jax.nn.silu, functional.silu),
    "hardswish": ({}, jax.nn.hard_swish, functional.hardswish),
    "mish": ({}, jax.nn.mish, functional.mish),
    "sigmoid": ({}, jax.nn.sigmoid, torch.sigmoid),
    "tanh": ({}, jnp.tanh, torch.tanh),
    "elu": ({}, jax.nn.elu, functional.elu),
    "exp": ({}, jnp.exp, torch.exp),
    "abs": ({}, jnp.abs, torch.abs),
    "round": ({}, jnp.round, torch.round),
    "scale": ({"scale": 1.5}, lambda x: x * 1.5, lambda x: x * 1.5),
    "softplus": ({}, jax.nn.softplus, functional.softplus),
    "soft_relu": ({}, jax.nn.softplus, functional.softplus),
}
_REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}


def _rows(random: Random) -> tuple[int, int]:
    return round(2 ** random.uniform(0, 13)), random.choice(_WIDTHS)


def _without_layout(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *tensors: function(*tensors)


def elementwise(random: Random) -> Problem:
    op, shape = random.choice([*_UNARY, "add", "subtract", "multiply", "divide"]), _rows(random)
    if op in _UNARY:
        attributes, stock, peer = _UNARY[op]
        return Problem(op, {"x": shape}, {}, attributes, _without_layout(stock), peer)
    stock = _without_layout(getattr(jnp, op))
    return Problem(op, {"x": shape}, {"y": shape[1:]}, {}, stock, getattr(torch, op))


def reduction(random: Random) -> Problem:
    op, axis = random.choice(list(_REDUCTIONS)), random.choice((0, 1))
    stock, peer = partial(getattr(jnp, op), axis=axis), partial(_REDUCTIONS[op], dim=axis)
    data = {"x": _rows(random)}
    return Problem(op, data, {}, {"axis": axis}, _without_layout(stock), peer, has_samples=axis > 0)


def softmax(random: Random) -> Problem:
    op, axis = random.choice(("softmax", "log_softmax")), random.choice((-1, -1, -1, 1))
    stock, peer = partial(getattr(jax.nn, op), axis=axis), partial(getattr(torch, op), dim=axis)
    shape = _rows(random) if axis < 0 else random_image(random)
    return Problem(op, {"x": shape}, {}, {"axis": axis}, _without_layout(stock), peer)


def row_norm(random: Random) -> Problem:
    op, shape = random.choice(("layer_norm", "rms_norm")), _rows(random)

    def stock(_: bool, x: Array, scale: Array, bias: Array | None = None) -> Array:
        y = x.astype(jnp.float32)
        if bias is None:
            return (y * lax.rsqrt((y**2).mean(-1, keepdims=True) + 1e-5) * scale).astype(x.dtype)
        y = (y - y.mean(-1, keepdims=True)) * lax.rsqrt(y.var(-1, keepdims=True) + 1e-5)
        return (y * scale + bias).astype(x.dtype)

    def peer(x: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        return getattr(functional, op)(x, shape[1:], *weights, eps=1e-5)

    names = ("scale", "bias") if op == "layer_norm" else ("scale",)
    return Problem(op, {"x": shape}, dict.fromkeys(names, shape[1:]), {}, stock, peer)


def product(random: Random) -> Problem:
    (rows, inner), columns = _rows(random), random.choice(_WIDTHS)
    count = rows * inner * columns
    if random.random() < 0.25:
        batch = random.choice((4, 12, 32))
        data = {"x": (batch, rows, inner), "y": (batch, inner, columns)}
        stock = _without_layout(jnp.matmul)
        return Problem("matmul", data, {}, {}, stock, torch.bmm, products=batch * count)
    op, x, y = random.choice((("matmul", "x", "y"), ("fc", "input", "w")))
    return Problem(
        op,
        {x: (rows, inner)},
        {y: (inner, columns), "bias": (columns,)},
        {},
        lambda _, x, y, bias: x @ y + bias,
        lambda x, y, bias: torch.addmm(bias, x, y),
        products=count,
    )


def attention(random: Random) -> Problem:
    batch, length = random.choice((1, 2, 8)), round(2 ** random.uniform(3, 10))
    shape = batch, length, random.choice((1, 4, 8, 12)), random.choice((32, 64, 128))
    is_causal = random.random() < 0.5

    def peer(*tensors: torch.Tensor) -> torch.Tensor:
        heads = (each.transpose(1, 2) for each in tensors)
        return functional.scaled_dot_product_attention(*heads, is_causal=is_causal).transpose(1, 2)

    return Problem(
        "scaled_dot_product_attention",
        dict.fromkeys(("query", "key", "value"), shape),
        {},
        {"is_causal": is_causal},
        _without_layout(partial(jax.nn.dot_product_attention, is_causal=is_causal)),
        peer,
        products=2 * length * math.prod(shape),
    )


def recurrent(random: Random) -> Problem:
    op, gates = random.choice((("lstm", 4), ("gru", 3)))
    batch, steps, hidden = (random.choice(each) for each in ((1, 8, 32), (8, 50), (32, 128, 256)))

    def stock(_: bool, x: Array, weight_ih: Array, weight_hh: Array) -> Array:
        def step(state: tuple[Array, Array], given: Array) -> Any:
            h, c = state
            a, b = jnp.split(given, gates, -1), jnp.split(h @ weight_hh[0, 0].T, gates, -1)
            first, second = (jax.nn.sigmoid(a[gate] + b[gate]) for gate in (0, 1))
            if op == "gru":
                h = second * h + (1 - second) * jnp.tanh(a[2] + first * b[2])
            else:
                c = second * c + first * jnp.tanh(a[2] + b[2])
                h = jax.nn.sigmoid(a[3] + b[3]) * jnp.tanh(c)
            return (h, c), h

        start = jnp.zeros((len(x), hidden), x.dtype)
        return lax.scan(step, (start, start), x.swapaxes(0, 1) @ weight_ih[0].T)[1].swapaxes(0, 1)

    def peer(x: torch.Tensor, weight_ih: torch.Tensor, weight_hh: torch.Tensor) -> torch.Tensor:
        start, weights = x.new_zeros(1, len(x), hidden), [weight_ih[0], weight_hh[0, 0]]
        state = (start, start) if op == "lstm" else start
        return getattr(torch, op)(x, state, weights, False, 1, 0.0, x.requires_grad, False, True)[0]

    matrix = 1, gates * hidden, hidden
    weights = {"weight_ih": matrix, "weight_hh": (1, *matrix)}
    count = 2 * batch * steps * math.prod(matrix)
    return Problem(op, {"x": (batch, steps, hidden)}, weights, {}, stock, peer, products=count)


def resize(random: Random) -> Problem:
    method = random.choice(("nearest", "bilinear"))
    corners = {"align_corners": False} if method == "bilinear" else {}

    def stock(last: bool, x: Array) -> Array:
        factors = (1, 2, 2, 1) if last else (1, 1, 2, 2)
        return jax.image.resize(x, [n * f for n, f in zip(x.shape, factors, strict=True)], method)

    return Problem(
        f"{method}_interp",
        {"x": random_image(random)},
        {},
        {"scale": 2, "align_corners": False} | ({"align_mode": 0} if corners else {}),
        stock,
        partial(functional.interpolate, scale_factor=2, mode=method, **corners),
        has_layout=True,
    )


def across_channels(random: Random) -> Problem:
    shape = random_image(random)
    group = math.gcd(shape[1], 4)

    def lrn(last: bool, x: Array) -> Array:
        window = (1, 1, 1, 5) if last else (1, 5, 1, 1)
        return (
            x
            * (2 + 1e-4 * lax.reduce_window(x * x, 0.0, lax.add, window, (1,) * 4, "SAME")) ** -0.75
        )

    def shuffle(last: bool, x: Array) -> Array:
        axis = 3 if last else 1
        grouped = x.reshape(*x.shape[:axis], group, -1, *x.shape[axis + 1 :])
        return grouped.swapaxes(axis, axis + 1).reshape(x.shape)

    def prelu(last: bool, x: Array, alpha: Array) -> Array:
        return jnp.where(x >= 0, x, x * per_channel(alpha, last, 4))

    def average(last: bool, x: Array) -> Array:
        return x.mean((1, 2) if last else (2, 3), keepdims=True)

    choices: list[tuple[str, dict[str, Any], dict[str, Any], Any, Any]] = [
        ("lrn", {}, {}, lrn, partial(functional.local_response_norm, size=5, alpha=5e-4, k=2)),
        (
            "shuffle_channel",
            {},
            {"group": group},
            shuffle,
            partial(torch.channel_shuffle, groups=group),
        ),
        ("prelu", {"alpha": shape[1:2]}, {"mode": "channel"}, prelu, functional.prelu),
        (
            "adaptive_pool2d",
            {},
            {"output_size": 1},
            average,
            partial(functional.adaptive_avg_pool2d, output_size=1),
        ),
    ]
    op, weights, attributes, stock, peer = random.choice(choices)
    return Problem(op, {"x": shape}, weights, attributes, stock, peer, has_layout=True)


FAMILIES = (
    elementwise,
    reduction,
    softmax,
    row_norm,
    product,
    attention,
    recurrent,
    resize,
    across_channels,
)
