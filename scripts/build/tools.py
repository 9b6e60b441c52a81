"""Running the compiler, and skipping work whose inputs have not changed."""

import hashlib
import os
import shlex
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from . import WORK


class BuildError(Exception):
    """The build cannot go on. The message says what to do."""


def run(*command: str | Path) -> str:
    """Runs a command and returns what it printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise BuildError(
            f"building jax-bridge needs `{words[0]}`, which is not on PATH. Install it, or set "
            "JAX_BRIDGE_NATIVE=0 to build without the CPU kernels."
        ) from None
    if done.returncode:
        raise BuildError(f"{shlex.join(words)} failed:\n{done.stderr}")
    return done.stdout


def compiler(*arguments: str | Path) -> str:
    """Runs the C++ compiler that `CXX` names."""
    return run(*shlex.split(os.environ.get("CXX", "c++")), *arguments)


def fingerprint(sources: Iterable[Path], *settings: str) -> str:
    """A digest of all that an output is made from."""
    parts = [source.read_bytes() for source in sorted(sources)] + [s.encode() for s in settings]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()


def _stamp(output: Path) -> Path:
    return WORK / f"{output.name}.stamp"


def is_current(output: Path, digest: str) -> bool:
    """Whether `output` was last built from sources with this fingerprint."""
    return output.exists() and _stamp(output).exists() and _stamp(output).read_text() == digest


@contextmanager
def building(output: Path, digest: str) -> Iterator[Path]:
    """Yields a path to write, then moves it over `output`, which a process may have loaded."""
    print(f"building {output.name}", flush=True)
    draft = WORK / f"{os.getpid()}.{output.name}"
    yield draft
    draft.replace(output)
    _stamp(output).write_text(digest)
