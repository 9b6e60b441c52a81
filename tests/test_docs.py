"""The manual's samples run, and its generated and listed parts match the code.

A page's `python` blocks run top to bottom in a fresh folder. A `yaml` block whose first line is
`# NAME.yaml` is saved there first. A block that cannot run is fenced `py`.
"""

import re
from pathlib import Path

import pytest

from jax_bridge import generator, manual, spec
from jax_bridge.cli import check
from jax_bridge.spec.entry import KEYS

from .processes import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Each block's text, after as many empty lines as lie between it and the one before."""
    text, found, line = page.read_text(), [], 0
    for match in re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        start = text.count("\n", 0, match.start(1))
        found.append("\n" * (start - line) + match[1])
        line = start + match[1].count("\n")
    return found


def save_specs(page, folder):
    for block in map(str.lstrip, blocks(page, "yaml")):
        if name := re.match(r"# ([\w-]+\.yaml)\n", block):
            (folder / name[1]).write_text(block)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_samples_run(page, tmp_path):
    save_specs(page, tmp_path)
    script = tmp_path / "page.py"  # its line numbers are the page's
    script.write_text("".join(blocks(page, "python")))
    python(script, cwd=tmp_path)


def test_the_tutorial_passes_check(tmp_path, capsys):
    save_specs(ROOT / "docs" / "adding-an-op.md", tmp_path)
    assert check.run_samples(str(tmp_path)) == 0
    assert "onednn.matmul matches the reference" in capsys.readouterr().out


def test_generated_files_are_current():
    specs, hint = spec.read(spec.BUILTIN), "run `jax-bridge generate`"
    assert (ROOT / "docs" / "ops.md").read_text() == manual.page(specs), hint
    assert Path(generator.__file__).with_name("ops.py").read_text() == generator.generate(specs), (
        hint
    )


def test_the_spec_format_names_every_key_and_kernel():
    named = set(re.findall(r"`([\w.]+)`", (ROOT / "docs" / "spec-format.md").read_text()))
    kernels = {k.name for each in spec.read(spec.BUILTIN).values() for k in each.kernels}
    modules = {name.rpartition(".")[0] for name in kernels if name.count(".") > 1}
    assert {*KEYS, *modules} <= named


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", page.read_text())
    assert [each for each in targets if not (page.parent / each).exists()] == []
