"""A wrong spec gives its file, its line and the mend, and never any other kind of error."""

import ast
import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jax_bridge
from jax_bridge import SpecError, generator, spec
from jax_bridge.spec import nodes, signature

GOOD = """\
- op : twice
  args : (Tensor x, float gain=2.0)
  data_format_tensors : x
  reference : gain * x
"""

#: What is replaced in GOOD, by what, the line at fault, and part of the message.
MISTAKES = {
    "tab": ("  args", "\targs", 2, "no tabs here; use spaces"),
    "misspelt key": ("reference", "refrence", 4, "did you mean 'reference'?"),
    "unknown key": ("  args", "  zzz : 1\n  args", 2, "unknown key 'zzz'; choose from op, doc"),
    "repeated key": ("* x\n", "* x\n  args : (Tensor x)\n", 5, "already set on line 2; keep one"),
    "missing key": ("  reference : gain * x\n", "", 1, "needs a `reference` key"),
    "duplicate op": ("* x\n", "* x\n" + GOOD, 5, "ops.yaml:1; rename one"),
    "keyword op": ("twice", "lambda", 1, "Python keyword; rename it, say to 'lambda_'"),
    "keyword argument": ("gain=", "from=", 2, "Python keyword; rename it, say to 'from_'"),
    "not a name": ("twice", "two-times", 1, "'two-times' is no name; use a letter"),
    "bad default": ("2.0", "two", 2, "gain is a float and cannot be 'two'; write it like 1.0"),
    "bad layout": ("2.0", "2.0, str data_format=NHCX", 2, "'NHCX' is no layout; choose from"),
    "bad type": ("float", "flaot", 2, "did you mean 'float'?"),
    "tensor default": ("Tensor x", "Tensor x=0", 2, "list it under `optional`"),
    "repeated argument": ("gain=", "x=", 2, "'x' is declared twice; keep one"),
    "open bracket": ("2.0)", "2.0", 2, "add the missing ')'"),
    "no such tensor": (": x\n", ": xx\n", 3, "'xx', which is no tensor argument; did you mean 'x'"),
    "no such backward": ("* x\n", "* x\n  backward : twice_grad\n", 5, "names no op"),
    "not Python": ("gain * x", "|\n    y = x\n    y +* 2", 6, "`reference` is not Python"),
    "not runnable": ("gain * x", "|\n    y = x\n    break", 6, "`reference` is not Python"),
    "only a comment": ("gain * x", "|\n    # later", 4, "`reference` is empty"),
    "colon in text": ("  args", "  doc : Note: this\n  args", 2, "quote a value that contains"),
    "pasted fence": ("- op", "```yaml\n- op", 1, "remove any Markdown fence"),
    "unknown anchor": ("gain * x", "*body", 4, "undefined alias"),
    "not an entry": (GOOD, "twice\n", 1, "takes `key : value` lines"),
    "no such kernel": (
        "* x\n",
        "* x\n  kernel : {cpu : {func : onednn.nothing, param : x}}\n",
        5,
        "no kernel named 'onednn.nothing'",
    ),
    "no such kernel layout": (
        "* x\n",
        "* x\n  kernel : {cpu : {func : onednn.eltwise_forward, param : x, layout : NCWH}}\n",
        5,
        "'NCWH', which is no cpu kernel's layout",
    ),
    "misspelt kernel": (
        "* x\n",
        "* x\n  kernel : {cpu : {func : halide.pool.foward, param : x}}\n",
        5,
        "did you mean 'halide.pool.forward'?",
    ),
    "missing kernel argument": (
        "* x\n",
        "* x\n  kernel : {cpu : {func : halide.pool.forward, param : 'src=x, dst=out'}}\n",
        5,
        "'window'; it takes src, dst, window, pooling_type, exclusive",
    ),
    "kernel without output": (
        "* x\n",
        "* x\n  kernel : {cpu : {func : onednn.eltwise_forward, param : src=x}}\n",
        5,
        "passes no output for the kernel to write; add out",
    ),
    "no result": ("gain * x", "|\n    y = gain * x", 4, "end it with a line that is the result"),
    "joined lines": ("gain * x", "\n    y = x\n    y * 2", 5, "unless the value starts with `|`"),
}

