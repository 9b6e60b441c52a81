"""`ops` and `generate`, which need only the specs."""

import os
import sys
from pathlib import Path

from .. import generator, manual, spec


def list_ops(path: str | None) -> int:
    """Prints each op with its kernels."""
    specs = spec.read(path or spec.BUILTIN)
    width = max(map(len, specs), default=0)
    for name, each in sorted(specs.items()):
        kernels = dict.fromkeys([*(kernel.name for kernel in each.kernels), "xla"])
        print(f"{name:{width}}  {', '.join(kernels)}")
    return 0


def generate(path: str | None, output: str | None, *, check: bool) -> int:
    """Writes the wrappers, and in a checkout their page. `check` only says if they are current."""
    target = Path(output) if output else Path(generator.__file__).with_name("ops.py")
    relative = Path(os.path.relpath(path, target.parent)) if path else None
    specs = spec.read(path or spec.BUILTIN)
    status = publish(target, generator.generate(specs, relative), check)
    if not (path or output) and manual.PAGE.parent.is_dir():
        status |= publish(manual.PAGE, manual.page(specs), check)
    return status


def publish(target: Path, text: str, check: bool) -> int:
    """Replaces `target` in one step, so that a failure leaves it whole."""
    old = target.read_text(encoding="utf-8") if target.exists() else None
    if old == text:
        print(f"{target} is up to date")
    elif check:
        print(f"{target} is stale; run the same command without --check", file=sys.stderr)
        return 1
    elif old and generator.MARK not in old.partition("\n")[0]:
        raise FileExistsError(f"{target} was not written by `generate`; choose another --output")
    else:
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        print(f"wrote {target}")
    return 0
