"""Spec files as people write them, and the Python that is generated from them."""

import ast
import dataclasses
import inspect
import json
from pathlib import Path

import numpy as np
import pytest

import jax_bridge
from jax_bridge import generator, spec
from jax_bridge.cli import specs as commands

from .processes import python

CLEAN = """\
- op : shifted
  doc : Größe ± 変換
  args : (Tensor x, Tensor bias, Tensor unused, float gain=2.0, bool negate=true, str data_format="NHWC")
  optional : bias, unused
  data_format_tensors : x
  rank : 3, 4
  reference : |
    y = x * (-gain if negate else gain)
    return y if bias is None else y + bias[:, None]
"""  # noqa: E501
ARGS = CLEAN.splitlines()[2].partition(" : ")[2]

VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "comments": ("# Mine.\n\n" + CLEAN.replace("unused\n", "unused  # both\n  # more\n")).encode(),
    "document markers": f"---\n{CLEAN}...\n".encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "no dash": CLEAN.replace("- op", "  op").encode(),
    "tight colons": CLEAN.replace(" : ", ": ").encode(),
    "anchors": CLEAN.replace("  rank : 3, 4", "  <<: &shared {rank : [3, 4]}").encode(),
    "flow lists": CLEAN.replace("bias, unused", "[bias, unused]").replace(": x", ": [x]").encode(),
    "block list": CLEAN.replace(ARGS, "\n    - " + ARGS[1:-1].replace(", ", "\n    - ")).encode(),
    "trailing comma": CLEAN.replace('"NHWC")', '"NHWC",)').encode(),
    "True": CLEAN.replace("true", "True").encode(),
    "C++ float": CLEAN.replace("gain=2.0", "gain = 2.0f").encode(),
    "nhwc": CLEAN.replace("NHWC", "nhwc").encode(),
}
HOSTILE = [
    '"""\nraise SystemExit\n"""', "ends with a backslash \\", '\\"', "'''", "{0} {x!r} %s \\N{",
    'a "quoted" word"', "\u2028\x85\x0c\r#", "\0\x1b[31m", "\\u12 \\x \U0001f600",
]  # fmt: skip


def saved(folder, content):
    path = folder / "ops.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def calls_in(source):
    return [ast.dump(n.func) for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Call)]


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_gives_the_clean_result(name, tmp_path):
    assert VARIANTS[name] != CLEAN.encode()
    op = jax_bridge.load(saved(tmp_path, VARIANTS[name])).shifted
    x, bias = np.arange(6, dtype=np.float32).reshape(1, 2, 3), np.float32([1, 2, 3])
    np.testing.assert_array_equal(op(x, bias), bias - 2 * x)
    assert op.__doc__.startswith("Größe ± 変換\n")
    assert list(inspect.signature(op).parameters)[:5] == ["x", "bias", "unused", "gain", "negate"]


@pytest.mark.parametrize("content", ["", "\n\n", "# To do.\n", "---\n", "[]", "\ufeff"])
def test_an_empty_file_has_no_ops(content, tmp_path):
    assert jax_bridge.load(saved(tmp_path, content)).__all__ == []


@pytest.mark.parametrize(
    "views",
    [
        "reshape((6, -1)).transpose((1, 0))",
        "reshape(6, -1).transpose(1, 0)",
        "reshape(6, 4).transpose()",
    ],
)
def test_views_take_each_of_numpy_s_spellings(views, tmp_path):
    entry = f"""
- op : gram
  args : (Tensor x)
  reference : x.reshape(6, 4).T @ x.reshape(6, 4)
  kernel :
    cpu :
      - func : onednn.matmul
        param : src=x.{views}, weights=x.reshape(6, 4), dst=out
"""
    x = np.arange(24, dtype=np.float32)
    got = jax_bridge.load(saved(tmp_path, entry)).gram(x, implementation="onednn")
    np.testing.assert_array_equal(got, x.reshape(6, 4).T @ x.reshape(6, 4))


