"""Recurrent layers, one sample and one step at a time."""

import numpy as np

from .activation import sigmoid


def lstm_step(x, h, state):
    i, f, g, o = np.split(x + h, 4)
    c = sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def gru_step(x, h, state):
    (xr, xz, xc), (hr, hz, hc) = np.split(x, 3), np.split(h, 3)
    candidate = np.tanh(xc + sigmoid(xr + hr) * hc)
    return (candidate + sigmoid(xz + hz) * (state[0] - candidate),)


def run(
    step, initial, x, weight_ih, weight_hh, bias_ih=None, bias_hh=None, weight_ih_stacked=(),
    sequence_length=None, time_major=False,
):  # fmt: skip
    x = x.swapaxes(0, 1) if time_major else x
    (batch, steps, _), (layers, directions, gates, hidden) = x.shape, weight_hh.shape
    zeros = np.zeros((layers, directions, batch, hidden))
    states = np.stack([zeros if each is None else each for each in initial], -2)
    for layer, weights in enumerate([weight_ih, *weight_ih_stacked]):
        y = np.zeros((batch, steps, directions, hidden))
        for direction, sample in np.ndindex(directions, batch):
            at, state = (layer, direction), states[layer, direction, sample]
            b_x, b_h = (np.zeros(gates) if b is None else b[at] for b in (bias_ih, bias_hh))
            times = range(steps if sequence_length is None else sequence_length[sample])
            for t in reversed(times) if direction else times:
                given = weights[direction] @ x[sample, t] + b_x
                state[:] = step(given, weight_hh[at] @ state[0] + b_h, state)
                y[sample, t, direction] = state[0]
        x = y.reshape(batch, steps, directions * hidden)
    return x.swapaxes(0, 1) if time_major else x, *np.moveaxis(states, -2, 0)


ORACLES = {
    "lstm": lambda initial_h=None, initial_c=None, **rest: run(
        lstm_step, (initial_h, initial_c), **rest
    ),
    "gru": lambda initial_h=None, **rest: run(gru_step, (initial_h,), **rest),
}
