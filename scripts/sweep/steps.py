"""A case as three calls on the same values: jax-bridge, stock JAX and PyTorch."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import lax

import jax_bridge
from scripts.benchmark.workload import Arrays, Step

from .problem import Case

_PASSES = 3  # of a loop
_Function = Callable[[Sequence[Any], Sequence[Any]], Any]  # of the weights and the data


class Steps:
    """With gradients, a step gives the result and the gradient to each tensor."""

    def __init__(self, case: Case) -> None:
        self._case, self._problem = case, case.problem
        stack = (_PASSES,) * (case.way == "scan")
        self._data = [
            self._draw((*stack, *self._stored(shape)), seed)
            for seed, shape in enumerate(self._problem.data.values())
        ]
        self._weights = [self._weight(*each) for each in self._problem.weights.items()]
        self._moving = len(self._weights) - len(self._problem.fixed)
        out = jax.eval_shape(self._repeated(self._plain), self._weights, self._data)
        self._change = self._draw(out.shape, seed=9)

    def bridge(self) -> Step:
        way = self._case.way
        if way == "freeze":
            frozen = jax_bridge.freeze(self._plain, self._on_device(self._weights))
            return self._jax_step(lambda _, data, change: [frozen(data)])
        function = jax_bridge.accelerate(self._plain) if way == "accelerate" else self._op()
        whole = self._with_gradients(self._repeated(function))
        return self._jax_step(whole if way == "eager" else jax.jit(whole))

    def stock(self) -> Step:
        return self._jax_step(jax.jit(self._with_gradients(self._repeated(self._plain))))

    def pytorch(self) -> Step:
        """PyTorch gets the same memory order, and does `vmap` as one batch."""
        case, function = self._case, self._problem.torch
        names = [*self._problem.weights, *self._problem.data]
        tensors = [
            self._tensor(*each) for each in zip(names, (*self._weights, *self._data), strict=True)
        ]
        weights, data = tensors[: len(self._weights)], tensors[len(self._weights) :]
        moving = [*weights[: self._moving], *data] if case.gradients else []
        change = self._tensor("out", self._change)
        for each in moving:
            each.requires_grad_()

        def run() -> list[torch.Tensor]:
            if case.way == "scan":
                out = torch.stack([function(*each, *weights) for each in zip(*data, strict=True)])
            elif case.way == "fori_loop":
                out = functools.reduce(lambda x, _: function(x, *weights), range(_PASSES), data[0])
            else:
                out = function(*data, *weights)
            return [out, *torch.autograd.grad(out, moving, change)] if moving else [out]

        def read(results: Sequence[torch.Tensor]) -> Arrays:
            order = ["out", *names[: self._moving], *self._problem.data]
            return _numbered(
                each.detach().float().numpy().transpose(np.argsort(self._axes(name, each.ndim)))
                for name, each in zip(order, results, strict=False)
            )

        return Step(run, read)

    def _plain(self, weights: Sequence[Any], data: Sequence[Any]) -> Any:
        return self._problem.stock(self._case.channels_last, *data, *weights)

    def _op(self) -> _Function:
        problem = self._problem
        op, attributes = getattr(jax_bridge.ops, problem.op), dict(problem.attributes)
        if self._case.channels_last:
            attributes["data_format"] = "NHWC"
            attributes |= {"filter_format": "HWIO"} if "filter" in problem.weights else {}
        names = (*problem.data, *problem.weights)

        def call(weights: Sequence[Any], data: Sequence[Any]) -> Any:
            out = op(**dict(zip(names, (*data, *weights), strict=True)), **attributes)
            return out[0] if isinstance(out, tuple) else out

        return call

    def _repeated(self, function: _Function) -> _Function:
        def by_sample(weights: Sequence[Any], data: Sequence[Any]) -> Any:
            return jax.vmap(lambda one: function(weights, [each[None] for each in one])[0])(data)

        def in_loop(weights: Sequence[Any], data: Sequence[Any]) -> Any:
            return lax.scan(lambda _, now: (None, function(weights, now)), None, data)[1]

        def on_itself(weights: Sequence[Any], data: Sequence[Any]) -> Any:
            return lax.fori_loop(0, _PASSES, lambda _, x: function(weights, [x]), data[0])

        ways = {"vmap": by_sample, "scan": in_loop, "fori_loop": on_itself}
        return ways.get(self._case.way, function)

    def _with_gradients(self, function: _Function) -> Callable[..., list[Any]]:
        def whole(weights: list[Any], data: list[Any], change: Any) -> list[Any]:
            if not self._case.gradients:
                return [function(weights, data)]
            moving, fixed = weights[: self._moving], weights[self._moving :]
            out, pullback = jax.vjp(lambda w, x: function([*w, *fixed], x), moving, data)
            return [out, *jax.tree.leaves(pullback(change))]

        return whole

    def _jax_step(self, whole: Callable[..., list[Any]]) -> Step:
        arguments = self._on_device((self._weights, self._data, self._change))

        # All the results of a program become ready together.
        def run() -> list[Any]:
            results = whole(*arguments)
            results[0].block_until_ready()
            return results

        return Step(run, _numbered)

    def _on_device(self, tree: Any) -> Any:
        return jax.device_put(jax.tree.map(lambda x: x.astype(jnp.dtype(self._case.dtype)), tree))

    def _tensor(self, name: str, array: np.ndarray) -> torch.Tensor:
        tensor = torch.tensor(array).to(getattr(torch, self._case.dtype))
        tensor = tensor.permute(self._axes(name, array.ndim))
        if name == "filter" and self._case.channels_last:
            return (
                tensor.movedim(1, -1).contiguous().movedim(-1, 1)
                if array.ndim > 3
                else tensor.contiguous()
            )
        return tensor

    def _axes(self, name: str, rank: int) -> tuple[int, ...]:
        """The permutation from a tensor as JAX stores it to PyTorch's order of axes."""
        if not self._case.channels_last or rank < 3:
            return tuple(range(rank))
        if name == "filter":
            return rank - 1, rank - 2, *range(rank - 2)
        first = 1 + (self._case.way == "scan")
        return *range(first), rank - 1, *range(first, rank - 1)

    def _stored(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0], *shape[2:], shape[1]) if self._case.channels_last else shape

    def _weight(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        seed = 3 + list(self._problem.weights).index(name)
        if len(shape) == 1:
            return 0.5 + np.abs(self._draw(shape, seed))
        fan_in = math.prod(shape[1:]) if name == "filter" else shape[-1]
        if name == "filter" and self._case.channels_last:
            shape = (*shape[2:], shape[1], shape[0])
        return self._draw(shape, seed) / np.float32(math.sqrt(fan_in))

    @staticmethod
    def _draw(shape: tuple[int, ...], seed: int) -> np.ndarray:
        return np.resize(_noise(seed)[: math.prod(shape)], shape)


@functools.cache
def _noise(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(1_000_003, np.float32)


def _numbered(arrays: Any) -> Arrays:
    return {str(index): np.asarray(each, np.float32) for index, each in enumerate(arrays)}
