"""Parses the keys of a spec that have a structure of their own."""

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence

from . import signature
from .nodes import Node
from .records import Argument, Check, Code, Expectation, Kernel, Sample, SampleTensor, suggestion

PLATFORMS = ("cpu", "gpu")
_DTYPES = (
    "floating", "integer", "bool", "float16", "bfloat16", "float32", "float64", "int8", "uint8",
    "int32",
)  # fmt: skip


def members(node: Node, words: Sequence[str], known: Collection[str], what: str) -> tuple[str, ...]:
    """`words`, if each is one of `known` and none is repeated."""
    for index, word in enumerate(words):
        if word not in known:
            raise node.error(
                f"`{node.key}` names {word!r}, which is no {what}; {suggestion(word, known)}"
            )
        if word in words[:index]:
            raise node.error(f"`{node.key}` names {word!r} twice; keep one")
    return tuple(words)


def required(node: Node, fields: Mapping[str, Node], key: str) -> Node:
    """The value of a key that `node` must have."""
    if key not in fields:
        raise node.error(f"this `{node.key}` entry needs a `{key}` key")
    return fields[key]


def reference(node: Node) -> Code:
    """`reference`: an expression, or a body that ends with its result."""
    code = node.code(statements=True)
    last = ast.parse(code.text).body[-1]
    if isinstance(last, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.FunctionDef):
        raise node.error("`reference` gives no result; end it with a line that is the result")
    return code


def kernels(node: Node) -> Iterator[Kernel]:
    """`kernel`: per platform, a list of `func`, `param`, `when`, `prefer` and `layout`."""
    for platform, entries in node.fields(PLATFORMS).items():
        for entry in entries.items():
            fields = entry.fields(("func", "param", "when", "prefer", "layout"))
            param = _keywords(required(entry, fields, "param"))
            when = fields["when"].code() if "when" in fields else None
            prefer = tuple(checks(fields["prefer"])) if "prefer" in fields else ()
            is_planar = "layout" in fields and _is_planar(fields["layout"], platform)
            for name in required(entry, fields, "func").words():
                yield Kernel(platform, name, param, when, prefer, is_planar)


def _is_planar(node: Node, platform: str) -> bool:
    known = ("NHWC", "NCHW") if platform == "cpu" else ("NHWC",)
    return members(node, [node.text().upper()], known, f"{platform} kernel's layout") == ("NCHW",)


def _keywords(node: Node) -> Code:
    """`a=x, b` stands for `dict(a=x, b=b)`."""
    items = [f"{word}={word}" if word.isidentifier() else word for word in node.words()]
    code = node.code(f"dict({', '.join(items)})")
    call = ast.parse(code.text, mode="eval").body
    if not isinstance(call, ast.Call) or call.args:
        raise node.error("write each item of `param` as NAME=VALUE, or as NAME for NAME=NAME")
    return code


def expectations(node: Node, tensors: Collection[str]) -> Iterator[Expectation]:
    """`expect`: for one or more tensors, a `dtype` and a `shape`."""
    for names, entry in node.fields().items():
        fields = entry.fields(("dtype", "shape"))
        dtype = None
        if "dtype" in fields:
            given = fields["dtype"]
            (dtype,) = members(given, [given.text()], [*_DTYPES, *tensors], "dtype or tensor")
        shape = fields["shape"].code() if "shape" in fields else None
        for name in members(node, list(signature.split(names, entry.where)), tensors, "tensor"):
            yield Expectation(name, dtype, shape)


def checks(node: Node) -> Iterator[Check]:
    """`checks`: a list of `that` and `else`."""
    for entry in node.items():
        fields = entry.fields(("that", "else"))
        message = required(entry, fields, "else")
        yield Check(required(entry, fields, "that").code(), message.code(f"f{message.text()!r}"))


def definitions(node: Node) -> Iterator[tuple[str, Code]]:
    """`let` and `derived`: names with their expressions."""
    for name, value in node.fields().items():
        yield signature.name(name, value.where), value.code()


def eltwise(node: Node) -> Code:
    """`eltwise`: a oneDNN algorithm's name, `alpha` and `beta`, as one expression."""
    fields = node.fields(("algorithm", "alpha", "beta"))
    algorithm = required(node, fields, "algorithm")
    name = repr(algorithm.text()) if algorithm.text().isidentifier() else algorithm.code().text
    numbers = [fields[key].code().text if key in fields else "0" for key in ("alpha", "beta")]
    return node.code(f"({name}), float({numbers[0]}), float({numbers[1]})")


def samples(node: Node, arguments: Sequence[Argument]) -> Iterator[Sample]:
    """`samples`: a list of calls, with a shape for each tensor."""
    kinds = {each.name: each.type for each in arguments}
    for entry in node.items():
        tensors = []
        attributes: list[tuple[str, object]] = []
        for name, value in entry.fields(kinds).items():
            if kinds[name] == "Tensor":
                tensors.append((name, _sample_tensor(value)))
            elif kinds[name] == "str":
                attributes.append((name, value.text()))
            else:
                attributes.append((name, _value(kinds[name], value)))
        yield Sample(tuple(tensors), tuple(attributes))


def flag(node: Node) -> bool:
    """A key that is `true` or `false`."""
    return bool(_value("bool", node))


def _value(kind: str, node: Node) -> object:
    return signature.literal(kind, node.key, node.joined(), node.where)


def _sample_tensor(node: Node) -> SampleTensor:
    fields = node.fields(("shape", "dtype", "between")) if node.is_mapping else {"shape": node}
    shape = required(node, fields, "shape")
    sizes = signature.literal("int[]", node.key, shape.joined(), shape.where)
    dtype, bounds = "float32", None
    if "dtype" in fields:
        (dtype,) = members(fields["dtype"], [fields["dtype"].text()], _DTYPES[2:], "dtype")
    if "between" in fields:
        bounds = signature.literal("float[]", node.key, fields["between"].joined(), node.where)
        if len(bounds or ()) != 2:
            raise fields["between"].error("`between` takes a low and a high bound")
    return SampleTensor(sizes or (), dtype, bounds)
