"""Helpers that several test files share."""

import contextlib
import re
from unittest import mock

import jax
import numpy as np
from jax_bridge.kernels.runtime import cache


@contextlib.contextmanager
def kernels_run(conversions=False):
    """Yields a list that ends up with the name of each kernel call that really ran.

    The block must wait for its results. Layout conversions are listed only on request.
    """
    before = {entry: entry.calls for entry in cache.entries()}
    names = []
    # A frozen function that is collected inside the block takes its plans with it.
    with mock.patch.object(cache, "_drop", wraps=cache._drop) as drop:
        yield names
    dropped = (entry for call in drop.call_args_list for entry in call.args[0])
    for entry in dict.fromkeys([*cache.entries(), *dropped]):
        if conversions or not entry.kernel.startswith("halide.transpose"):
            names += [entry.kernel] * (entry.calls - before.get(entry, 0))


def assert_close(got, want, tolerance=1e-5):
    """Two pytrees agree in shape, in where they are not finite, and in relative L2 norm."""
    for have, expected in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        have, expected = np.asarray(have, float), np.asarray(expected, float)
        assert have.shape == expected.shape
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(have[~finite], expected[~finite])
        error = np.linalg.norm(have[finite] - expected[finite])
        assert error <= tolerance * np.linalg.norm(expected[finite]) + 1e-30


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def float64(tree):
    return jax.tree.map(
        lambda x: np.asarray(x, float) if np.asarray(x).dtype.kind in "fV" else x, tree
    )


def entry_instructions(fn, *args):
    """The result type and the opcode of each instruction in the compiled program's entry."""
    text = jax.jit(fn).lower(*args).compile().as_text()
    return re.findall(r"= (\(.*?\)|\S+) ([\w-]+)\(", text[text.index("\nENTRY") :])
