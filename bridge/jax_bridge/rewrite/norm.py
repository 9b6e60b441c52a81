"""Batch, group, instance and layer normalisation: `(X - M) R scale + bias`."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from ..op import BUILTIN
from . import activation, graph, walks
from .frame import Frame
from .fusion import Fusion, View
from .graph import TRANSPARENT, Node, Value
from .moments import LINKS, Moments
from .polynomial import Polynomial

_AFFINE = ("add", "add_any", "sub", "mul", "div", "neg", *TRANSPARENT)


@dataclass(frozen=True)
class Geometry:
    """A reading of a shape as samples, positions and channels. `groups` is None for batch norm."""

    shape: tuple[Any, ...]
    batch_rank: int
    channel_axis: int
    groups: int | None

    @property
    def channels(self) -> Any:
        return self.shape[self.channel_axis]

    def sizes(self) -> tuple[Any, list[Any]]:
        """The number of samples, and the spatial shape."""
        rest = [size for axis, size in enumerate(self.shape) if axis != self.channel_axis]
        return math.prod(rest[: self.batch_rank]), rest[self.batch_rank :]

    def moments(self, x: Value) -> Moments:
        samples, spatial = self.sizes()
        groups = self.groups or self.channels
        sizes = {"n": samples, "s": math.prod(spatial), "g": groups, "k": self.channels // groups}
        is_last = self.channel_axis == len(self.shape) - 1
        frame = Frame({name: sizes[name] for name in ("nsgk" if is_last else "ngks")})
        return Moments(frame, x, frame.axes("sk" if self.groups else "ns"))

    def view(self) -> View:
        samples, spatial = self.sizes()
        order = [*(a for a in range(len(self.shape)) if a != self.channel_axis), self.channel_axis]
        spatial = spatial if len(spatial) <= 3 else [math.prod(spatial)]
        return View.channels_last(self.shape, order, (samples, *spatial, self.channels))

    def per_channel(self, p: Polynomial, dtype: Any) -> Value:
        """A new value: a polynomial in leaves that vary with the channel alone."""
        channels, groups = self.channels, self.groups or self.channels
        leaves = sorted(p.atoms, key=lambda atom: atom.detail.index)
        if len(leaves) == 1 and p == Polynomial.of(leaves[0]) and leaves[0].detail.size == channels:
            return graph.reshaped(leaves[0].detail, (channels,))
        grid = groups, channels // groups

        def evaluate(*arrays: Any) -> Any:
            placed = {
                atom: array.reshape(
                    [n if name in atom.axes else 1 for name, n in zip("gk", grid, strict=True)]
                )
                for atom, array in zip(leaves, arrays, strict=True)
            }
            total = sum(c * math.prod(placed[atom] ** power for atom, power in m) for m, c in p)
            return jnp.broadcast_to(jnp.asarray(total, dtype), grid).reshape(channels)

        return graph.derived(evaluate, [atom.detail for atom in leaves], (channels,), dtype)


@dataclass(frozen=True)
class Norm:
    """A normalisation that was found, with its scale and bias as polynomials in leaves."""

    geometry: Geometry
    moments: Moments
    result: Value
    epsilon: float
    scale: Polynomial
    bias: Polynomial

    def fusion(self, origin: Any, may_narrow: bool) -> Fusion:
        geometry, view = self.geometry, self.geometry.view()
        x, result = (may_narrow and self._in_bfloat16()) or (self.moments.x, self.result)
        tensors = {"x": view.into(x)}
        for name, p, neutral in (("scale", self.scale, 1), ("bias", self.bias, 0)):
            if p != Polynomial.number(neutral):
                tensors[name] = geometry.per_channel(p, self.result.dtype)
        attributes: dict[str, Any] = {"epsilon": self.epsilon}
        if geometry.groups:
            attributes["groups"] = geometry.groups
        op = BUILTIN["group_norm" if geometry.groups else "batch_norm"]
        axis = geometry.channel_axis if self.result.shape == geometry.shape else None
        return Fusion(op, tensors, attributes, origin, result, view, axis)

    def _in_bfloat16(self) -> tuple[Value, Value] | None:
        """The input and the result, if mixed precision widens the one and narrows the other."""
        widening = self.moments.x.through(*TRANSPARENT).made_by("convert_element_type")
        narrowing = self.result.only_user()
        if not (widening and narrowing and narrowing.name == widening.name):
            return None
        (x,), (result,) = widening.inputs, narrowing.outputs
        return (x, result) if x.dtype == result.dtype == "bfloat16" else None

    def statistics(self, mean: Value, variance: Value) -> Iterator[tuple[Value, Value]]:
        """Each value of the program that is a statistic, with the same from the op's outputs."""
        moments = self.moments
        for (value, axes), p in moments.known.items():
            factor = next(iter(p.terms.values()), 0.0)
            for atom, new in ((moments.mean, mean), (moments.variance, variance)):
                if axes == moments.kept and p == atom * factor and value.dtype == new.dtype:
                    scaled = graph.derived(lambda y, c=factor: y * c, [new], new.shape, new.dtype)
                    yield value, new if p == atom else scaled


