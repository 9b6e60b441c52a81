"""A softmax between two products, as `scaled_dot_product_attention`.

Axes are followed by role: `b` and `h` for the batch axes, `q` for queries, `k` for keys and `d`
for depth. Axes of size 1 have no role, since `vmap` adds and removes them freely.
"""

import math
from collections.abc import Sequence

from ..op import BUILTIN
from .fusion import Fusion, View, precision_of
from .graph import Node, Value, reshaped
from .walks import is_private, steps

_Roles = list[str]
#: A masked score this low, and finite, has no weight unless all of a query's keys are masked.
_MASKED = -1e30
#: What may come between the softmax and the second product. 16-bit attention narrows there.
_AFTER = ("reshape", "transpose", "convert_element_type")


def match(softmax: Fusion) -> Fusion | None:
    """The attention whose weights are this softmax, if nothing else reads its scores or weights."""
    x = softmax.tensors["x"]
    scores = x.through("reshape")
    before = [x.node] if x.node and x is not scores else []
    is_alone = is_private([scores], steps(softmax.result, [scores]), [softmax.result])
    if softmax.op is not BUILTIN["softmax"] or not is_alone:
        return None
    while scores.node and (operand := _operand(scores.node)) and operand.only_user():
        before.append(scores.node)
        scores = operand
    weights, after = softmax.result, []
    while (user := weights.only_user()) and user.name in _AFTER:
        after.append(user)
        weights = user.outputs[0]
    first = scores.made_by("dot_general")
    if not first or not user or user.name != "dot_general":
        return None
    if not (_is_default(first) and _is_default(user)):
        return None
    for order in ("qk", "kq"):
        try:
            return _assemble(softmax, first, before[::-1], after, user, order)
        except _MismatchError:
            continue
    return None


def _is_default(dot: Node) -> bool:
    """Whether a product asks for nothing but sums in float32, which the op gives."""
    algorithm = getattr(dot.params["precision"], "name", None)
    own = {"bfloat16": "BF16_BF16_F32", "float16": "F16_F16_F32"}.get(dot.inputs[0].dtype.name, "")
    return algorithm == own or precision_of(dot) in ("", "default")


class _MismatchError(Exception):
    pass


def _check(condition: object) -> None:
    if not condition:
        raise _MismatchError


def _operand(node: Node) -> Value | None:
    """The scores that a step between the product and the softmax reads."""
    if node.name in ("reshape", "transpose"):
        return node.inputs[0]
    if node.name in ("mul", "div") and node.inputs[1].uniform():
        return node.inputs[0]
    if node.name == "mul" and node.inputs[0].uniform():
        return node.inputs[1]
    if node.name == "select_n" and len(node.inputs) == 3 and node.inputs[0].dtype == bool:
        fill = node.inputs[1].uniform()
        return node.inputs[2] if fill is not None and -math.inf < fill <= _MASKED else None
    return None


def _moved(roles: _Roles, node: Node) -> _Roles:
    """The roles of a node's result, given those of its operand."""
    if node.name == "transpose":
        return [roles[axis] for axis in node.params["permutation"]]
    before, after = (_operand(node) or node.inputs[0]).shape, node.outputs[0].shape
    _check([n for n in before if n != 1] == [n for n in after if n != 1])
    real = filter(None, roles)
    return ["" if size == 1 else next(real) for size in after]


def _roles(dot: Node, side: int, batch: Sequence[str], summed: str, free: str) -> _Roles:
    """The roles of one operand of a product."""
    contracting, batched = (each[side] for each in dot.params["dimension_numbers"])
    named = dict(zip(batched, batch, strict=True)) | dict.fromkeys(contracting, summed)
    roles = [
        "" if n == 1 else named.get(axis, free) for axis, n in enumerate(dot.inputs[side].shape)
    ]
    _check(roles.count(summed) == roles.count(free) == 1)
    return roles


def _result_roles(dot: Node, batch: Sequence[str], operands: Sequence[_Roles]) -> _Roles:
    sides = zip(operands, *dot.params["dimension_numbers"], strict=True)
    free = [r for roles, a, b in sides for axis, r in enumerate(roles) if axis not in (*a, *b)]
    return [*batch, *free]


def _view(shape: Sequence[int], roles: _Roles, wanted: str) -> View:
    order = sorted(range(len(roles)), key=lambda axis: wanted.find(roles[axis]))
    return View.channels_last(
        shape, order, [shape[roles.index(r)] if r in roles else 1 for r in wanted]
    )


def _assemble(
    softmax: Fusion,
    first: Node,
    before: Sequence[Node],
    after: Sequence[Node],
    second: Node,
    order: str,
) -> Fusion:
    def seen(value: Value, roles: _Roles, wanted: str) -> Value:
        return _view(value.shape, roles, wanted).into(value)

    long = sorted(
        a for a in first.params["dimension_numbers"][1][0] if first.inputs[0].shape[a] != 1
    )
    _check(len(long) <= 2)
    names = dict(zip(long, "bh" if len(long) == 2 or long == [0] else "h", strict=False))
    batch = [names.get(axis, "") for axis in first.params["dimension_numbers"][1][0]]
    operands = [_roles(first, side, batch, "d", order[side]) for side in (0, 1)]
    tensors = {
        {"q": "query", "k": "key"}[role]: seen(value, roles, f"b{role}hd")
        for role, value, roles in zip(order, first.inputs, operands, strict=True)
    }
    roles, scale = _result_roles(first, batch, operands), 1.0
    for node in before:
        roles = _moved(roles, node)
        if node.name in ("mul", "div", "select_n"):
            _check("mask" not in tensors)
        if node.name == "select_n":
            tensors["mask"] = seen(_narrow(node.inputs[0]), roles, "bhqk")
        elif node.name in ("mul", "div"):
            factor = float(node.inputs[1].uniform() or node.inputs[0].uniform())
            scale = scale * factor if node.name == "mul" else scale / factor
    _check(roles[softmax.attributes["axis"]] == "k")
    for node in after:
        _check(node.outputs[0].dtype in (node.inputs[0].dtype, first.inputs[0].dtype))
        roles = _moved(roles, node)

    side = int(second.inputs[1] is (after[-1].outputs[0] if after else softmax.result))
    batch = [roles[axis] for axis in second.params["dimension_numbers"][1][side]]
    _check(_roles(second, side, batch, "k", "q") == roles)
    value = _roles(second, 1 - side, batch, "k", "d")
    tensors["value"] = seen(second.inputs[1 - side], value, "bkhd")
    (out,) = second.outputs
    _check(all(each.dtype == out.dtype for each in (*first.inputs, *second.inputs)))
    view = _view(
        out.shape, _result_roles(second, batch, [value, roles] if side else [roles, value]), "bqhd"
    )
    op = BUILTIN["scaled_dot_product_attention"]
    return Fusion(op, tensors, {"scale": scale}, first.origin, out, view)


def _narrow(mask: Value) -> Value:
    """A mask before it was broadcast, with the same rank."""
    spread = mask.made_by("broadcast_in_dim")
    if not spread or list(axes := spread.params["broadcast_dimensions"]) != sorted(axes):
        return mask
    sizes = dict(zip(axes, spread.inputs[0].shape, strict=True))
    return reshaped(spread.inputs[0], [sizes.get(axis, 1) for axis in range(mask.ndim)])
