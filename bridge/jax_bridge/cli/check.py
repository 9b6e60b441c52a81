"""`check`: runs a spec file's samples, and holds each kernel to the reference."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import activations, loading, ops, samples, spec
from ..accuracy import distance
from ..explanation import explain
from ..op import Library

#: Relative L2 distance between two float32 results, each within 1e-5 of the truth, with room
#: for a gradient's growth. Narrower types get a multiple of their own precision.
_TOLERANCE = 1e-4


def run_samples(path: str) -> int:
    """Prints a line for each sample and kernel. Returns 1 if any fails."""
    specs, module = spec.read(path), loading.load(path)
    failures = 0
    for each in specs.values():
        if not each.samples and not each.forward:
            print(f"{each.name}: reads well; add `samples` to run it")
        for index, (tensors, attributes) in enumerate(samples.arguments(each)):
            op = functools.partial(getattr(module, each.name), **attributes)
            for passed, verdict in _verdicts(each, op, tensors):
                print(f"{each.name}, sample {index + 1}: {verdict}")
                failures += not passed
        if each.eltwise and activations.is_activation(Library.known()[each.name]):
            passed, verdict = _fused_verdict(each, getattr(module, each.name))
            print(f"{each.name}, fused: {verdict}")
            failures += not passed
    print(f"{len(specs)} ops, {failures} failures")
    return int(failures > 0)


def _verdicts(each: spec.Spec, op: Callable[..., Any], tensors: Any) -> Iterator[tuple[bool, str]]:
    def results(implementation: str) -> list[jax.Array]:
        def run(given: Any) -> Any:
            return op(**given, implementation=implementation)

        if not each.backward:
            return jax.tree.leaves(run(tensors))
        outputs, pullback = jax.vjp(lambda given: jax.tree.leaves(run(given))[0], tensors)
        gradients = jax.tree.leaves(pullback(jnp.cos(outputs)))
        return [outputs, *(g for g in gradients if g.dtype != jax.dtypes.float0)]

    try:
        expected = results("xla")
    except (TypeError, ValueError) as error:
        where = "" if isinstance(error, spec.SpecError) else f"{each.where}: "
        yield False, f"FAILED: {where}{error}"
        return
    yield True, "the reference runs"
    for kernel in dict.fromkeys(kernel.name for kernel in each.kernels if kernel.platform == "cpu"):
        try:
            worst = max(map(_excess, results(kernel), expected))
        except NotImplementedError as refusal:
            yield True, _declined(refusal)
        except spec.SpecError as error:
            yield False, f"FAILED: {error}"
        else:
            yield _verdict(kernel, worst)


def _fused_verdict(each: spec.Spec, op: Callable[..., Any]) -> tuple[bool, str]:
    """Kernels apply `eltwise` and never see the reference, so the two must be one function."""
    x = np.linspace(-8, 8, 1024, dtype=np.float32).reshape(1, 1, 1, -1)

    def fused(x: Any) -> jax.Array:
        identity = np.ones((1, 1, 1, 1), np.float32)
        return ops.conv2d(x, identity, fuse_activation=each.name, implementation="onednn")

    try:
        (row,) = explain(fused, x).rows
        if row.reason:
            return True, f"declined, {row.reason}"
        return _verdict("`eltwise`", _excess(fused(x), op(x, implementation="xla")))
    except NotImplementedError as refusal:
        return True, _declined(refusal)
    except (TypeError, ValueError) as error:
        return False, f"FAILED: {each.where}: {error}"


def _verdict(subject: str, excess: float) -> tuple[bool, str]:
    if excess <= 1:
        return True, f"{subject} matches the reference"
    return False, f"FAILED: {subject} differs from the reference"


def _declined(refusal: NotImplementedError) -> str:
    return f"declined, {str(refusal).rpartition('cannot serve this call: ')[2]}"


def _excess(got: jax.Array, want: jax.Array) -> float:
    """The distance between two results, as a share of what is allowed."""
    floating = jnp.issubdtype(want.dtype, jnp.floating)
    tolerance = max(_TOLERANCE, 4 * float(jnp.finfo(want.dtype).eps)) if floating else _TOLERANCE
    return distance(got, want) / tolerance