def affine_users(x: Value) -> list[Value]:
    """The first few values of the size of `x` that sums and products make of it."""
    found = walks.after(x, lambda node: node.name in _AFFINE and node.outputs[0].size == x.size)
    return list(itertools.islice(found, 1, 24))


def match(node: Node) -> Norm | None:
    """The normalisation whose mean starts with this `reduce_sum`, taking in all that it can."""
    (summed,), x = node.inputs, node.inputs[0].through(*TRANSPARENT)
    if x.ndim < 2 or not _has_root(node.outputs[0]):
        return None
    results = affine_users(x)
    shapes = dict.fromkeys([x.shape, summed.shape, *(each.shape for each in results)])
    readings = [(each, each.moments(x)) for shape in shapes for each in _geometries(shape, node)]
    best = None
    for result in results:
        best = next(filter(None, (_read(*reading, result) for reading in readings)), best)
        if best and best.result is result and _forks(result):
            break
    return best


def _forks(value: Value) -> bool:
    """Whether a value has more than one use, not counting products with a gradient."""
    local = {value, *activation.functions_of(value)}

    def is_gradient(node: Node) -> bool:
        return node.name == "mul" and any(
            v.size == value.size and v not in local for v in node.inputs
        )

    return sum(not is_gradient(user) for user in value.users) > 1


def _has_root(total: Value) -> bool:
    """A quick test that rules out most sums: a root follows by plain arithmetic."""
    near = walks.after(total, lambda node: node.name in LINKS)
    return any(value.made_by("rsqrt", "sqrt", "pow") for value in near)


def _geometries(shape: Sequence[Any], node: Node) -> Iterator[Geometry]:
    """The readings of a shape under which the node sums over a norm's axes, or starts to."""
    (summed,), count, rank = node.inputs, node.outputs[0].size, len(shape)
    kept = [axis not in node.params["axes"] for axis in range(summed.ndim)]
    for axis in dict.fromkeys([rank - 1, *range(1, rank - 1), 0]):
        for batch_rank in (
            dict.fromkeys([1, rank - 1, 0, *range(rank)]) if axis == rank - 1 else [axis]
        ):
            samples = math.prod(shape[:batch_rank])
            options: list[int | None] = [None] * (batch_rank == min(1, axis) or axis < rank - 1)
            groups = count // samples
            if count % samples == 0 and isinstance(groups, int) and shape[axis] % groups == 0:
                options.append(groups)
            for geometry in (Geometry(tuple(shape), batch_rank, axis, each) for each in options):
                moments = geometry.moments(summed)
                place = moments.frame.narrowed(moments.frame.whole, summed.shape, kept)
                if place is not None and place >= moments.kept and moments.reduced:
                    yield geometry


def _read(geometry: Geometry, moments: Moments, result: Value) -> Norm | None:
    p = moments.read(result, moments.frame.whole)
    inverses = [atom for atom in p.atoms if atom.kind == "inverse"]
    if len(inverses) != 1 or result.dtype != moments.x.dtype:
        return None
    inverse = moments.inverse(inverses[0].detail)
    (x,) = moments.input.atoms
    scale = Polynomial(each for each in p if (x, 1) in each[0]) * (moments.input * inverse) ** -1
    bias = p - (moments.input - moments.mean) * inverse * scale
    if scale.terms and all(
        a.kind == "leaf" and a.axes <= set("gk") for a in scale.atoms | bias.atoms
    ):
        return Norm(geometry, moments, result, inverses[0].detail, scale, bias)
    return None
