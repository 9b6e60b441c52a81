"""Files that outlive a run: weights, exported models and compilation caches."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

from jax_bridge import demo

_PACKAGE = Path(__file__).resolve().parent
REPOSITORY = _PACKAGE.parents[1]
CACHE = REPOSITORY / "build" / "benchmark" / "cache"


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder `name`, which `write` makes anew when the networks' sources change."""
    path = CACHE / _sources_digest() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / name
            write(draft)
            draft.replace(path)
    return path


def _sources_digest() -> str:
    sources = [
        *Path(demo.__file__).parent.glob("*.py"),
        *(_PACKAGE / "backends").glob("*.py"),
        _PACKAGE / "networks.py",
    ]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(sources)))).hexdigest()[:12]
