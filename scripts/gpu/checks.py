"""Every op's samples on the card, against the reference in float64 on the CPU."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_bridge import gpu_dispatch, ops, samples
from jax_bridge.accuracy import distance
from jax_bridge.op import BUILTIN

#: A row's name, and what runs it: that returns whether it passed, and what to print.
Row = tuple[str, Callable[[], tuple[bool, str]]]

#: Relative L2 errors of outputs and of gradients. Rounding moves some values across a kink.
TOLERANCES = {"float32": (2e-5, 1e-4), "bfloat16": (3e-2, 1.5e-1)}


def rows() -> Iterator[Row]:
    for name, op in BUILTIN.items():
        if op.spec.forward:
            continue
        has_kernel = any(each.platform == "gpu" for each in op.spec.kernels)
        dtypes = ["float32"] if _is_quantized(name) else list(TOLERANCES)
        for (index, (tensors, attributes)), dtype, implementation in itertools.product(
            enumerate(samples.arguments(op.spec)), dtypes, ["auto", *["gpu"] * has_kernel]
        ):
            check = functools.partial(_check, name, tensors, attributes, dtype, implementation)
            yield f"{name} {index} {dtype} {implementation}", check


def error(got: Any, want: Any) -> float:
    """The relative L2 distance between two pytrees, each taken as one vector."""
    have, expected = (
        np.concatenate([[0.0], *(np.asarray(x, float).ravel() for x in jax.tree.leaves(tree))])
        for tree in (got, want)
    )
    return distance(have, expected)


def _is_quantized(name: str) -> bool:
    """Whether an op's floating-point tensors, its scales, can only be float32."""
    return any(each.dtype == "float32" for each in BUILTIN[name].spec.expectations)


def _check(
    name: str, tensors: dict[str, Any], attributes: dict[str, Any], dtype: str, implementation: str
) -> tuple[bool, str]:
    floats = {n: x.astype(jnp.dtype(dtype)) for n, x in tensors.items() if x.dtype == np.float32}

    def both(implementation: str, floats: dict[str, Any]) -> Any:
        def loss(floats: dict[str, Any]) -> Any:
            op = getattr(ops, name)
            outputs = op(**tensors | floats, **attributes, implementation=implementation)
            out = jax.tree.leaves(outputs)[0]
            weights = np.random.default_rng(0).standard_normal(out.shape, np.float32)
            return jnp.sum(out * weights), outputs

        return jax.grad(loss, has_aux=True)(floats)[::-1]

    try:
        with jax.default_matmul_precision("highest" if dtype == "float32" else None):
            got = jax.jit(functools.partial(both, implementation))(floats)
    except NotImplementedError as refusal:
        if "cannot serve this call" not in str(refusal):
            raise
        return True, f"declined: {str(refusal).partition('call: ')[2]}"
    cpu = jax.devices("cpu")[0]
    with jax.enable_x64(), jax.default_device(cpu), gpu_dispatch.interpret(False):
        wide = floats if _is_quantized(name) else {n: x.astype(float) for n, x in floats.items()}
        want = jax.jit(functools.partial(both, "xla"))(wide)
    errors = list(map(error, got, want))
    passed = all(each <= limit for each, limit in zip(errors, TOLERANCES[dtype], strict=True))
    return passed, f"outputs {errors[0]:.0e}, gradients {errors[1]:.0e}"
