"""Ops whose samples interact, on one of several equal shards of the batch.

A spec's `sharded` is called as `function(local, axes, wanted, **tensors, **attributes)` and returns
at least the `wanted` outputs, by name. Tensors have channels last, and absent ones are None.
`local(outputs, **changes)` runs the op on this shard alone, with some arguments changed, and
`axes` are the mesh axes for collectives.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

Outputs = dict[str, jax.Array]
Local = Callable[..., Outputs]


def batch_norm(
    local: Local, axes: tuple[Hashable, ...], wanted: Sequence[str], **_: Any
) -> Outputs:
    """Normalises by the whole batch's statistics.

    Its variance is the mean of the shards' variances plus the variance of their means. Both are
    sums of squares, so nothing cancels however far the data lie from zero.
    """
    own = local(["out", "saved_mean", "saved_variance"], residual=None)
    mean = lax.pmean(own["saved_mean"], axes)
    variance = lax.pmean(own["saved_variance"] + jnp.square(own["saved_mean"] - mean), axes)
    results = local(["out"], mean=mean, variance=variance, use_global_stats=True)
    return results | {"saved_mean": mean, "saved_variance": variance}


def batch_norm_grad(
    local: Local,
    axes: tuple[Hashable, ...],
    wanted: Sequence[str],
    *,
    x: jax.Array,
    scale: jax.Array | None,
    bias: jax.Array | None,
    saved_mean: jax.Array,
    saved_variance: jax.Array,
    epsilon: float,
    **_: Any,
) -> Outputs:
    """The gradients with the statistics held fixed, plus what reaches `x` through them.

    That is `-scale / deviation * (bias_grad + normalised * scale_grad) / count`.
    """
    scale = jnp.ones_like(saved_mean) if scale is None else scale.astype(saved_mean.dtype)
    bias = jnp.zeros_like(saved_mean) if bias is None else bias.astype(saved_mean.dtype)
    fixed = {"mean": saved_mean, "variance": saved_variance, "use_global_stats": True}
    gradients = local([*wanted, "scale_grad", "bias_grad"], scale=scale, bias=bias, **fixed)
    gradients |= lax.psum({name: gradients[name] for name in ("scale_grad", "bias_grad")}, axes)
    if "x_grad" in wanted:
        inverse = lax.rsqrt(saved_variance + epsilon)
        share = scale * inverse / (lax.axis_size(axes) * (x.size // x.shape[-1]))
        mean, slope, offset = (
            lax.broadcast_to_rank(each, x.ndim)
            for each in (
                saved_mean,
                share * inverse * gradients["scale_grad"],
                share * gradients["bias_grad"],
            )
        )
        gradients["x_grad"] -= (x - mean) * slope + offset
    return gradients
