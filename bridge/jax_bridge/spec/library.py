"""Reads a file or a folder of specs."""

import importlib.resources
import os
from pathlib import Path

from . import entry, nodes
from .records import Spec, suggestion

BUILTIN = Path(str(importlib.resources.files("jax_bridge.op_specs").joinpath("conv.yaml"))).parent


def read(path: str | os.PathLike[str]) -> dict[str, Spec]:
    """The specs in a YAML file, or in all the YAML files of a folder, by name."""
    path = Path(path)
    files = [path]
    if path.is_dir():
        listed = sorted(each for each in path.iterdir() if not each.name.startswith("."))
        files = [each for each in listed if each.suffix.lower() in (".yaml", ".yml")]
        if not files:
            raise FileNotFoundError(f"{path} holds no .yaml or .yml file")
    entries: dict[str, nodes.Node] = {}
    for node in (node for file in files for node in nodes.entries(file)):
        name = entry.op_name(node)
        if name in entries:
            raise node.error(f"{name} is already defined at {entries[name].where}; rename one")
        entries[name] = node

    forwards: dict[str, str] = {}
    links = {name: node.fields().get("backward") for name, node in entries.items()}
    for name, link in links.items():
        if link is None:
            continue
        backward = link.text()
        if backward not in entries:
            raise link.error(
                f"`backward` names no op: {backward!r}; {suggestion(backward, entries)}"
            )
        if links[backward]:
            raise link.error(f"{backward} is a backward op and cannot have a `backward` of its own")
        if backward in forwards:
            raise link.error(
                f"{backward} is already the backward of {forwards[backward]}; add another"
            )
        forwards[backward] = name

    specs = {
        name: entry.parse(node, None) for name, node in entries.items() if name not in forwards
    }
    specs |= {
        name: entry.parse(entries[name], specs[forward]) for name, forward in forwards.items()
    }
    return {name: specs[name] for name in entries}
