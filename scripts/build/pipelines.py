"""Compiles each module of `kernels/pipelines` to one shared library per target."""

import ast
import importlib
import json
import os
import tempfile
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import halide as hl

from kernels.targets import Target, host_targets

from . import LIBRARY, ROOT
from .executor import EXECUTOR
from .tools import building, compiler, fingerprint, is_current

_SOURCE = ROOT / "kernels" / "pipelines"


def build(modules: Collection[str] = (), targets: Collection[str] = ()) -> None:
    """Builds the named modules for the named targets; all of them where none is named."""
    sources = {
        path.stem: path for path in _SOURCE.glob("*.py") if "\ndef pipelines(" in path.read_text()
    }
    for built in LIBRARY.glob("pipelines.*"):
        if built.name.split(".")[1] not in sources:
            built.unlink()
    jobs = [
        (module, target, digest)
        for module in modules or sorted(sources)
        for digest in [fingerprint({Path(__file__), *_imported(sources[module])})]
        for target in host_targets()
        if (not targets or target.name in targets)
        and not is_current(_library(module, target), digest)
    ]
    with ProcessPoolExecutor(max_tasks_per_child=1) as pool:  # LLVM reads its options only once
        for done in [pool.submit(_compile, *job) for job in jobs]:
            done.result()


def _library(module: str, target: Target) -> Path:
    return LIBRARY / f"pipelines.{module}.{target.name}.so"


def _imported(source: Path) -> set[Path]:
    """A source file and all that it reaches through relative imports."""
    found = {source}
    for node in ast.parse(source.read_text()).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            base = source.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for path in (base, *(base / alias.name for alias in node.names)):
                if (file := path.with_suffix(".py")).is_file():
                    found |= _imported(file)
    return found


def _compile(module: str, target: Target, digest: str) -> None:
    source = importlib.import_module(f"kernels.pipelines.{module}")
    os.environ["HL_LLVM_ARGS"] = getattr(source, "LLVM_OPTIONS", "")
    definitions = source.pipelines(target)
    machine = hl.Target(f"{target.halide}-no_runtime-no_bounds_query")
    output = _library(module, target)
    signatures = {}
    with building(output, digest) as draft, tempfile.TemporaryDirectory() as folder:
        for name, define in definitions.items():
            pipeline = define()
            hl.Pipeline(list(pipeline.outputs.values())).compile_to_object(
                f"{folder}/{name}.o", list(pipeline.inputs), f"{module}_{name}", machine
            )
            signatures[name] = {
                "inputs": {each.name(): str(each.type()) for each in pipeline.inputs},
                "outputs": list(pipeline.outputs),
            }
        objects = sorted(Path(folder).iterdir())
        compiler("-shared", "-s", *objects, EXECUTOR, "-Wl,-rpath,$ORIGIN", "-o", draft)
        output.with_suffix(".json").write_text(json.dumps(signatures))
