"""Stacked and bidirectional recurrent layers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .dtypes import widen

_Optional = jax.Array | None
_State = tuple[jax.Array, ...]
#: From the input's share of the gates, the hidden state's share, and the state, to the next state.
_Cell = Callable[[jax.Array, jax.Array, _State], _State]


def lstm(given: jax.Array, recurrent: jax.Array, state: _State) -> _State:
    """The state is (h, c)."""
    write, keep, candidate, read = jnp.split(given + recurrent, 4, -1)
    c = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(write) * jnp.tanh(candidate)
    return jax.nn.sigmoid(read) * jnp.tanh(c), c


def gru(given: jax.Array, recurrent: jax.Array, state: _State) -> _State:
    """The state is (h,)."""
    x, h = jnp.split(given, 3, -1), jnp.split(recurrent, 3, -1)
    reset, keep = jax.nn.sigmoid(x[0] + h[0]), jax.nn.sigmoid(x[1] + h[1])
    return (keep * state[0] + (1 - keep) * jnp.tanh(x[2] + reset * h[2]),)


def stack(
    cell: _Cell,
    x: jax.Array,
    weight_ih: jax.Array,
    weight_ih_stacked: _Optional,
    weight_hh: jax.Array,
    bias_ih: _Optional,
    bias_hh: _Optional,
    initial: Sequence[_Optional],
    lengths: _Optional,
    time_major: bool,
) -> _State:
    """The last layer's outputs, and each part of the final state."""
    y = widen(x if time_major else x.swapaxes(0, 1))
    layers, directions, gates, hidden = weight_hh.shape
    shape = layers, directions, y.shape[1], hidden

    def or_zeros(tensor: _Optional, shape: Sequence[int]) -> jax.Array:
        return jnp.zeros_like(y, shape=shape) if tensor is None else widen(tensor)

    starts = [or_zeros(each, shape) for each in initial]
    biases = [or_zeros(each, (layers, directions, gates)) for each in (bias_ih, bias_hh)]
    live = None if lengths is None else (jnp.arange(len(y))[:, None] < lengths[None])[..., None]
    finals = []
    for layer, weights in enumerate(
        [weight_ih, *(() if weight_ih_stacked is None else weight_ih_stacked)]
    ):
        outputs = []
        for direction in range(directions):
            at = layer, direction
            given = y @ widen(weights[direction]).T + biases[0][at][None, None]
            start = tuple(each[at] for each in starts)
            final, out = _scan(
                cell, given, widen(weight_hh[at]), biases[1][at], start, live, direction
            )
            finals.append(final)
            outputs.append(out)
        y = jnp.concatenate(outputs, -1)
    states = (jnp.stack(parts).reshape(shape) for parts in zip(*finals, strict=True))
    return tuple(each.astype(x.dtype) for each in (y if time_major else y.swapaxes(0, 1), *states))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 6))
def _scan(
    cell: _Cell,
    given: jax.Array,
    weights: jax.Array,
    bias: jax.Array,
    start: _State,
    live: _Optional,
    direction: int,
) -> tuple[_State, jax.Array]:
    """The final state and the outputs."""
    return _steps(cell, weights, bias, live, direction, given, None, start)[0]


@_scan.defjvp
def _scan_jvp(cell: _Cell, direction: int, primals: Any, tangents: Any) -> Any:
    """The weights' tangent enters as one product outside the loop, and so does their gradient.

    Left in the loop, the gradient would read and write a whole matrix on every step.
    """
    given, weights, bias, start, live = primals
    steps = functools.partial(_steps, cell, weights, bias, live, direction)
    results, linear, read = jax.linearize(steps, given, jnp.zeros_like(given), start, has_aux=True)
    return results, linear(tangents[0], read @ tangents[1].T + tangents[2][None, None], tangents[3])


def _steps(
    cell: _Cell,
    weights: jax.Array,
    bias: jax.Array,
    live: _Optional,
    direction: int,
    given: jax.Array,
    offsets: _Optional,
    start: _State,
) -> tuple[tuple[_State, jax.Array], jax.Array]:
    """`_scan` with `offsets` on the hidden state's shares, and the state that each step read."""

    def step(state: _State, now: tuple[jax.Array, _Optional, _Optional]) -> tuple[_State, Any]:
        share, offset, is_live = now
        recurrent = state[0] @ weights.T + bias[None]
        new = cell(share, recurrent if offset is None else recurrent + offset, state)
        if is_live is None:
            return new, (new[0], state[0])
        kept = tuple(jnp.where(is_live, *pair) for pair in zip(new, state, strict=True))
        return kept, (jnp.where(is_live, new[0], 0), state[0])

    final, (out, read) = lax.scan(step, start, (given, offsets, live), reverse=direction == 1)
    return (final, out), read
