"""Writes the reference page of the built-in ops. Needs neither JAX nor native code."""

import itertools
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

from .generator import MARK
from .spec import BUILTIN, Spec

#: Where a checkout keeps the page.
PAGE = BUILTIN.parent / "docs" / "ops.md"

_INTRODUCTION = f"""\
<!-- {MARK} Edit the specs, not this file. -->
# Ops

Every op is a function of `jax_bridge.ops`. Tensors come first, and attributes are keywords. A
tensor that defaults to `None` is optional. Several outputs come as a named tuple.

```python
import jax.numpy as jnp
from jax_bridge import ops

x, filter = jnp.ones((1, 3, 8, 8)), jnp.ones((16, 3, 3, 3))
y = ops.conv2d(x, filter, paddings=1, fuse_activation="relu")
assert ops.batch_norm(y).out.shape == (1, 16, 8, 8)
```

| Keyword | Meaning |
|---|---|
| `implementation` | Every op takes it. `"auto"` picks the fastest of the op's kernels and XLA. \
`"xla"`, a family such as `"halide"` or `"onednn"`, or a kernel's name insists, and raises with \
the reason if that cannot serve the call. |
| `data_format`, `out_format`, `channels` | See [layouts](layouts.md). |
| `out_dtype` | See [data types](data-types.md). |
| `fuse_activation` | The name of any elementwise op of one tensor, or `jax.nn`'s `silu` or \
`hard_swish`. `fuse_alpha` and `fuse_beta` set that op's first and second attribute. |

All ops work under `jit`, `vmap`, `jvp` and `grad`. A backward op, such as `conv2d_grad`, is what
`grad` runs, and can be called directly. See also [Kernel or XLA](kernel-or-xla.md).
"""


def page(specs: Mapping[str, Spec]) -> str:
    """The page, with a section for each file of specs."""
    forward = [each for each in specs.values() if not each.forward]
    families = [
        (name, list(members))
        for name, members in itertools.groupby(forward, lambda each: Path(each.where.file).stem)
    ]
    lines = [_INTRODUCTION, "| Family | Ops |", "|---|---|"]
    for name, members in families:
        lines.append(f"| {name} | {', '.join(f'[{m.name}](#{m.name})' for m in members)} |")
    for name, members in families:
        lines += ["", f"## {name}.yaml"]
        for each in members:
            lines += _section(each, specs.get(each.backward or ""))
    return "\n".join(lines) + "\n"


def _section(spec: Spec, backward: Spec | None) -> Iterator[str]:
    yield from ("", f"### {spec.name}", "", *textwrap.wrap(spec.doc, 100, break_on_hyphens=False))
    listed = [spec, backward] if backward else [spec]
    yield from ("", "```py", *(line for each in listed for line in _signature(each)), "```")
    facts = []
    if spec.data_format_tensors:
        facts.append(f"In `data_format`: {', '.join(spec.data_format_tensors)}.")
    for each, platform in itertools.product(listed, ("cpu", "gpu")):
        if names := dict.fromkeys(k.name for k in each.kernels if k.platform == platform):
            role = "Kernels" if each is spec else "Backward kernels"
            facts.append(f"{role} on the {platform.upper()}: `{'`, `'.join(names)}`.")
    if facts:
        yield from ("", *(f"- {fact}" for fact in facts))


def _signature(spec: Spec) -> list[str]:
    keywords = [
        f"{each.name}={each.default!r}".replace("'", '"') if each.has_default else each.name
        for each in spec.attributes
    ]
    keywords += ["out_format=None"] * bool(spec.data_format_tensors)
    keywords += ["channels=None"] * spec.blocked
    tensors = [name + "=None" * (name in spec.optional) for name in spec.tensors]
    parameters = ", ".join([*tensors, *["*"] * bool(keywords), *keywords])
    text = f"{spec.name}({parameters}) -> {', '.join(spec.outputs)}"
    return textwrap.wrap(text, 100, subsequent_indent="    ", break_on_hyphens=False)