seeded = settings(max_examples=300, derandomize=True, database=None, deadline=None)
FRAGMENTS = [
    "Tensor", "float", "int", "str", "bool", "Scalar", "[]", " ", " x", " y", ",", "=", "(", ")",
    "{", "}", "[", "]", '"', "'", "\\", "\n", "1", "-", "1e999", "nan", "1.0f", "true", "None",
    "é", "\0", "²", '"\\N{"', '"\\d"', "class", "9" * 5000,
]  # fmt: skip
fragments = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)
defaults = st.builds(
    "{} x={}".format, st.sampled_from(["str", "int[]", "float", "str[]"]), fragments
)


def refusal(folder, content, use=jax_bridge.load):
    path = folder / "ops.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(SpecError) as caught:
        use(path)
    assert str(caught.value).startswith(f"{path}:{caught.value.where.line}: ")
    return caught.value


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake(name, tmp_path):
    old, new, line, message = MISTAKES[name]
    error = refusal(tmp_path, GOOD.replace(old, new))
    assert message in str(error)
    assert error.where.line == line


def test_another_encoding(tmp_path):
    error = refusal(tmp_path, (GOOD + "  doc : Größe\n").encode("latin-1"))
    assert (error.where.line, "save it as UTF-8" in str(error)) == (5, True)


@pytest.mark.parametrize(
    ("addition", "line", "cause"),
    [
        ("x + 1 // 0", 4, "the reference of twice raised ZeroDivisionError"),
        ("gian * x", 4, "NameError: name 'gian' is not defined"),
        ("jax.nn.nothing", 4, "has no attribute 'nothing'"),
        ("str(x.dtype)", 4, "must return out, got 'float32'"),
        ("x, x", 4, "must return out"),
        ("x\n  let :\n    half : gian / 2", 6, "NameError: name 'gian' is not defined"),
        ("x\n  expect :\n    x : {shape : (2)}", 6, "write one axis as (N,)"),
    ],
)
def test_a_reference_that_raises(addition, line, cause, tmp_path):
    def call(path):
        jax_bridge.load(path).twice(np.ones((1, 2, 3, 4), np.float32))

    error = refusal(tmp_path, GOOD.replace("gain * x", addition), call)
    assert cause in str(error)
    assert error.where.line == line


def _doubling(template):
    return "- &a0 {op : x}\n" + "".join(template.format(i + 1, i) for i in range(60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("#" * nodes.MAX_BYTES + "\n", "the file is over"),
        (_doubling("- &a{0} [*a{1}, *a{1}]\n"), "aliases expand to over"),
        (_doubling("- &a{0} {{<<: [*a{1}, *a{1}]}}\n"), "aliases expand to over"),
        ("- &a [*a]", "an anchor contains itself"),
        ("- " * 5000, "nest too deeply"),
        (GOOD.replace("2.0", '\\"' * 100_000), "is never closed"),
    ],
    ids=["size", "aliases", "merges", "cycle", "depth", "quotes"],
)
def test_limits(content, message, tmp_path):
    assert message in str(refusal(tmp_path, content))


def test_limits_are_far_above_real_use():
    assert 20 * max(file.stat().st_size for file in spec.BUILTIN.glob("*.yaml")) < nodes.MAX_BYTES


@pytest.mark.filterwarnings("error")
@seeded
@given(fragments | defaults | st.text(max_size=30))
def test_any_signature_parses_or_is_a_spec_error(text):
    where = spec.Location("ops.yaml", 7)
    for parse in (signature.arguments, signature.outputs):
        try:
            assert isinstance(parse(text, where), tuple)
        except SpecError as error:
            assert error.where == where


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
@seeded
@given(st.data())
def test_a_damaged_file_generates_python_or_is_a_spec_error(tmp_path_factory, data):
    text = (spec.BUILTIN / "softmax.yaml").read_text().partition("- <<")[0]
    at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 20))
    piece = data.draw(st.sampled_from([*FRAGMENTS, ": ", "- ", "&a ", "<<: ", "? ", "!!set ", "#"]))
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(text[:at] + piece + text[at + cut :], encoding="utf-8")
    with contextlib.suppress(SpecError):
        assert ast.parse(generator.generate(spec.read(path))).body
