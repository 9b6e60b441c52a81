"""Has a compiled program run on the thread that calls it.

JAX hands most CPU programs to another thread. Waking that thread, and then the caller, takes 20 to
60 µs, which is longer than many ops. It makes an exception for a program that has a host callback,
so `on_caller` declares one that nothing calls.
"""

from typing import Any, TypeVar, cast

import jax
from jax.extend import core
from jax.extend.mlir import ir
from jax.interpreters import mlir

_Tree = TypeVar("_Tree")

on_caller_p = core.Primitive("jax_bridge_on_caller")
on_caller_p.def_impl(lambda x: x)
on_caller_p.def_abstract_eval(lambda x: x)


def on_caller(results: _Tree) -> _Tree:
    """Marks the results of a jitted function that is called on concrete arrays only."""
    leaves, structure = jax.tree.flatten(results)
    marked = [*map(on_caller_p.bind, leaves[:1]), *leaves[1:]]
    return cast(_Tree, jax.tree.unflatten(structure, marked))


def function_name() -> str | None:
    """The function that is being lowered, or None inside a loop's or a branch's region."""
    attributes = ir.InsertionPoint.current.block.owner.attributes
    return str(attributes["sym_name"].value) if "sym_name" in attributes else None


def _lower(ctx: Any, value: Any) -> list[Any]:
    module = ctx.module_context
    # A callback would keep a user's program from being exported, and any from the disk cache.
    if (
        function_name() == "main"
        and list(module.platforms) == ["cpu"]
        and getattr(module.axis_context, "num_devices", None) == 1
        and not module.lowering_parameters.for_export
        and not jax.config.values["jax_compilation_cache_dir"]
    ):
        module.add_host_callback(_lower)
    return [value]


mlir.register_lowering(on_caller_p, _lower, cacheable=False)