def test_records_are_frozen_and_know_their_line(tmp_path):
    path = saved(tmp_path, "# Mine.\n" + CLEAN)
    (record,) = spec.read(path).values()
    assert (str(record.where), record.reference.where.line) == (f"{path}:2", 9)
    with pytest.raises(dataclasses.FrozenInstanceError):
        record.name = "other"


@pytest.mark.parametrize("text", HOSTILE, ids=ascii)
def test_text_stays_text(text, tmp_path):
    def source_with(text):
        args = f"(Tensor x, str mode={text!r}, str[] modes={{{text!r}}})"
        entry = {"op": "echo", "doc": f"Says {text}", "args": args, "reference": "x"}
        path = saved(tmp_path, json.dumps([entry]).replace("\\ud83d\\ude00", "\U0001f600"))
        return generator.generate(spec.read(path)), jax_bridge.load(path).echo

    (plain, _), (source, op) = source_with("plain"), source_with(text)
    parameters = inspect.signature(op).parameters
    assert (parameters["mode"].default, parameters["modes"].default) == (text, (text,))
    assert op.__doc__.split()[: 1 + len(text.split())] == ["Says", *text.split()]
    assert calls_in(source) == calls_in(plain)


def test_a_folder_with_quotes_in_its_name(tmp_path):
    folder = tmp_path / 'it\'s "mine" {0} \\'
    folder.mkdir()
    assert jax_bridge.load(saved(folder, CLEAN).parent).__all__ == ["shifted"]


@pytest.mark.parametrize(
    "name", ["jax", "int", "str", "float", "ArrayLike", "CHANNELS_LAST", "self", "op", "cast"]
)
@pytest.mark.parametrize("role", ["op", "tensor", "attribute"])
def test_a_name_that_generated_code_uses_works_or_is_refused(name, role, tmp_path):
    op, tensor, attribute = ({role: name}.get(k, k[0]) for k in ("op", "tensor", "attribute"))
    path = saved(
        tmp_path,
        f"- op : {op}\n  args : (Tensor {tensor}, int {attribute}=2)\n"
        f"  data_format_tensors : {tensor}\n  reference : {tensor} * {attribute}\n",
    )
    try:
        function = getattr(jax_bridge.load(path), op)
    except spec.SpecError as error:
        assert repr(name) in str(error) and "rename" in str(error)
    else:
        np.testing.assert_array_equal(function(np.ones((1, 2, 3, 4))), np.full((1, 2, 3, 4), 2))


def test_check_notices_a_stale_file_and_leaves_it(tmp_path):
    path, output = str(saved(tmp_path, CLEAN)), tmp_path / "mine.py"
    commands.generate(path, str(output), check=False)
    before = output.read_bytes()
    saved(tmp_path, CLEAN.replace("2.0", "3.0"))
    assert commands.generate(path, str(output), check=True) == 1
    assert output.read_bytes() == before


@pytest.mark.parametrize("fault", [spec.SpecError, OSError])
def test_a_failed_generate_leaves_the_old_file_whole(fault, tmp_path, monkeypatch):
    path, output = saved(tmp_path, CLEAN), tmp_path / "mine.py"
    commands.generate(str(path), str(output), check=False)
    before = output.read_bytes()
    saved(tmp_path, CLEAN.replace("2.0", "3.0" if fault is OSError else "two"))

    def fill_the_disk(file, text, **options):
        file.write_bytes(text[:100].encode())
        raise OSError("no space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(fault):
        commands.generate(str(path), str(output), check=False)
    assert output.read_bytes() == before
    assert set(tmp_path.iterdir()) == {path, output}


def test_specs_and_the_generator_need_no_jax():
    program = (
        "import sys; sys.modules.update(jax=None, jaxlib=None, numpy=None, cffi=None)\n"
        "from jax_bridge import generator, spec\n"
        "print(generator.generate(spec.read(spec.BUILTIN)).count('def conv2d('))"
    )
    assert python("-c", program) == "1\n"
