"""LSTM and GRU layers, with the tensors of the ops `lstm` and `gru`.

Each layer is a primitive of its own, because oneDNN's stack never mixes the two directions.
"""

from collections.abc import Sequence

import numpy as np

from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps
from ..runtime.tensor import Tensor
from . import linear, primitive

#: The gate that tanh is applied to, in both cells.
_CANDIDATE = 2


@kernel
def forward(
    plan: Plan,
    *,
    x: Tensor,
    weight_ih: Tensor,
    weight_ih_stacked: Tensor | None,
    weight_hh: Tensor,
    bias_ih: Tensor | None,
    bias_hh: Tensor | None,
    initial: Sequence[Tensor | None],
    out: Tensor,
    final: Sequence[Tensor | None],
    time_major: bool,
) -> None:
    """A state of two parts makes an LSTM, and one of one part a GRU."""
    plan.require_float32(x)
    plan.require(out, "only the final state is wanted")
    layers, directions, _, hidden = weight_hh.shape
    src, out = (each if time_major else each.swapaxes(0, 1) for each in (x, out))
    is_lstm, state = len(initial) == 2, (layers, directions, src.shape[1], hidden)
    plan.prefer(
        weight_hh.is_constant or src.shape[1] >= 4, "so small a batch does not repay packing"
    )
    if any(initial):  # oneDNN takes all of the state or none
        initial = [each or plan.literal(np.zeros(state)) for each in initial]
    final = [each or plan.scratch(state) for each in final]
    for layer in range(layers):
        first = weight_ih_stacked[layer - 1] if layer and weight_ih_stacked else weight_ih
        weights = [_by_gate(each, hidden) for each in (first, weight_hh[layer])]
        biases = [
            each[layer] if each else _zeros(plan, first.shape[:2]) for each in (bias_ih, bias_hh)
        ]
        bias = _bias(plan, weights, [_by_gate(each, hidden) for each in biases], is_lstm)
        weights = weights if is_lstm else [_update_first(plan, each) for each in weights]
        dst = out if layer == layers - 1 else plan.scratch(out.shape)
        states = {
            f"{side}_{name}": tensor[layer : layer + 1]
            for side, parts in (("src", initial), ("dst", final))
            for name, tensor in zip(("iter", "iter_c"), parts, strict=False)
            if tensor
        }
        primitive.add(
            plan,
            "lstm_forward" if is_lstm else "lbr_gru_forward",
            direction="unidirectional_left2right" if directions == 1 else "bidirectional_concat",
            src_layer=src,
            weights_layer=weights[0].transpose((0, 3, 1, 2))[None],
            weights_iter=weights[1].transpose((0, 3, 1, 2))[None],
            bias=bias[None],
            dst_layer=dst,
            **states,
        )
        src = dst


def _by_gate(tensor: Tensor, hidden: int) -> Tensor:
    """(directions, gates, hidden, ...)."""
    return tensor.reshape((tensor.shape[0], -1, hidden, *tensor.shape[2:]))


def _zeros(plan: Plan, shape: Sequence[int]) -> Tensor:
    return plan.literal(np.zeros(shape))


def _update_first(plan: Plan, tensor: Tensor) -> Tensor:
    """oneDNN has a GRU's first two gates the other way round."""
    swapped = plan.scratch(tensor.shape)
    for to, source in enumerate((1, 0, 2)):
        primitive.copy(plan, tensor[:, source], swapped[:, to])
    return swapped


def _bias(plan: Plan, weights: Sequence[Tensor], biases: Sequence[Tensor], is_lstm: bool) -> Tensor:
    """oneDNN's bias: the sum of the two, except that a GRU's candidate keeps them apart.

    oneDNN's sigmoid turns NaN into a number, and its tanh does not. So zero times each weight and
    bias of a unit is added to its candidate's bias, and a NaN among them reaches the output.
    """
    directions, gates, hidden = biases[0].shape
    total = plan.scratch(biases[0].shape)
    primitive.add(plan, "binary", alg_kind="binary_add", src0=biases[0], src1=biases[1], dst=total)
    probe = total.reshape((1, -1))
    for each in weights:
        matrix = each.reshape((-1, each.shape[-1])).swapaxes(0, 1)
        before, probe = probe, plan.scratch(probe.shape)
        linear.product(
            plan, _zeros(plan, (1, each.shape[-1])), matrix, probe, PostOps(residual=before)
        )
    if is_lstm:
        parts = [total[:, gate] for gate in range(4)]
    else:
        parts = [total[:, 1], total[:, 0], *(each[:, _CANDIDATE] for each in biases)]
    bias = plan.scratch((directions, 4, hidden))
    for gate, part in enumerate(parts):
        if gate != _CANDIDATE:
            primitive.copy(plan, part, bias[:, gate])
    for direction in range(directions):
        probes, own = probe.reshape(total.shape)[direction], parts[_CANDIDATE][direction]
        candidate = bias[direction, _CANDIDATE].reshape((1, hidden))
        linear.product(plan, _zeros(plan, (1, gates)), probes, candidate, PostOps(bias=own))
    return bias
