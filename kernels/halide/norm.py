"""Batch, group, instance and layer norm with a fused residual and activation, and the gradients.

Each direction makes two passes over the data: one for sums, and one that writes the result.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.arguments import Norm, NormGradient
from ..runtime.plan import Plan, kernel
from ..runtime.records import Activation, PostOps
from ..runtime.tensor import Tensor
from . import epilogue, layer_norm, pipeline, sums, tasks
from .epilogue import filled
from .norm_forms import FUSED_FORMS

#: The sums of a sample take as many bytes as this many of its rows.
_FEWEST_ROWS = 4


@kernel
def forward(plan: Plan, call: Norm[Tensor]) -> None:
    src, dst, (_, _, residual, activation) = call.src, call.dst, call.post_ops
    plan.require_float32(call.scale, call.bias, call.given_mean, call.given_variance)
    plan.require(
        not (call.post_ops.scale or call.post_ops.bias), "a norm has its own scale and bias"
    )
    plan.require(bool(call.given_mean) == bool(call.given_variance), "only one statistic is given")
    norm = _Norm.of(plan, call.groups, src, dst, residual)
    mean = norm.statistic(call.given_mean or call.mean)
    variance = norm.statistic(call.given_variance or call.variance)
    if not call.given_mean and layer_norm.serves(plan, src, call.groups):
        steps = PostOps(call.scale, call.bias, residual, activation)
        return layer_norm.forward(plan, src, dst, mean[:, 0], variance[:, 0], call.epsilon, steps)
    if not call.given_mean:
        moments = norm.partial_sums("moments", src=norm.view(src))
        norm.by_group("statistics", sums=moments, mean=mean, variance=variance)
    centre, factor, _ = norm.coefficients(mean, variance, call.scale, call.epsilon)
    fused = epilogue.form_of(plan, activation)[0] in FUSED_FORMS
    form, parameters = epilogue.form_of(plan, activation if fused else None)
    norm.by_element(
        f"normalize_{form}",
        dst=norm.view(dst),
        residual=norm.view(residual) if residual else norm.zeros(),
        **norm.affine(src, centre, factor, call.bias),
        **parameters,
    )
    if not fused:
        whole = dst.in_memory_order()
        epilogue.finish(plan, whole, whole, PostOps(activation=activation))


@kernel
def backward(plan: Plan, call: NormGradient[Tensor]) -> None:
    """The activation's argument is computed again, not stored."""
    src, diff_dst, diff_src, activation = call.src, call.diff_dst, call.diff_src, call.activation
    plan.require_float32(call.scale, call.bias, call.diff_scale, call.diff_bias)
    norm = _Norm.of(plan, call.groups, src, call.dst, diff_dst, diff_src, call.diff_residual)
    mean, variance = norm.statistic(call.mean), norm.statistic(call.variance)
    is_lone = mean.size == src.size and not call.fixed_statistics
    plan.require(not is_lone, "the gradient of a lone value is zero, which rounding would miss")
    if call.diff_residual or (call.has_residual and activation):
        diff_dst = _undo_activation(norm, activation, call.dst, diff_dst, call.diff_residual)
        activation = None
    if not (call.fixed_statistics or activation) and layer_norm.serves(plan, src, call.groups):
        return layer_norm.backward(
            plan,
            call.scale or filled(plan, 1, src.shape[1:]),
            diff_src,
            call.diff_scale,
            call.diff_bias,
            src,
            diff_dst=diff_dst,
            mean=mean[:, 0],
            variance=variance[:, 0],
            epsilon=call.epsilon,
        )
    form, parameters = epilogue.form_of(plan, activation)
    plan.require(form in FUSED_FORMS, f"no pipeline has the derivative of {form}")
    centre, factor, inverse = norm.coefficients(mean, variance, call.scale, call.epsilon)
    values = {
        "diff_dst": norm.view(diff_dst),
        **norm.affine(src, centre, factor, call.bias),
        **parameters,
    }
    correction = None
    if call.diff_scale or call.diff_bias or (diff_src and not call.fixed_statistics):
        parts = norm.partial_sums(f"gradient_sums_{form}", **values)
        sums.total(plan, parts, 0, call.diff_bias)
        sums.total(plan, parts, 1, call.diff_scale, inverse)
        if diff_src and not call.fixed_statistics:
            correction = norm.corrections(parts, factor, inverse)
    if diff_src:
        norm.gradient(form, diff_src, correction, **values)


