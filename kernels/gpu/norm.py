"""Batch and group norm with a fused residual and ReLU or SiLU, and the gradients.

Each direction makes two passes over the data: one for sums, and one that writes the result.
The activation's argument is computed again, not stored.
"""

import math

import jax
import jax.numpy as jnp
from jax import lax

from ..runtime.arguments import Norm, NormGradient
from ..runtime.call import Operand
from ..runtime.plan import kernel
from ..runtime.records import Activation
from .plan import Plan
from .sweep import Sweep

_DTYPES = ("float32", "bfloat16", "float16")


@kernel
def forward(plan: Plan, call: Norm[Operand]) -> None:
    plan.require(
        not (call.post_ops.scale or call.post_ops.bias), "a norm has its own scale and bias"
    )
    norm = _Norm(plan, call.src, call.groups, call.post_ops.activation)
    tensors = norm.read(x=call.src, residual=call.post_ops.residual)
    if call.given_mean and call.given_variance:
        statistics = plan.read(call.given_mean), plan.read(call.given_variance)
    else:
        statistics = norm.sweep.moments(tensors["x"], norm.groups)
        for tensor, value in zip((call.mean, call.variance), statistics, strict=True):
            if tensor:
                plan.write(tensor, value)

    def normalise(residual: jax.Array | None = None, **values: jax.Array) -> list[jax.Array]:
        y = _affine(**values)
        return [norm.activate(y if residual is None else y + residual)]

    if call.dst:
        coefficients, _ = norm.coefficients(*statistics, call.scale, call.bias, call.epsilon)
        (out,) = norm.sweep.map("normalise", normalise, tensors, coefficients, [call.dst.dtype])
        plan.write(call.dst.channels_last(), out)


@kernel
def backward(plan: Plan, call: NormGradient[Operand]) -> None:
    plan.require(call.mean and call.variance, "the statistics were not saved")
    norm = _Norm(plan, call.src, call.groups, call.activation)
    if call.has_residual and call.activation:
        recoverable = call.dst and call.activation.algorithm == "relu"
        plan.require(recoverable, "the activation's slope cannot be told from its result")
    tensors = norm.read(x=call.src, change=call.diff_dst, out=call.dst)
    coefficients, inverse = norm.coefficients(
        plan.read(call.mean), plan.read(call.variance), call.scale, call.bias, call.epsilon
    )

    def undo(change: jax.Array, out: jax.Array | None = None, **values: jax.Array) -> jax.Array:
        """The gradient before the activation. ReLU's result is positive where its argument is."""
        return norm.pull_back(change, _affine(**values) if out is None else out)

    def terms(**values: jax.Array) -> list[jax.Array]:
        change = undo(**values)
        return [change, change * (values["x"] - values["centre"])]

    plain, weighted = norm.sweep.sums("gradient_sums", terms, tensors, coefficients, 2)
    for tensor, sums in ((call.diff_bias, plain), (call.diff_scale, weighted * inverse)):
        if tensor:
            plan.write(tensor, sums.sum(0))
    if not call.fixed_statistics:
        coefficients["offset"] = norm.average(plain * coefficients["factor"])
        coefficients["slope"] = norm.average(weighted * coefficients["factor"]) * inverse**2

    def gradients(
        offset: jax.Array | None = None, slope: jax.Array | None = None, **values: jax.Array
    ) -> list[jax.Array]:
        change = undo(**values)
        to_src = change * values["factor"]
        if offset is not None and slope is not None:
            to_src -= offset + slope * (values["x"] - values["centre"])
        return [
            each
            for each, tensor in ((to_src, call.diff_src), (change, call.diff_residual))
            if tensor
        ]

    if outputs := [each for each in (call.diff_src, call.diff_residual) if each]:
        dtypes = [each.dtype for each in outputs]
        results = norm.sweep.map("gradients", gradients, tensors, coefficients, dtypes)
        for tensor, value in zip(outputs, results, strict=True):
            plan.write(tensor.channels_last(), value)


def _affine(x: jax.Array, centre: jax.Array, factor: jax.Array, bias: jax.Array) -> jax.Array:
    return (x - centre) * factor + bias


class _Norm:
    """A norm whose statistics are (samples, groups). Batch norm has one sample."""

    def __init__(
        self, plan: Plan, src: Operand, groups: int | None, activation: Activation | None
    ) -> None:
        if activation and activation != Activation("relu") and activation.algorithm != "swish":
            plan.require(False, f"applies only relu and swish, got {activation}")
        plan.doubt = 'not yet measured on a card; implementation="gpu" selects it'
        samples, channels = src.shape[0] if groups else 1, src.shape[1]
        self.sweep = Sweep.of(plan, samples, math.prod(src.shape) // samples, channels)
        self.groups = groups or channels
        self._plan, self._activation = plan, activation

    def read(self, **tensors: Operand | None) -> dict[str, jax.Array]:
        """The tensors that are present, with channels last."""
        present = {name: each for name, each in tensors.items() if each}
        for each in present.values():
            self._plan.require(each.dtype in _DTYPES, f"no {each.dtype} version")
        return {name: self._plan.read(each.channels_last()) for name, each in present.items()}

    def coefficients(
        self,
        mean: jax.Array,
        variance: jax.Array,
        scale: Operand | None,
        bias: Operand | None,
        epsilon: float,
    ) -> tuple[dict[str, jax.Array], jax.Array]:
        """The arguments of `_affine`, and one over the standard deviation."""
        centre, inverse = self._spread(mean), lax.rsqrt(self._spread(variance) + epsilon)
        gain, offset = (
            self._plan.read(each).astype(jnp.float32)[None] if each else jnp.full_like(centre, unit)
            for each, unit in ((scale, 1), (bias, 0))
        )
        return {"centre": centre, "factor": inverse * gain, "bias": offset}, inverse

    def average(self, sums: jax.Array) -> jax.Array:
        """Sums for each channel as the mean over its group."""
        count = self.sweep.rows * self.sweep.width // self.groups
        return self._spread(sums.reshape(len(sums), self.groups, -1).sum(-1) / count)

    def activate(self, y: jax.Array) -> jax.Array:
        if self._activation is None:
            return y
        if self._activation.algorithm == "relu":
            return jnp.where(y < 0, 0, y)  # keeps NaN
        return y * _sigmoid(self._activation.alpha * y)

    def pull_back(self, change: jax.Array, y: jax.Array) -> jax.Array:
        """`change` times the slope of `activate` at `y`."""
        if self._activation is None:
            return change
        if self._activation.algorithm == "relu":
            return jnp.where(y > 0, change, 0)
        y = self._activation.alpha * y
        gate = _sigmoid(y)
        return change * gate * (1 + y * (1 - gate))

    def _spread(self, statistic: jax.Array) -> jax.Array:
        """A value for each group as one for each channel."""
        statistic = statistic.astype(jnp.float32).reshape(-1, self.groups)
        return jnp.repeat(statistic, self.sweep.channels // self.groups, axis=1)


def _sigmoid(y: jax.Array) -> jax.Array:
    return 1 / (1 + jnp.exp(-y))
