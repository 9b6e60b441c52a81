"""Paddle's own list of oneDNN ops: the parser reads it, and docs/paddle.md covers it."""

import re
from pathlib import Path

import pytest

from jax_bridge import ops
from jax_bridge.spec import nodes, signature

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "paddle.md").read_text()


@pytest.fixture(scope="module")
def entries():
    path = ROOT.parent / "shared" / "data" / "paddle" / "onednn_ops_extra.yaml"
    if not path.exists():
        pytest.skip("Paddle's file is not beside the checkout")
    return {entry.fields()["op"].text(): entry.fields() for entry in nodes.entries(path)}


def extra_args(fields):
    node = fields.get("extra_args")
    return {a.name: a for a in signature.arguments(node.joined(), node.where)} if node else {}


def first_cells(heading):
    """The names in a section's text, or in the first column of its table."""
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\|([^|]*)\|", section, re.MULTILINE) or [section]
    return re.findall(r"`(\w+)`", " ".join(cells))


def test_every_entry_parses(entries):
    assert len(entries) == 116
    parsed = {name: extra_args(fields) for name, fields in entries.items()}
    assert all(each.has_default for found in parsed.values() for each in found.values())
    assert parsed["fused_conv2d"]["scale_weights"].default == (1.0,)
    assert parsed["conv2d_transpose_bias"]["fuse_alpha"].default == 0.0
    assert parsed["pad3d"] == {}
    laid_out = {
        name: fields["data_format_tensors"].words()
        for name, fields in entries.items()
        if "data_format_tensors" in fields
    }
    assert all(word.isidentifier() for words in laid_out.values() for word in words)
    assert laid_out["lrn_grad"] == ("x", "out", "mid_out", "out_grad")


def test_the_page_maps_each_op_and_extra_argument_once(entries):
    forward = [name for name in entries if not name.endswith("_grad")]
    headings = "Ops with the same name", "Fused and older ops", "Plumbing"
    assert len(forward) == 75
    assert sorted(name for each in headings for name in first_cells(each)) == sorted(forward)
    extras = {name for fields in entries.values() for name in extra_args(fields)}
    assert sorted(first_cells("Extra arguments")) == sorted(extras)


def test_the_page_names_only_ops_that_exist():
    named = {*first_cells("Ops with the same name"), *re.findall(r"`ops\.(\w+)", PAGE)}
    assert named <= set(ops.__all__)
