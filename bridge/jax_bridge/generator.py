"""Writes the Python module of wrappers for a set of specs. Needs neither JAX nor native code."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .spec import Argument, Spec

#: Stands in the first line of every generated file.
MARK = "Written by `jax-bridge generate`."

_HEADER = '''\
"""{mark} Edit the specs, not this file."""

from __future__ import annotations

import collections.abc as _abc
import typing as _typing

import jax

from jax_bridge import wrapper as _wrapper
from jax_bridge.layout import CHANNELS_LAST, ArrayLike, OptionalTensor, ShapedTensor  # noqa: F401

_OPS = _wrapper.{library}

__all__ = [
{names}]
'''


def generate(specs: Mapping[str, Spec], path: Path | None = None) -> str:
    """The source of the module. `path` leads from it to the specs; None means the built-in ones."""
    header = _HEADER.format(
        mark=MARK,
        library="BUILTIN" if path is None else f"Library.at({str(path)!r}, __file__)",
        names="".join(f'    "{name}",\n' for name in sorted(specs)),
    )
    blocks = ["\n".join(block) for spec in specs.values() for block in _definitions(spec)]
    return "\n\n".join([header, *(f"{block}\n" for block in blocks)])


def _definitions(spec: Spec) -> Iterator[Iterator[str]]:
    if len(spec.outputs) > 1:
        yield _result_class(spec)
    yield _function(spec)


def _result_type(spec: Spec) -> str:
    return "jax.Array" if len(spec.outputs) == 1 else f"{spec.name.title().replace('_', '')}Result"


def _result_class(spec: Spec) -> Iterator[str]:
    first, *rest = spec.outputs
    yield f"class {_result_type(spec)}(_typing.NamedTuple):"
    yield f'    """The outputs of `{spec.name}`; None where one does not apply."""'
    yield ""
    yield "    out: jax.Array"
    yield from (f"    {name}: jax.Array | None" for name in rest)
    if first != "out":
        yield from ("", "    @property", f"    def {first}(self) -> jax.Array:")
        yield "        return self.out"


def _function(spec: Spec) -> Iterator[str]:
    yield "@_wrapper.compiled"
    yield f"def {spec.name}("
    for index, name in enumerate(spec.tensors):
        if name in spec.optional:
            trailing = set(spec.tensors[index:]) <= set(spec.optional)
            yield f"    {name}: OptionalTensor{' = None' * trailing},"
        else:
            yield f"    {name}: {'ShapedTensor' if name in spec.no_need_buffer else 'ArrayLike'},"
    yield "    *,"
    yield from (f"    {_parameter(attribute)}," for attribute in spec.attributes)
    if spec.data_format_tensors:
        yield "    out_format: str | None = None,"
    if spec.blocked:
        yield "    channels: int | None = None,"
    yield '    implementation: str = "auto",'
    yield f") -> {_result_type(spec)}:"
    yield from _docstring(spec)

    yield "    _call = _wrapper.Invocation("
    yield f'        _OPS["{spec.name}"],'
    yield "        implementation,"
    passed = [each.name for each in spec.arguments] + ["channels"] * spec.blocked
    names = ", ".join(f"{name}={name}" for name in passed)
    yield from textwrap.wrap(names + ",", 100, initial_indent=" " * 8, subsequent_indent=" " * 8)
    yield "    )"
    for name in spec.data_format_tensors:
        note = "  # skipped when absent" * (name in spec.optional)
        yield f'    _call.to_layout("{name}", data_format, CHANNELS_LAST){note}'
    yield "    _call.run()"
    for name in spec.layout_outputs:
        yield f'    _call.to_layout("{name}", CHANNELS_LAST, out_format or data_format)'
    if len(spec.outputs) == 1:
        yield "    return _call.outputs()[0]"
    else:
        yield f"    return {_result_type(spec)}(*_call.outputs())"


def _parameter(attribute: Argument) -> str:
    scalar = attribute.type.removesuffix("[]")
    annotation = scalar if scalar == attribute.type else f"{scalar} | _abc.Sequence[{scalar}]"
    if attribute.type == "int[]":
        annotation = "_wrapper.Ints"
    if attribute.name == "precision" and scalar == "str":
        annotation = "str | jax.lax.Precision"
    if attribute.name.endswith("dtype") and scalar == "str":
        annotation = "jax.typing.DTypeLike"
    if not attribute.has_default:
        return f"{attribute.name}: {annotation}"
    annotation += " | None" * (attribute.default is None)
    return f"{attribute.name}: {annotation} = {_literal(attribute.default)}"


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"_wrapper.{'NAN' if math.isnan(value) else 'INF' if value > 0 else 'NEG_INF'}"
    return f'"{_escaped(value)}"' if isinstance(value, str) else repr(value)


def _escaped(text: str) -> str:
    """`text` as it must stand between double quotes to stay text."""
    return "".join(
        '\\"' if letter == '"' else repr(letter)[1:-1] if letter != "'" else letter
        for letter in text
    )


def _docstring(spec: Spec) -> Iterator[str]:
    paragraphs = [spec.doc or f"The op `{spec.name}`."]
    if spec.data_format_tensors:
        paragraphs.append(
            f"In `data_format`: {', '.join(spec.data_format_tensors)}. "
            f"In `out_format`, which defaults to it: {', '.join(spec.layout_outputs)}."
        )
    kernels = [*dict.fromkeys(kernel.name for kernel in spec.kernels), "xla"]
    paragraphs.append(f"Implementations, in order of preference: {', '.join(kernels)}.")
    lines = [
        wrapped
        for line in "\n\n".join(paragraphs).splitlines()
        for wrapped in textwrap.wrap(line, 92, break_on_hyphens=False) or [""]
    ]
    yield f'    """{_escaped(lines[0])}'
    yield from (f"    {_escaped(line)}".rstrip() for line in lines[1:])
    yield '    """'
