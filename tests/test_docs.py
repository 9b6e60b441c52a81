"""The manual's samples run, and its generated and listed parts match the code.

A page's `python` blocks run top to bottom in a fresh folder. A `yaml` block whose first line is
`# NAME.yaml` is saved there first. A fragment is fenced `py`, and tested on its own.
"""

import inspect
import re
import textwrap
from pathlib import Path

import jax
import pytest

import jax_bridge
from jax_bridge import generator, manual, spec
from jax_bridge.cli import check
from jax_bridge.spec.entry import KEYS

from .processes import ROOT, python
from .rewriting import W, X, conv
from .support import assert_close, kernels_run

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


def test_the_readme_s_first_lines_run():
    class Model:
        @staticmethod
        def apply(w, x):
            return jax.nn.relu(conv(x, w))

    step = jax.grad(lambda w, x: Model.apply(w, x).sum())
    names = {"jax": jax, "jax_bridge": jax_bridge}
    names |= {"train_step": step, "model": Model, "variables": W}
    (fragment,) = blocks(ROOT / "README.md", "py")
    exec(fragment, names)
    with kernels_run() as ran:
        assert_close(names["classify"](X), Model.apply(W, X))
        assert_close(names["train_step"](W, X), step(W, X))
    assert {"forward", "backward_weights"} <= {name.rpartition(".")[2] for name in ran}


def test_the_quoted_layout_instructions_are_generated():
    (fragment,) = blocks(ROOT / "docs" / "layouts.md", "py")
    assert textwrap.indent(fragment.lstrip(), " " * 4) in inspect.getsource(jax_bridge.ops.conv2d)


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
