"""A spec brought to life, and the libraries that hold such ops."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from . import expressions, spec
from .kernels.runtime.records import Activation
from .spec import Spec

#: Attributes that become layout instructions or an activation.
CONSUMED = ("data_format", "fuse_with_relu", "fuse_activation", "fuse_alpha", "fuse_beta")


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """A spec, and the library in which its `backward` and its activations are found."""

    spec: Spec
    library: Library

    def __repr__(self) -> str:
        return self.spec.name

    @property
    def backward(self) -> Op | None:
        return self.library[self.spec.backward] if self.spec.backward else None

    @property
    def forward(self) -> Op | None:
        return self.library[self.spec.forward] if self.spec.forward else None

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        return {each.name: each.default for each in self.spec.attributes if each.has_default}

    @functools.cached_property
    def own_defaults(self) -> dict[str, Any]:
        """The defaults of the attributes that a call keeps. Its wrapper consumes the others."""
        return {name: value for name, value in self.defaults.items() if name not in CONSUMED}

    @functools.cached_property
    def kernel_reads(self) -> frozenset[str]:
        """The names that any of the op's kernels is given."""
        return frozenset().union(*(expressions.names_in(k.param) for k in self.spec.kernels))

    def scope(self, tensors: Mapping[str, Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
        """What the spec's expressions see: tensors channels first, attributes, and each `let`."""
        scope = {**dict.fromkeys(self.spec.tensors), **tensors, **attributes}
        for name, code in self.spec.let:
            scope[name] = expressions.evaluate(code, scope)
        if self.spec.eltwise:
            scope["eltwise"] = Activation(*expressions.evaluate(self.spec.eltwise, scope))
        return scope


class Library(Mapping[str, Op]):
    """The ops of one file or folder, read when first needed."""

    #: Every op by name, for `fuse_activation` and `accelerate`. The latest to be loaded wins.
    _loaded: ClassVar[dict[str, Op]] = {}
    #: Counts loads, so that caches of traced code can tell when a name may have changed.
    generation: ClassVar[int] = 0

    def __init__(self, path: str | Path) -> None:
        self._path = path

    @functools.cached_property
    def _ops(self) -> dict[str, Op]:
        return {name: Op(each, self) for name, each in spec.read(self._path).items()}

    def __getitem__(self, name: str) -> Op:
        return self._ops[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ops)

    def __len__(self) -> int:
        return len(self._ops)

    @classmethod
    def at(cls, path: str, module: str) -> Library:
        """The specs at `path` from a generated module's file. From now on they are `known`."""
        library = cls(Path(module).parent / path)
        cls._loaded.update(library)
        cls.generation += 1
        return library

    @classmethod
    def known(cls) -> dict[str, Op]:
        """The ops that users have loaded, and the built-in ones, whose names they cannot take."""
        return {**cls._loaded, **BUILTIN}


BUILTIN = Library(spec.BUILTIN)
