"""Makes a namespace of ops from a user's YAML."""

import linecache
import os
import types
from pathlib import Path

from . import generator, spec
from .kernels.runtime import call, xla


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


def check_kernels(specs: dict[str, spec.Spec]) -> None:
    """Refuses specs that name a kernel which does not exist."""
    if xla.register():  # without the native library, oneDNN's primitives cannot be listed
        return
    for kernel in (kernel for each in specs.values() for kernel in each.kernels):
        try:
            call.resolve(kernel.name)
        except LookupError as error:
            raise spec.SpecError(
                kernel.param.where, f"{error}; docs/spec-format.md lists them"
            ) from None
