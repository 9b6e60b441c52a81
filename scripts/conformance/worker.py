"""Judges, in this process's configuration, the shapes that a journal does not hold yet."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

from . import shapes

#: Compiled programs are let go after this many shapes.
_SHAPES_PER_SWEEP = 100


def read_journal(journal: Path) -> dict[str, dict[str, Any]]:
    """The latest verdict on each problem."""
    lines = journal.read_text().splitlines() if journal.exists() else []
    return {entry.pop("problem"): entry for entry in map(json.loads, lines)}


def main(folder: Path, journal: Path, most_values: int, layouts: list[str]) -> None:
    import jax
    from jax_bridge.kernels.runtime import native

    from .trial import Verdict, judge

    def record(shape: shapes.Shape, verdict: Verdict) -> None:
        with journal.open("a") as file:
            print(json.dumps({"problem": repr(shape), **dataclasses.asdict(verdict)}), file=file)

    native.load().lib.jb_set_poison(True)
    store = journal.with_name("float64")
    store.mkdir(exist_ok=True)
    done = read_journal(journal)
    distinct = dict.fromkeys(shape.cut() for _, shape in shapes.read(folder))
    waiting = [each for each in distinct if repr(each) not in done and each.values <= most_values]
    for count, shape in enumerate(sorted(waiting, key=lambda each: each.values), 1):
        record(shape, Verdict(faults=["the process died"]))
        try:
            record(shape, judge(shape, store, layouts))
        except Exception as error:
            record(shape, Verdict(faults=[f"{type(error).__name__}: {error}"]))
        if count % _SHAPES_PER_SWEEP == 0:
            jax.clear_caches()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
