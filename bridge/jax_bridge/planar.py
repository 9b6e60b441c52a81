"""Runs an op on images that have channels first in memory, where its spec has kernels for that.

It is chosen while lowering, when all of the op's images come straight from conversions. The op
reads what those read, and its results are converted instead. If they were to be converted back,
the two cancel, and XLA drops the conversions that nothing reads.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
from jax.interpreters import mlir

from . import dispatch, transposing
from .call import Call, completed
from .kernels.runtime.xla import custom_call
from .layout import CHANNELS_FIRST, CHANNELS_LAST, convert


def decide(call: Call, operands: Sequence[Any]) -> dispatch.Decision | None:
    """The decision for channels first, if its kernels give all that the usual ones would."""
    if not any(kernel.is_planar for kernel in call.op.spec.kernels):
        return None
    usual = dispatch.decide(replace(call, strict=False), operands)
    found = dispatch.decide(replace(call, is_planar=True, strict=False), operands)
    is_asked = all(dispatch.matches(each.kernel, call.implementation) for each in found.launches)
    is_whole = found.launches and not found.unfused and _served(found) >= _served(usual)
    return found if is_asked and is_whole else None


def _served(decision: dispatch.Decision) -> set[str]:
    return {name for launch in decision.launches for name in launch.outputs}


def lower(ctx: Any, values: Sequence[Any], call: Call) -> Sequence[Any] | None:
    """The call's results, or None if it is to run with channels last."""
    sources = {}
    for name, value, aval in zip(call.operands, values, ctx.avals_in, strict=True):
        if call.is_image(name, aval.shape):
            to_first = 0, aval.ndim - 1, *range(1, aval.ndim - 1)
            if (source := transposing.undone(value, aval, to_first)) is None:
                return None
            sources[name] = source
    if not sources or not (decision := decide(call, ctx.avals_in)):
        return None
    avals = zip((*call.operands, *call.wanted), (*ctx.avals_in, *ctx.avals_out), strict=True)
    stored = replace(call, is_planar=True).stored_shape
    types = {name: aval.update(shape=stored(name, aval.shape)) for name, aval in avals}

    def run(*arrays: jax.Array) -> list[jax.Array]:
        tensors, found = dict(zip((*call.operands, *sources), arrays, strict=True)), {}
        for launch in decision.launches:
            inputs = [tensors[name] for name in launch.operands]
            results = custom_call(launch.text, inputs, [types[name] for name in launch.outputs])
            for name, each in zip(launch.outputs, results, strict=True):
                layout = CHANNELS_FIRST if call.is_image(name, each.shape) else CHANNELS_LAST
                found[name] = convert(each, layout, CHANNELS_LAST, None, transposing.transpose)
        return completed(call, found, arrays[: len(values)])

    ctx = ctx.replace(avals_in=[*ctx.avals_in, *(types[name] for name in sources)])
    return mlir.lower_fun(run)(ctx, *values, *sources.values())  # type: ignore[no-any-return]
