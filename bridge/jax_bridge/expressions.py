"""Runs the Python in specs. Tracebacks and errors point at the YAML file."""

import ast
import functools
import importlib
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from .kernels.reference import dtypes
from .spec import Code, SpecError


class _References:
    """`reference.<module>` is `jax_bridge.kernels.reference.<module>`."""

    def __getattr__(self, module: str) -> Any:
        return importlib.import_module(f".kernels.reference.{module}", __package__)


GLOBALS = {
    "jax": jax, "jnp": jax.numpy, "lax": jax.lax, "np": np, "math": math,
    "reference": _References(), "widen": dtypes.widen, "cast": dtypes.cast,
}  # fmt: skip


def evaluate(code: Code, scope: Mapping[str, Any]) -> Any:
    """The value of an expression. An unknown name is the spec's fault, and is reported so."""
    try:
        return eval(_expression(code), {**GLOBALS, **scope})
    except (NameError, AttributeError, ImportError) as error:
        raise SpecError(code.where, f"{type(error).__name__}: {error}") from error


def names_in(code: Code) -> frozenset[str]:
    """The names that an expression reads."""
    tree = ast.parse(f"({code.text}\n)")
    return frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


def run(
    code: Code, scope: Mapping[str, Any], tensors: Sequence[str], attributes: Sequence[str]
) -> Any:
    """The value of a reference: an expression, a function body, or the name of a function.

    A named function gets `tensors` by position and `attributes` by keyword.
    """
    root, *rest = code.text.split(".")
    if root in scope or not all(part.isidentifier() for part in (root, *rest)):
        return _function(code, tuple(scope))(**scope)
    try:
        function = evaluate(code, {}) if root in GLOBALS else pkgutil.resolve_name(code.text)
    except (ImportError, AttributeError, ValueError) as error:
        raise SpecError(code.where, f"cannot import the reference {code.text}: {error}") from error
    return function(
        *(scope[name] for name in tensors), **{name: scope[name] for name in attributes}
    )


@functools.cache
def _expression(code: Code) -> Any:
    tree = ast.parse(f"({code.text}\n)", mode="eval")
    return compile(ast.increment_lineno(tree, code.where.line - 1), code.where.file, "eval")


@functools.cache
def _function(code: Code, parameters: tuple[str, ...]) -> Callable[..., Any]:
    body = ast.parse(code.text).body
    if isinstance(body[-1], ast.Expr):
        body[-1] = ast.copy_location(ast.Return(body[-1].value), body[-1])
    module = ast.parse(f"def _reference({', '.join(parameters)}): pass")
    module.body[0].body = body  # type: ignore[attr-defined]
    namespace: dict[str, Any] = dict(GLOBALS)
    exec(
        compile(ast.increment_lineno(module, code.where.line - 1), code.where.file, "exec"),
        namespace,
    )
    return namespace["_reference"]  # type: ignore[no-any-return]
