"""Separates the arrays in a call's arguments from all else, and keeps Python's semantics.

A traced function works on a copy of its arguments. Objects that the caller's arguments share are
shared in the copy too, and arrays that the function stores in them are stored in the originals.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

_ARRAY = object()  # stands where an array was


def is_array(leaf: Any) -> bool:
    """Python and NumPy scalars are not: the function may branch on them."""
    return isinstance(leaf, jax.Array) or (
        isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufcV"
    )


@jax.tree_util.register_static
@dataclass(frozen=True)
class Skeleton:
    """A pytree without its arrays."""

    structure: Any
    leaves: tuple[Any, ...]
    #: 1, 1.0 and True are equal, but are not the same argument.
    types: tuple[type, ...]

    @classmethod
    def of(cls, tree: Any, visit: Callable[[Any], Any] | None = None) -> tuple[Skeleton, list[Any]]:
        """The skeleton of a tree, and its arrays. `visit` sees each node, parents first."""
        leaves, structure = jax.tree.flatten(tree, visit)
        rest = tuple([_ARRAY if is_array(leaf) else leaf for leaf in leaves])
        arrays = [leaf for leaf, kept in zip(leaves, rest, strict=True) if kept is _ARRAY]
        return cls(structure, rest, tuple(map(type, rest))), arrays

    def filled(self, arrays: Sequence[Any]) -> list[Any]:
        """The leaves, with these arrays in their places."""
        supply = iter(arrays)
        return [next(supply) if leaf is _ARRAY else leaf for leaf in self.leaves]

    def build(self, arrays: Sequence[Any]) -> Any:
        return self.structure.unflatten(self.filled(arrays))


@dataclass(unsafe_hash=True)
class Signature:
    """All of a call but its arrays. Calls with equal signatures trace alike."""

    skeleton: Skeleton
    #: For each mutable node that appears again, its position and where it first appeared.
    shared: tuple[tuple[int, int], ...]
    #: The caller's own nodes. They are dropped after the call, since caches keep signatures.
    nodes: list[Any] = field(compare=False)

    @classmethod
    def of(cls, tree: Any) -> tuple[Signature, list[Any]]:
        nodes: list[Any] = []
        skeleton, arrays = Skeleton.of(tree, lambda node: bool(nodes.append(node)))  # type: ignore[func-returns-value]
        first: dict[int, int] = {}
        shared = tuple(
            (index, first[id(node)])
            for index, node in enumerate(nodes)
            if first.setdefault(id(node), index) != index and _is_mutable_node(node)
        )
        return cls(skeleton, shared, nodes), arrays

    def is_hashable(self) -> bool:
        try:
            hash(self)
        except TypeError:
            return False
        return True

    def call(
        self, function: Callable[[Any], Any], arrays: Sequence[Any]
    ) -> tuple[Any, Updates, list[Any]]:
        """Calls `function` on a copy. Returns its result, and what it stored in the copy."""
        leaves = self.skeleton.filled(arrays)
        places: list[tuple[int, Any]] = []
        copy = self._copy(
            self.nodes[0], iter(leaves), iter(range(len(self.nodes))), {}, places, (0, None)
        )
        before, expected = jax.tree.flatten(copy)
        structure: Any
        result = function(copy)
        after, structure = jax.tree.flatten(copy)
        if structure != expected:
            raise TypeError(
                "the function adds to or removes from one of its arguments, which a traced "
                "function cannot pass back; return the changed object instead"
            )
        changed = [
            i for i, (old, new) in enumerate(zip(before, after, strict=True)) if old is not new
        ]
        return result, Updates(tuple(places[i] for i in changed)), [after[i] for i in changed]

    def _copy(
        self,
        node: Any,
        leaves: Iterator[Any],
        positions: Iterator[int],
        copies: dict[int, Any],
        places: list[tuple[int, Any]],
        place: tuple[int, Any],
    ) -> Any:
        position = next(positions)
        visited = iter([False])
        children, structure = jax.tree_util.tree_flatten_with_path(
            node, lambda _: next(visited, True)
        )
        if jax.tree_util.treedef_is_leaf(structure) and children:
            places.append(place)
            return next(leaves)
        parts = [
            self._copy(child, leaves, positions, copies, places, (position, key))
            for (key,), child in children
        ]
        original = dict(self.shared).get(position, position)
        return copies.setdefault(original, jax.tree.unflatten(structure, parts))


@jax.tree_util.register_static
@dataclass(frozen=True)
class Updates:
    """Where a function stored new leaves: each is a node's position, and a key in that node."""

    places: tuple[tuple[int, Any], ...]

    def apply(self, signature: Signature, values: Sequence[Any]) -> None:
        for (position, key), value in zip(self.places, values, strict=True):
            node = signature.nodes[position]
            if isinstance(key, jax.tree_util.GetAttrKey):
                setter = getattr(node, f"set_{key.name}", None)  # NNX variables ask for theirs
                setter(value) if setter else setattr(node, key.name, value)
            elif isinstance(
                key, jax.tree_util.DictKey | jax.tree_util.SequenceKey
            ) and not isinstance(node, tuple):
                node[key.key if isinstance(key, jax.tree_util.DictKey) else key.idx] = value
            else:
                raise TypeError(
                    f"the function changes a {type(node).__name__} among its arguments, which a "
                    "traced function cannot pass back; return the changed object instead"
                )


def _is_mutable_node(node: Any) -> bool:
    return node is not None and not isinstance(node, tuple) and not jax.tree_util.all_leaves([node])
