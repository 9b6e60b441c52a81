"""Attention and its gradients, a few heads at a time, so that the scores stay in the cache.

Tensors are (batch, length, heads, depth). oneDNN multiplies, and a Halide pipeline scales, masks
and normalises the scores in place.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..halide import rows
from ..runtime.plan import Plan, kernel
from ..runtime.tensor import Tensor
from . import primitive

#: Each piece costs a few steps to plan and to launch, so pieces grow past the cache instead.
_MOST_PIECES = 128
#: Below this, launching the steps takes longer than XLA's whole computation.
_FEWEST_SCORES = 1 << 13


@kernel
def forward(
    plan: Plan,
    *,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: Tensor,
    scale: float,
    is_causal: bool,
) -> None:
    """`out = softmax(query @ key.T * scale) @ value`."""
    plan.require_float32(query, key, value, out)
    for piece in _pieces(plan, query, key, mask, scale, is_causal, buffers=1):
        weights = piece.weights(query, key)
        _multiply(plan, weights, piece.of_keys(value), piece.of_queries(out))


@kernel
def backward(
    plan: Plan,
    *,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out_grad: Tensor,
    query_grad: Tensor | None,
    key_grad: Tensor | None,
    value_grad: Tensor | None,
    scale: float,
    is_causal: bool,
) -> None:
    """The gradients of `forward`. The weights are computed again, not stored."""
    plan.require_float32(query, key, value, out_grad, query_grad, key_grad, value_grad)
    plan.require(key.shape[2] == query.shape[2], "the gradients sum over heads that share a key")
    for piece in _pieces(plan, query, key, mask, scale, is_causal, buffers=2):
        weights, change = piece.weights(query, key), piece.scores[1]
        diff = piece.of_queries(out_grad)
        if value_grad:
            _multiply(plan, weights.swapaxes(2, 3), diff, piece.of_keys(value_grad))
        if query_grad or key_grad:
            _multiply(plan, diff, piece.of_keys(value).swapaxes(2, 3), change)
            piece.by_row("attention_gradient", out=weights, diff=change, dst=change)
        if query_grad:
            _multiply(plan, change, piece.of_keys(key), piece.of_queries(query_grad))
        if key_grad:
            _multiply(plan, change.swapaxes(2, 3), piece.of_queries(query), piece.of_keys(key_grad))


@dataclass(frozen=True)
class _Piece:
    """Some heads of some samples. Its views are (samples, heads, length, depth)."""

    plan: Plan
    samples: slice
    heads: slice
    key_heads: slice
    scores: Tensor
    masking: dict[str, Tensor | float]

    def of_queries(self, tensor: Tensor) -> Tensor:
        return tensor.swapaxes(1, 2)[self.samples, self.heads]

    def of_keys(self, tensor: Tensor) -> Tensor:
        return tensor.swapaxes(1, 2)[self.samples, self.key_heads]

    def by_row(self, name: str, **tensors: Tensor) -> None:
        rows.add(self.plan, name, self.scores.shape[-1], self.masking, **tensors)

    def weights(self, query: Tensor, key: Tensor) -> Tensor:
        """Appends the steps that compute the attention weights."""
        scores = self.scores[0]
        _multiply(self.plan, self.of_queries(query), self.of_keys(key).swapaxes(2, 3), scores)
        self.by_row("attention", src=scores, dst=scores)
        return scores


def _pieces(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    mask: Tensor | None,
    scale: float,
    is_causal: bool,
    buffers: int,
) -> Iterator[_Piece]:
    """Pieces of equal size, which share `buffers` tensors of scores."""
    batch, queries, heads, _ = query.shape
    keys, group = key.shape[1], heads // key.shape[2]
    plan.require(not mask or mask.shape[-1:] == (keys,), "the mask is the same for all keys")
    plan.prefer(batch * heads * queries * keys >= _FEWEST_SCORES, "so few scores are faster inline")
    allowed = replace(mask, dtype="uint8") if mask else plan.literal(np.ones(keys), "uint8")
    allowed = allowed.broadcast_to((batch, heads, queries, keys))

    fitting = plan.threads * plan.cache_bytes // (4 * buffers * queries * keys)
    wanted = max(fitting, plan.threads, batch * heads // _MOST_PIECES)
    width = _largest_divisor(heads if group == 1 else group, wanted)
    depth = _largest_divisor(batch, wanted // width)
    scores = plan.scratch((buffers, depth, width, queries, keys))
    numbers = {"reach": 0 if is_causal else keys, "scale": scale}
    for sample, head in itertools.product(range(0, batch, depth), range(0, heads, width)):
        where = slice(sample, sample + depth), slice(head, head + width)
        key_heads = where[1] if group == 1 else slice(head // group, head // group + 1)
        yield _Piece(plan, *where, key_heads, scores, {"mask": allowed[where], **numbers})


def _largest_divisor(number: int, limit: int) -> int:
    return max(each for each in range(1, min(number, limit) + 1) if number % each == 0)


def _multiply(plan: Plan, x: Tensor, y: Tensor, out: Tensor) -> None:
    primitive.add(plan, "matmul", src=x, weights=y, dst=out)
