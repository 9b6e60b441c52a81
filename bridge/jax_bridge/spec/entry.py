"""Turns one YAML entry into a `Spec`."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from . import formats, sections, signature
from .nodes import Node
from .records import POST_OPS, Argument, Spec

KEYS = (
    "op", "doc", "args", "extra_args", "optional", "no_need_buffer", "output",
    "data_format_tensors", "post_ops", "rank", "expect", "checks", "let", "reference", "derived",
    "eltwise", "batch", "batch_when", "sharded", "kernel", "backward", "samples", "finish",
    "blocked",
)  # fmt: skip

#: Names that wrappers and the scope of expressions give another meaning.
_RESERVED = (
    "implementation", "out_format", "post_ops", "eltwise", "jax", "jnp", "lax", "reference",
)  # fmt: skip
_DEFAULT_FORMATS = {(3,): "NCL", (5,): "NCDHW"}
_ACTIVATION_ATTRIBUTES = ("fuse_alpha", "fuse_beta")

_T = TypeVar("_T")


def parse(entry: Node, forward: Spec | None) -> Spec:
    """`forward` is the op that names this one as its `backward`, and supplies its defaults."""
    fields = entry.fields(KEYS)

    def section(key: str, read: Callable[[Node], Iterable[_T]]) -> tuple[_T, ...]:
        return tuple(read(fields[key])) if key in fields else ()

    def names(key: str, known: Collection[str], what: str) -> tuple[str, ...]:
        return section(key, lambda node: sections.members(node, node.words(), known, what))

    name = op_name(entry)
    if forward is None:
        sections.required(entry, fields, "args")
        sections.required(entry, fields, "reference")
    elif "args" in fields:
        raise fields["args"].error(f"{name} takes its `args` from {forward.name}; remove them")
    post_ops = names("post_ops", forward.post_ops if forward else POST_OPS, "post-op here")
    arguments = _arguments(fields, forward, post_ops)
    tensors = [each.name for each in arguments if each.type == "Tensor"]
    if not tensors:
        raise fields["args"].error(f"{name} needs at least one Tensor argument")
    names("post_ops", [each.name for each in arguments], "argument")

    optional = names("optional", tensors, "tensor argument")
    laid_out = names("data_format_tensors", tensors, "tensor argument")
    outputs = section("output", lambda node: signature.outputs(node.joined(), node.where))
    if forward:
        gradients = [f"{each}_grad" for each in forward.tensors if each in tensors]
        outputs = sections.members(
            fields.get("output", entry), outputs or gradients, gradients, "gradient"
        )
        optional += tuple(t for t in tensors if t in (*forward.optional, *forward.outputs))
        inherited = [*forward.data_format_tensors, *forward.layout_outputs]
        laid_out = tuple(
            t for t in tensors if t in laid_out or t.removesuffix("_grad") in inherited
        )
    outputs = outputs or ("out",)
    if clash := [
        each
        for i, each in enumerate(outputs)
        if each in (*outputs[:i], *(a.name for a in arguments))
    ]:
        raise fields.get("output", entry).error(f"the name {clash[0]!r} is used twice; rename one")
    if "out" in outputs[1:]:
        raise fields["output"].error("only the first output may be named `out`")

    ranks = section(
        "rank", lambda node: signature.literal("int[]", "rank", node.joined(), node.where) or ()
    )
    if laid_out and "data_format" not in [each.name for each in arguments]:
        arguments += (Argument("data_format", "str", True, _DEFAULT_FORMATS.get(ranks, "NCHW")),)
    blocked = sections.flag(fields["blocked"]) if "blocked" in fields else False
    if blocked and (not laid_out or "channels" in [each.name for each in arguments]):
        raise fields["blocked"].error(
            "`blocked` needs `data_format_tensors`, and adds an argument named `channels` itself"
        )
    derived = section("derived", sections.definitions)
    if derived:
        sections.members(fields["derived"], list(dict(derived)), outputs[1:], "later output")

    spec = Spec(
        name=name,
        where=entry.where,
        doc=fields["doc"].text().strip() if "doc" in fields else "",
        arguments=arguments,
        outputs=outputs,
        optional=tuple(each for each in tensors if each in optional),
        no_need_buffer=names(
            "no_need_buffer", [t for t in tensors if t not in optional], "required tensor"
        ),
        data_format_tensors=laid_out,
        post_ops=tuple(each for each in POST_OPS if each in post_ops),
        ranks=ranks,
        expectations=section("expect", lambda node: sections.expectations(node, tensors)),
        checks=section("checks", sections.checks),
        let=section("let", sections.definitions),
        reference=sections.reference(fields["reference"]) if "reference" in fields else None,
        derived=derived,
        eltwise=sections.eltwise(fields["eltwise"]) if "eltwise" in fields else None,
        batch=names("batch", [*tensors, *outputs], "tensor or output"),
        batch_when=fields["batch_when"].code() if "batch_when" in fields else None,
        sharded=fields["sharded"].code() if "sharded" in fields else None,
        kernels=section("kernel", sections.kernels),
        backward=fields["backward"].text() if "backward" in fields else None,
        forward=forward.name if forward else None,
        samples=section("samples", lambda node: sections.samples(node, arguments)),
        finish=fields["finish"].code() if "finish" in fields else None,
        blocked=blocked,
    )
    return _inherit(spec, forward) if forward else spec


def op_name(entry: Node) -> str:
    """The value of an entry's `op` key."""
    node = sections.required(entry, entry.fields(KEYS), "op")
    return signature.name(node.text(), node.where)


