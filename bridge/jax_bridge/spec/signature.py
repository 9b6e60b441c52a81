"""Paddle's signature syntax: `(Tensor x, float[] scales={1.0f}, str mode = "max")`."""

import ast
import itertools
import keyword
import numbers
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .records import Argument, Location, SpecError, suggestion

_SCALARS = ("bool", "int", "float", "str")
_TYPES = ("Tensor", *_SCALARS, *(f"{scalar}[]" for scalar in _SCALARS))
_PADDLE_TYPES = {"int64_t": "int", "double": "float", "Scalar": "float", "IntArray": "int[]"}
_TOKEN = re.compile(
    r"""  "(?:[^"\\]|\\.)*"  |  '(?:[^'\\]|\\.)*'  |  .  """, re.VERBOSE | re.DOTALL
)
_ARGUMENT = re.compile(r"(\w+(?:\s*\[\s*\])?)\s*(?<![\w])([^\s=]+)\s*(?:=\s*(.*))?", re.DOTALL)
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_BOOLEANS = {"true": True, "false": False}


def split(text: str, where: Location) -> Iterator[str]:
    """The comma-separated items of `text`. Commas in quotes and brackets do not count."""
    closers: list[str] = []
    item: list[str] = []
    for token in itertools.chain((match[0] for match in _TOKEN.finditer(text)), ","):
        if token in "\"'":
            raise SpecError(where, f"a {token} is never closed in {text!r:.200}")
        if token in _BRACKETS:
            closers.append(_BRACKETS[token])
        elif token in _BRACKETS.values() and (not closers or closers.pop() != token):
            raise SpecError(where, f"a {token!r} closes nothing in {text!r}")
        if token != "," or closers:
            item.append(token)
        elif found := "".join(item).strip():
            item = []
            yield found
    if closers:
        raise SpecError(where, f"add the missing {closers[-1]!r} to {text!r}")


def name(text: str, where: Location) -> str:
    """`text`, if generated code can use it as a name."""
    if keyword.iskeyword(text):
        raise SpecError(where, f"{text!r} is a Python keyword; rename it, say to '{text}_'")
    if text == "CHANNELS_LAST":
        raise SpecError(where, f"generated code gives {text!r} its own meaning; rename this one")
    if not re.fullmatch(r"[A-Za-z]\w*", text, re.ASCII):
        raise SpecError(where, f"{text!r} is no name; use a letter, then letters, digits and '_'")
    return text


def arguments(text: str, where: Location) -> tuple[Argument, ...]:
    """Parses `args` or `extra_args`."""
    text = text.strip()
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
    return tuple(_argument(item, where) for item in split(text, where))


def outputs(text: str, where: Location) -> tuple[str, ...]:
    """Parses `Tensor(out), Tensor(mean)`. A bare `Tensor` is `out`."""
    names = []
    for item in split(text, where):
        if not (match := re.fullmatch(r"Tensor\s*(?:\((.*)\)|\s(.*))?", item)):
            raise SpecError(where, f"write the output {item!r} as Tensor(NAME)")
        names.append(name((match[1] or match[2] or "out").strip(), where))
    return tuple(names)


def _argument(item: str, where: Location) -> Argument:
    if not (match := _ARGUMENT.fullmatch(item)):
        raise SpecError(where, f"write {item!r} as TYPE NAME or TYPE NAME=DEFAULT")
    written = "".join(match[1].split())
    scalar = written.removesuffix("[]")
    kind = _PADDLE_TYPES.get(scalar, scalar) + written[len(scalar) :]
    if kind not in _TYPES:
        raise SpecError(where, f"{written!r} is no type; {suggestion(written, _TYPES)}")
    called = name(match[2], where)
    if match[3] is None:
        return Argument(called, kind)
    if kind == "Tensor":
        raise SpecError(where, f"the tensor {called} takes no default; list it under `optional`")
    return Argument(called, kind, True, literal(kind, called, match[3], where))


def literal(kind: str, called: str, text: str, where: Location) -> Any:
    """The value that `text` spells, by its declared type and not by YAML's guess."""
    text = text.strip()
    if text in ("None", "null"):
        return None
    if kind.endswith("[]"):
        inner = text[1:-1] if text and _BRACKETS.get(text[0]) == text[-1] else text
        return tuple(literal(kind[:-2], called, item, where) for item in split(inner, where))
    try:
        if kind == "bool":
            return _BOOLEANS[text.lower()]
        if kind == "int":
            return int(text)
        if kind == "float":
            return float(re.sub(r"(?<=[\d.])[fF]$", "", text))
        if re.fullmatch(r"\w+", text):
            return text
        if _TOKEN.fullmatch(text) and text[0] in "\"'":
            return ast.literal_eval(text)
    except (KeyError, ValueError, SyntaxError):
        pass
    example = {"bool": "true or false", "int": "1", "float": "1.0 or 1e-5", "str": '"text"'}[kind]
    raise SpecError(where, f"{called} is a {kind} and cannot be {text!r}; write it like {example}")


def convert(kind: str, value: Any) -> Any:
    """A caller's value as the declared type. Raises TypeError if it is of another."""
    if kind.endswith("[]"):
        items = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
        flat = [part for item in items for part in (item if isinstance(item, tuple) else [item])]
        return tuple(convert(kind[:-2], part) for part in flat)
    if kind == "str" and isinstance(value, str):
        return value
    if kind == "bool" and isinstance(value, numbers.Real) and value in (0, 1):
        return bool(value)
    if kind == "int" and isinstance(value, numbers.Integral):
        return int(value)
    if kind == "float" and isinstance(value, numbers.Real):
        return float(value)
    raise TypeError(kind)