@kernel
def channel_sums(plan: Plan, *, x: Tensor, y: Tensor | None, out: Tensor) -> None:
    """`out[c]` = the sum over all other axes of `x`, or of `x * y`."""
    plan.require_float32(out)
    norm = _Norm.of(plan, None, x, y)
    if y:
        values = {**norm.affine(y), **epilogue.form_of(plan, None)[1], "diff_dst": norm.view(x)}
        sums.total(plan, norm.partial_sums("gradient_sums_linear", **values), 1, out)
    else:
        sums.total(plan, norm.partial_sums("moments", src=norm.view(x)), 0, out)


@dataclass(frozen=True)
class _Norm:
    """A norm over (samples, rows, C), whose statistics are (samples, groups)."""

    plan: Plan
    shape: tuple[int, int, int]
    groups: int
    dtype: str
    #: For channels first in memory, the batch. The data's view keeps that axis in a batch norm too.
    planes: int = 0

    @classmethod
    def of(cls, plan: Plan, groups: int | None, src: Tensor, *alike: Tensor | None) -> "_Norm":
        dtype = pipeline.storage(plan, src, *alike)
        samples, channels = src.shape[0] if groups else 1, src.shape[1]
        plan.require(channels % (groups or 1) == 0, "the groups do not divide the channels")
        rows = src.size // (samples * channels)
        plan.prefer(
            rows >= _FEWEST_ROWS or samples == 1 or layer_norm.serves(plan, src, groups),
            "the sums of each sample would outweigh its data",
        )
        planes, length = src.shape[0] * src.is_planar, math.prod(src.shape[2:])
        if planes:
            plan.require(length >= tasks.MOST_LANES, "a plane does not fill a vector")
            plan.prefer(length >= 3 * plan.target.lanes, "so short a plane is mostly tail")
        return cls(plan, (samples, rows, channels), groups or channels, dtype, planes)

    @property
    def data_shape(self) -> tuple[int, int, int]:
        samples, rows, channels = self.shape
        return (self.planes, samples * rows // self.planes, channels) if self.planes else self.shape

    def view(self, tensor: Tensor) -> Tensor:
        view, axis = tensor.channels_last().reshape(self.data_shape), 1 if self.planes else 2
        self.plan.require(view.strides[axis] == 1 or view.shape[axis] == 1, "layouts differ")
        return view

    def zeros(self) -> Tensor:
        """A view that stands for an absent tensor."""
        samples, rows, channels = self.data_shape
        if self.planes:
            return filled(self.plan, 0, (samples, channels, rows), self.dtype).swapaxes(1, 2)
        return filled(self.plan, 0, self.shape, self.dtype)

    def spread(self, values: Tensor) -> Tensor:
        """Values for each sample of the statistics, as values for each sample of the data."""
        return values.broadcast_to((self.data_shape[0], *values.shape[1:]))

    def statistic(self, tensor: Tensor | None) -> Tensor:
        """A mean or a variance, in scratch if the caller does not want it."""
        self.plan.require_float32(tensor)
        shape = self.shape[0], self.groups
        return tensor.reshape(shape) if tensor else self.plan.scratch(shape)

    def affine(
        self,
        src: Tensor,
        centre: Tensor | None = None,
        factor: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> dict[str, Any]:
        """The arguments for `(src - centre) * factor + bias`."""
        channels = self.shape[2]
        return {
            "src": self.view(src),
            "centre": self.spread(centre or filled(self.plan, 0, (1, channels))),
            "factor": self.spread(factor or filled(self.plan, 1, (1, channels))),
            "bias": bias or filled(self.plan, 0, (channels,)),
        }

    def coefficients(
        self, mean: Tensor, variance: Tensor, scale: Tensor | None, epsilon: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The centre, the factor and one over the standard deviation, each (samples, C)."""
        samples, _, channels = self.shape
        out = self.plan.scratch((samples, 3, channels))
        pipeline.add(
            self.plan,
            "norm.coefficients",
            mean=mean,
            variance=variance,
            scale=scale or filled(self.plan, 1, (channels,)),
            group_of=self._group_of(),
            epsilon=epsilon,
            out=out,
            **tasks.sizes(self.plan, out.size, samples=samples),
        )
        return out[:, 0], out[:, 1], out[:, 2]

    def corrections(self, parts: Tensor, factor: Tensor, inverse: Tensor) -> Tensor:
        """The gradient through the statistics, as a constant and a slope: (samples, 2, C)."""
        out = self.plan.scratch((self.shape[0], 2, self.shape[2]))
        values = {"factor": factor, "inverse": inverse, "group_of": self._group_of(), "out": out}
        self.by_group("corrections", sums=parts, **values)
        return out

    def gradient(
        self, form: str, diff_src: Tensor, correction: Tensor | None, /, **values: Tensor | float
    ) -> None:
        self.by_element(
            f"gradient_{form}",
            diff_src=self.view(diff_src),
            correction=self.spread(correction or filled(self.plan, 0, (1, 2, self.shape[2]))),
            fixed=correction is None,
            **values,
        )

    def partial_sums(self, name: str, **values: Tensor | float) -> Tensor:
        found = sums.partial(
            self.plan, self._name(name), self.data_shape, bool(self.planes), **values
        )
        return found.reshape((self.shape[0], -1, *found.shape[2:]))

    def by_group(self, name: str, sums: Tensor, **values: Tensor) -> None:
        """Appends a pipeline that averages partial sums over each group."""
        samples, rows, channels = self.shape
        size = channels // self.groups
        pipeline.add(
            self.plan,
            f"norm.{name}",
            sums=sums,
            group_size=size,
            share=1 / (rows * size),
            **tasks.sizes(self.plan, sums.size, samples=samples),
            **values,
        )

    def by_element(self, name: str, **values: Tensor | float) -> None:
        """Appends a pipeline that writes a tensor of the data's shape."""
        samples, outer, inner = self.data_shape
        outer, inner = (inner, outer) if self.planes else (outer, inner)
        loops = {
            "samples": samples,
            "rows": outer,
            "blocks": math.ceil(inner / self.plan.target.lanes),
        }
        sizes = tasks.sizes(self.plan, math.prod(self.shape), **loops)
        pipeline.add(self.plan, self._name(name), **sizes, **values)

    def _name(self, name: str) -> str:
        return f"norm.{name}_{'planar_' * bool(self.planes)}{self.dtype}"

    def _group_of(self) -> Tensor:
        return self.plan.literal(
            np.arange(self.groups).repeat(self.shape[2] // self.groups), "int32"
        )


def _undo_activation(
    norm: _Norm,
    activation: Activation | None,
    dst: Tensor | None,
    diff_dst: Tensor,
    diff_residual: Tensor | None,
) -> Tensor:
    """The gradient before an activation whose argument held a residual, judged by its result."""
    form, parameters = epilogue.form_of(norm.plan, activation)
    recoverable = form == "linear" and parameters["slope"] > 0 and (dst or not activation)
    norm.plan.require(recoverable, "the activation's slope cannot be told from its result")
    if parameters["slope"] != 1:  # the sums would read a rounded product
        norm.plan.require_float32(diff_dst)
    out = diff_residual or norm.plan.scratch_like(diff_dst)
    values = {**norm.affine(dst or diff_dst), **parameters, "diff_dst": norm.view(diff_dst)}
    norm.gradient(form, out, None, **values)
    return out
