"""Imports point one way, and the C++ knows no op."""

import ast
import functools
import graphlib
import importlib.util
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = {"jax_bridge": ROOT / "bridge/jax_bridge", "jax_bridge.kernels": ROOT / "kernels"}
FAMILIES = [f"jax_bridge.kernels.{name}" for name in ("halide", "onednn", "pipelines")]
UNDER_THE_OPS = ("ops", "wrapper", "derivatives", "primitive", "dispatch", "call", "op", "layout")
ABOVE_THE_OPS = [
    f"jax_bridge.{name}" for name in ("rewrite", "freezing", "explanation", "cli", "demo")
]
MODULES = {
    ".".join([package, *path.relative_to(folder).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for package, folder in FOLDERS.items()
    for path in folder.rglob("*.py")
    if "lib" not in path.relative_to(folder).parts
}


@functools.cache
def statements(path):
    return [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.stmt)]


def imports(module):
    """All that a module imports, wherever the statement stands."""
    path = MODULES[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in statements(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{base}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else base for name in names)


def within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def test_no_import_cycle():
    # A package that gathers its modules' names is no part of a cycle through them.
    graph = {
        module: {each for each in imports(module) if each in MODULES and not within(module, each)}
        for module in MODULES
        if module != "jax_bridge"
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(graph)


@pytest.mark.parametrize(
    ("importers", "forbidden", "allowed"),
    [
        ("jax_bridge", ["flax", "equinox", "keras", "torch", "jax._src", "scripts", "tests"], []),
        ("jax_bridge.spec", ["jax", "numpy", "jax_bridge"], ["jax_bridge.spec"]),
        ("jax_bridge.generator", ["jax", "numpy", "jax_bridge"], ["jax_bridge.spec"]),
        ("jax_bridge.kernels", ["jax_bridge"], ["jax_bridge.kernels"]),
        *(
            (f"jax_bridge.kernels.runtime.{name}", FAMILIES, [])
            for name in ("native", "tensor", "records", "arguments", "plan", "compiled")
        ),
        *((f"jax_bridge.{name}", ABOVE_THE_OPS, []) for name in UNDER_THE_OPS),
        ("jax_bridge.rewrite", ABOVE_THE_OPS, ["jax_bridge.rewrite"]),
        ("jax_bridge.kernels.halide", ["halide", "jax_bridge.kernels.pipelines"], []),
    ],
)
def test_layers(importers, forbidden, allowed):
    crossings = [
        (module, each)
        for module in MODULES
        for each in imports(module)
        if within(module, importers) and within(each, *forbidden) and not within(each, *allowed)
    ]
    assert not crossings


def test_the_bridge_reaches_kernels_only_by_the_names_in_specs():
    crossings = [
        (module, each)
        for module in MODULES
        for each in imports(module)
        if not within(module, "jax_bridge.kernels") and within(each, *FAMILIES)
    ]
    assert crossings == [("jax_bridge.cli.doctor", "jax_bridge.kernels.onednn.api")]  # its version


def test_the_executor_names_no_op():
    sources = sorted((ROOT / "kernels/executor").glob("*.[ch]*"))
    words = r"conv(?:olution|\dd)|pool(?:ing|\dd)|_norm|normali|matmul|softmax|relu|winograd|lstm"
    assert sources
    assert not [(p.name, word) for p in sources for word in re.findall(words, p.read_text(), re.I)]
