"""Takes what follows an op into it: `activation(y * scale + bias + residual)`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from .. import activations
from ..op import BUILTIN
from . import activation, walks
from .frame import Frame
from .fusion import Fusion
from .graph import Node, Value, reshaped

_Affine = tuple[Any, Any]  # a scale and a bias, each an array or None


def _times(first: Any, second: Any) -> Any:
    return second if first is None else first * second


def _plus(first: Any, second: Any) -> Any:
    return second if first is None else first + second


def _normalise(a: Any, b: Any, epsilon: float, given: dict[str, jax.Array]) -> _Affine:
    factor = _times(given.get("scale"), jax.lax.rsqrt(given["variance"] + epsilon))
    return _times(a, factor), _plus(given.get("bias"), _plus(b, -given["mean"]) * factor)


#: How each step, with a per-channel `c`, changes the scale and the bias of `y * a + b`.
_STEPS: dict[str, Callable[..., _Affine]] = {
    "add": lambda a, b, c: (a, _plus(b, c)),
    "sub": lambda a, b, c: (a, _plus(b, -c)),
    "mul": lambda a, b, c: (_times(a, c), b if b is None else b * c),
    "div": lambda a, b, c: (_times(a, 1 / c), b if b is None else b / c),
    "from": lambda a, b, c: (_times(a, -jnp.ones_like(c)), c if b is None else c - b),
}


@dataclass
class _Chain:
    """The steps taken in so far. `fusion.result` is where they end."""

    fusion: Fusion
    channels: Any
    #: Functions of the scale, the bias and some per-channel values.
    steps: list[tuple[Callable[..., _Affine], Sequence[Value]]]
    changes: set[str]
    widened: bool = False
    narrowed: bool = False

    def may_set(self, *names: str) -> bool:
        """A post-op can be set if the op has it, and nothing that applies later is set."""
        fusion = self.fusion
        late = "scale" in names and "residual" in fusion.tensors
        return not late and not fusion.activation and set(names) <= set(fusion.op.spec.post_ops)

    def add_step(self, step: Callable[..., _Affine], values: Sequence[Value], *names: str) -> None:
        self.steps.append((step, values))
        self.changes.update(names)


def extend(fusion: Fusion, first: Node | None = None) -> Fusion:
    """`fusion` with as many following steps as it can take. No intermediate has another user.

    Given the `first` step, the op's own result may have others.
    """
    if fusion.channel_axis is None:
        return fusion
    fusion = replace(fusion, tensors=dict(fusion.tensors))
    chain = _Chain(fusion, fusion.view.into(fusion.result).shape[-1], [], set())
    settled = fusion.result, fusion.view, fusion.channel_axis
    while not fusion.activation:
        user, first = first or fusion.result.only_user(), None
        if user and user.name in ("reshape", "transpose"):
            if not _follow(fusion, chain.channels, user):
                break
        elif (user and _take(chain, user)) or _take_activation(chain):
            settled = fusion.result, fusion.view, fusion.channel_axis
        else:
            break
    fusion.result, fusion.view, fusion.channel_axis = settled
    _fold(chain)
    return fusion


def branches(fusion: Fusion) -> Iterator[Fusion]:
    """`fusion` extended along each use of its result that it can take in."""
    y = fusion.result
    for found, result in activation.candidates(y):
        if walks.is_private([], walks.steps(result, [y]), [result]):
            yield replace(fusion, activation=found, result=result)
    for user in filter(lambda node: node.attached, list(y.users)):
        if user.name not in ("reshape", "transpose"):
            if (longer := extend(fusion, user)).result is not y:
                yield longer
        elif _follow(moved := replace(fusion), fusion.view.into(y).shape[-1], user):
            yield from branches(moved)


def _follow(fusion: Fusion, channels: Any, node: Node) -> bool:
    """Moves past a reshape or a transpose that keeps the channels on an axis of their own."""
    before, after, axis = fusion.result.shape, node.outputs[0].shape, fusion.channel_axis
    assert axis is not None
    if node.name == "transpose":
        moved = [node.params["permutation"].index(axis)] * (before[axis] == channels)
    else:
        place = math.prod(before[:axis]), channels
        moved = [a for a in range(len(after)) if (math.prod(after[:a]), after[a]) == place]
    if moved:
        fusion.result, fusion.view, fusion.channel_axis = (
            node.outputs[0],
            fusion.view.after(node),
            moved[-1],
        )
    return bool(moved)


def _take(chain: _Chain, node: Node) -> bool:
    fusion, y = chain.fusion, chain.fusion.result
    if node.name == "jax_bridge":
        taken = _take_op(chain, node)
    elif node.name in ("add", "add_any", "sub", "mul", "div"):
        (out,) = node.outputs
        same = out.shape == y.shape and all(each.dtype == y.dtype for each in (*node.inputs, out))
        taken = same and _take_arithmetic(chain, node)
    else:
        taken = node.name == "convert_element_type" and _take_conversion(chain, node.outputs[0])
    if taken:
        fusion.result = node.outputs[0]
    return taken


def _take_conversion(chain: _Chain, converted: Value) -> bool:
    """Mixed precision widens a result for its post-ops, which is what kernels do, then narrows."""
    fusion = chain.fusion
    step = fusion.result.dtype.name, converted.dtype.name
    widens = step in (("bfloat16", "float32"), ("float16", "float32")) and not chain.narrowed
    narrows = step in (("float32", "bfloat16"), ("float32", "float16")) and chain.widened
    if "out_dtype" not in fusion.attributes or not (widens or narrows):
        return False
    chain.widened, chain.narrowed = True, narrows
    fusion.attributes = fusion.attributes | {"out_dtype": step[1]}
    return True


def _take_arithmetic(chain: _Chain, node: Node) -> bool:
    fusion, y, axis = chain.fusion, chain.fusion.result, chain.fusion.channel_axis
    assert axis is not None
    is_left = node.inputs[0] is y
    other, name = node.inputs[is_left], node.name.removesuffix("_any")
    sizes = {
        "outer": math.prod(y.shape[:axis]),
        "c": chain.channels,
        "inner": math.prod(y.shape[axis:]) // chain.channels,
    }
    frame = Frame(sizes)
    axes = frame.operand(frame.whole, y, other)
    source, axes = frame.source(other, axes) if axes is not None else (other, frame.whole)
    if axes <= {"c"} and source.size == frame.size(axes) and (is_left or name != "div"):
        step = "from" if name == "sub" and not is_left else name
        has_bias = "bias" in chain.changes or "bias" in fusion.tensors
        names = {"add": ["bias"], "sub": ["bias"], "from": ["scale", "bias"]}.get(
            step, ["scale", *["bias"] * has_bias]
        )
        if chain.may_set(*names):
            chain.add_step(_STEPS[step], [reshaped(source, (source.size,))], *names)
            return True
        return False
    is_whole = name == "add" and other.shape == y.shape and source.size == y.size
    if not is_whole or "residual" in fusion.tensors or not chain.may_set("residual"):
        return False
    fusion.tensors["residual"] = fusion.view.into(other)
    return True


def _take_op(chain: _Chain, node: Node) -> bool:
    """An activation op, or a batch norm with given statistics, that the program calls."""
    call, fusion = node.params["call"], chain.fusion
    if call.implementation != "auto" or node.inputs[0] is not fusion.result:
        return False
    if activations.is_activation(call.op) and chain.may_set("fuse_activation"):
        fusion.activation = activations.bind(call.op, call.attributes)
        return True
    if call.op is not BUILTIN["batch_norm"] or not (scope := call.scope(node.inputs))["given"]:
        return False
    given = dict(zip(call.operands, node.inputs, strict=True))
    fits = (
        fusion.channel_axis == fusion.result.ndim - 1
        and node.outputs[0].dtype == fusion.result.dtype
    )
    if (
        not fits
        or any(each.users for each in node.outputs[1:])
        or not chain.may_set("scale", "bias")
    ):
        return False
    names = [name for name in ("mean", "variance", "scale", "bias") if name in given]

    def step(a: Any, b: Any, *arrays: jax.Array) -> _Affine:
        return _normalise(a, b, scope["epsilon"], dict(zip(names, arrays, strict=True)))

    chain.add_step(step, [given[name] for name in names], "scale", "bias")
    if "residual" in given:
        fusion.tensors["residual"] = fusion.view.into(given["residual"])
    fusion.activation = call.activation
    return True


def _take_activation(chain: _Chain) -> bool:
    fusion, y = chain.fusion, chain.fusion.result
    if chain.may_set("fuse_activation"):
        for found, result in activation.candidates(y):
            if walks.is_private([y], walks.steps(result, [y]), [result]):
                fusion.activation, fusion.result = found, result
                return True
    return False


def _fold(chain: _Chain) -> None:
    """Sets the op's scale and bias to what the steps make of them."""
    tensors = chain.fusion.tensors
    start = {name: tensors[name] for name in ("scale", "bias") if name in tensors and chain.steps}
    inputs = [*start.values(), *(value for _, values in chain.steps for value in values)]

    def fold(*arrays: jax.Array) -> list[jax.Array]:
        rest = (each.astype(jnp.float32) for each in arrays)
        first = {name: next(rest) for name in start}
        pair: _Affine = first.get("scale"), first.get("bias")
        for step, values in chain.steps:
            pair = step(*pair, *(next(rest) for _ in values))
        folded = dict(zip(("scale", "bias"), pair, strict=True))
        return [jnp.broadcast_to(folded[name], (chain.channels,)) for name in names]

    names = sorted(chain.changes)
    aval = jax.core.ShapedArray((chain.channels,), jnp.float32)
    outputs = Node("function", inputs, {}, function=fold).gives(*[aval] * len(names))
    tensors.update(zip(names, outputs, strict=True))
