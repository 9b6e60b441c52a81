"""Makes a namespace of ops from a user's YAML."""

import ast
import difflib
import inspect
import linecache
import os
import types
from collections.abc import Callable, Mapping
from pathlib import Path

from . import expressions, generator, spec
from .kernels.runtime import call, xla
from .op import BUILTIN


def load(path: str | os.PathLike[str]) -> types.ModuleType:
    """The ops that a YAML file, or a folder of them, declares.

    They are generated as `jax_bridge.ops` is. A spec holds Python, so load only files that you
    would import.

    >>> mine = load("my_ops.yaml")
    >>> mine.squared_relu(x)
    """
    path = Path(path).resolve()
    specs = spec.read(path)
    check_kernels(specs)
    source = generator.generate(specs, path)
    name = f"<ops generated from {path}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    module = types.ModuleType(f"jax_bridge.loaded.{path.stem}")
    module.__file__ = str(path)
    exec(compile(source, name, "exec"), module.__dict__)
    return module


def check_kernels(specs: Mapping[str, spec.Spec]) -> None:
    """Refuses specs that name a kernel which does not exist, or that cannot call it."""
    if xla.register():  # without the native library, oneDNN's primitives cannot be listed
        return
    for each in specs.values():
        for kernel in each.kernels:
            _check_keywords(kernel, _resolved(kernel))
            if expressions.names_in(kernel.param).isdisjoint(each.computed):
                message = f"`param` passes no output for the kernel to write; add {each.outputs[0]}"
                raise spec.SpecError(kernel.param.where, message)


def _resolved(kernel: spec.Kernel) -> Callable[..., None]:
    try:
        return call.resolve(kernel.name)
    except LookupError as error:
        used = {each.name for op in BUILTIN.values() for each in op.spec.kernels}
        close = difflib.get_close_matches(kernel.name, used, n=1, cutoff=0.9)
        mend = f"did you mean {close[0]!r}?" if close else "docs/spec-format.md lists them"
        raise spec.SpecError(kernel.param.where, f"{error}; {mend}") from None


def _check_keywords(kernel: spec.Kernel, function: Callable[..., None]) -> None:
    given = [each.arg for each in ast.parse(kernel.param.text).body[0].value.keywords]  # type: ignore[attr-defined]
    if None in given:  # `**mapping` hides its names until the op is called
        return
    signature = inspect.signature(function)
    try:
        signature.bind(None, **dict.fromkeys(given))
    except TypeError as error:
        takes = ", ".join(list(signature.parameters)[1:])
        message = f"cannot call {kernel.name}: {error}; it takes {takes}"
        raise spec.SpecError(kernel.param.where, message) from None
