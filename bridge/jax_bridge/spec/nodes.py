"""YAML as text with line numbers. No scalar is converted here: the spec declares its types."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import yaml

from . import signature
from .records import Code, Location, SpecError, suggestion

#: Limits on one file. The largest built-in file is under a twentieth of each.
MAX_BYTES = 1 << 20
MAX_EXPANDED_BYTES = 8 << 20


@dataclass(frozen=True)
class Node:
    """A YAML value, and the key that it stands under."""

    yaml: yaml.Node
    file: str
    key: str

    @property
    def where(self) -> Location:
        return Location(self.file, self.yaml.start_mark.line + 1)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.yaml, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.yaml, yaml.SequenceNode)

    def error(self, message: str) -> SpecError:
        return SpecError(self.where, message)

    def text(self) -> str:
        if not isinstance(self.yaml, yaml.ScalarNode):
            raise self.error(
                f"`{self.key}` takes text; quote it if it has ': ' or a leading bracket"
            )
        return str(self.yaml.value)

    def joined(self) -> str:
        """Comma-separated text, which may also be written as a list."""
        return ", ".join(item.text() for item in self.items())

    def words(self) -> tuple[str, ...]:
        return tuple(signature.split(self.joined(), self.where))

    def items(self) -> list[Node]:
        """The items of a list. A lone value counts as a list of one, and no value as none."""
        if self.is_list:
            return [Node(item, self.file, self.key) for item in self.yaml.value]
        return [] if self.yaml.tag.endswith(":null") else [self]

    def fields(self, known: Collection[str] | None = None) -> dict[str, Node]:
        """The entries of a mapping, with `<<` merged in. Refuses unknown and repeated keys."""
        if not self.items() and not self.is_list:
            return {}
        if not self.is_mapping:
            raise self.error(f"`{self.key}` takes `key : value` lines")
        inherited: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key_yaml, value_yaml in self.yaml.value:
            key = Node(key_yaml, self.file, self.key)
            value = Node(value_yaml, self.file, key.text())
            if value.key == "<<":
                for base in reversed(value.items()):
                    inherited |= base.fields(known)
            elif known is not None and value.key not in known:
                raise key.error(f"unknown key {value.key!r}; {suggestion(value.key, known)}")
            elif value.key in own:
                first = own[value.key].where.line
                raise key.error(f"`{value.key}` is already set on line {first}; keep one of them")
            else:
                own[value.key] = value
        return inherited | own

    def code(self, text: str | None = None, *, statements: bool = False) -> Code:
        """This value, or `text` made from it, as Python."""
        text = self.text().strip() if text is None else text
        block = isinstance(self.yaml, yaml.ScalarNode) and self.yaml.style in ("|", ">")
        where = Location(self.file, self.where.line + block)
        try:
            is_empty = not _compiled(text, statements)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line = where.line + min(getattr(error, "lineno", 1) or 1, text.count("\n") + 1) - 1
            cause = getattr(error, "msg", error)
            spans_lines = self.yaml.end_mark.line > self.yaml.start_mark.line
            if statements and spans_lines and getattr(self.yaml, "style", None) != "|":
                cause = f"{cause}; YAML joins these lines unless the value starts with `|`"
            raise SpecError(
                Location(self.file, line), f"`{self.key}` is not Python: {cause}"
            ) from None
        if is_empty:
            raise self.error(f"`{self.key}` is empty; fill it in or remove it")
        return Code(text, where)


def _compiled(text: str, statements: bool) -> bool:
    """Whether there is any code. Compiling finds more than parsing does: a stray `break`, say."""
    if not statements:
        return bool(text and compile(f"({text}\n)", "<spec>", "eval"))
    body, function = ast.parse(text).body, ast.parse("def _(): pass")
    function.body[0].body += body  # type: ignore[attr-defined]
    return bool(body and compile(function, "<spec>", "exec"))


def entries(path: Path) -> list[Node]:
    """The top-level entries of a file."""
    start = Location(str(path), 1)
    if path.stat().st_size > MAX_BYTES:
        raise SpecError(start, f"the file is over {MAX_BYTES} bytes; split it")
    try:
        documents = list(yaml.compose_all(path.read_bytes(), yaml.SafeLoader))
        expanded = sum(_expanded_size(document, {}) for document in documents)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if "'\\t'" in cause:
            cause = "YAML allows no tabs here; use spaces"
        elif "'`'" in cause:
            cause += "; remove any Markdown fence, and quote a value that starts with '`'"
        elif "mapping values" in cause:
            cause += "; check the indentation, and quote a value that contains ': '"
        raise SpecError(Location(str(path), line), cause) from None
    except yaml.reader.ReaderError as error:
        line = path.read_bytes().count(b"\n", 0, error.position) + 1
        raise SpecError(Location(str(path), line), f"{error.reason}; save it as UTF-8") from None
    except RecursionError:
        raise SpecError(start, "values nest too deeply, or an anchor contains itself") from None
    if expanded > MAX_EXPANDED_BYTES:
        raise SpecError(start, f"aliases expand to over {MAX_EXPANDED_BYTES} bytes; use fewer")
    return [item for document in documents for item in Node(document, str(path), "op").items()]


def _expanded_size(node: yaml.Node, known: dict[int, int]) -> int:
    if id(node) not in known:
        if isinstance(node, yaml.ScalarNode):
            known[id(node)] = 8 + len(node.value)
        else:
            pairs = isinstance(node, yaml.MappingNode)
            children = [part for pair in node.value for part in pair] if pairs else node.value
            known[id(node)] = 8 + sum(_expanded_size(child, known) for child in children)
    return known[id(node)]