def _arguments(
    fields: Mapping[str, Node], forward: Spec | None, post_ops: Collection[str]
) -> tuple[Argument, ...]:
    declared: dict[str, Argument] = {}
    for node in (fields[key] for key in ("args", "extra_args") if key in fields):
        for each in signature.arguments(node.joined(), node.where):
            if each.name in declared:
                raise node.error(f"the argument {each.name!r} is declared twice; keep one")
            if each.name in _RESERVED:
                raise node.error(f"every op gives {each.name!r} its own meaning; rename this one")
            if node.key == "extra_args" and not each.has_default:
                raise node.error(f"write the extra argument {each.name!r} as TYPE NAME=DEFAULT")
            if each.name == "data_format" and each.default and not formats.is_known(each.default):
                choices = ", ".join(formats.PLAIN)
                raise node.error(f"{each.default!r} is no layout; choose from {choices}")
            declared[each.name] = each
    if forward is None:
        return tuple(declared.values())

    left_out = {each for each in forward.post_ops if each not in post_ops}
    if "fuse_activation" in left_out:
        left_out.update(_ACTIVATION_ATTRIBUTES)
    kept = [each for each in forward.arguments if each.name not in left_out]
    tensors = [each.name for each in kept if each.type == "Tensor"]
    ordered = [
        *(each for each in tensors if each not in forward.optional),
        f"{forward.outputs[0]}_grad",
        *(each for each in tensors if each in forward.optional),
        *forward.computed,
    ]
    inherited = {each: Argument(each, "Tensor") for each in ordered}
    return tuple((inherited | {each.name: each for each in kept} | declared).values())


def _inherit(spec: Spec, forward: Spec) -> Spec:
    """A backward op is checked as its forward op is, and splits over the same batch."""
    names = (*spec.tensors, *spec.outputs)
    return replace(
        spec,
        doc=spec.doc or f"The gradients of `{forward.name}`.",
        ranks=forward.ranks,
        expectations=tuple(e for e in forward.expectations if e.tensor in names)
        + spec.expectations,
        checks=forward.checks + spec.checks,
        let=forward.let + spec.let,
        eltwise=forward.eltwise,
        batch=tuple(each for each in names if each.removesuffix("_grad") in forward.batch),
        batch_when=forward.batch_when,
        blocked=forward.blocked,
    )
