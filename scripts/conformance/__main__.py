"""python -m scripts.conformance FOLDER [--configuration NAME]... [--resume]

FOLDER holds benchdnn's `conv`, `deconv`, `pool`, `bnorm` and `gnorm` folders of shape files.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from . import shapes
from .worker import read_journal

WORK = Path(__file__).parents[2] / "build" / "conformance"


class Configuration(NamedTuple):
    """A machine to imitate. Only XLA converts layouts, so one configuration tries both."""

    threads: int
    #: A cap on oneDNN's instruction set, which Halide's target follows.
    isa: str | None = None
    layouts: tuple[str, ...] = ("NHWC",)


CONFIGURATIONS = {
    "2-threads": Configuration(2, layouts=("NHWC", "NCHW")),
    "avx2": Configuration(2, "AVX2"),
    "sse41": Configuration(2, "SSE41"),
    "1-thread": Configuration(1),
    "16-threads": Configuration(16),
}


def run(name: str, folder: Path, most_values: int) -> None:
    """Completes a configuration's journal. A shape that kills its worker stays in it as failed."""
    threads, isa, layouts = CONFIGURATIONS[name]
    environment = {"JAX_PLATFORMS": "cpu", "PJRT_NPROC": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    environment |= {"ONEDNN_MAX_CPU_ISA": isa} if isa else {}
    journal = WORK / f"{name}.jsonl"
    command = [sys.executable, "-m", f"{__package__}.worker", folder, journal, most_values]
    while True:
        known = len(read_journal(journal))
        worker = subprocess.run([*map(str, command), *layouts], env=os.environ | environment)
        if worker.returncode == 0:
            return
        if len(read_journal(journal)) == known:
            sys.exit(f"the worker for {name} does not start")


def forget_failures(name: str) -> None:
    """Leaves only the shapes that passed in a configuration's journal."""
    journal = WORK / f"{name}.jsonl"
    kept = [{"problem": k, **v} for k, v in read_journal(journal).items() if not v["faults"]]
    journal.write_text("".join(f"{json.dumps(entry)}\n" for entry in kept))


def report(names: Sequence[str], folder: Path) -> bool:
    """Prints the faults and a table. Returns whether every shape passed everywhere."""
    problems = [(label, repr(shape.cut())) for label, shape in shapes.read(folder)]
    rows, is_clean = [], True
    for name in names:
        journal = read_journal(WORK / f"{name}.jsonl")
        verdicts = [(label, journal[key]) for label, key in problems if key in journal]
        for label, verdict in verdicts:
            if set(verdict["threads"]) - {CONFIGURATIONS[name].threads}:
                verdict["faults"].append(f"the executor saw {verdict['threads']} threads")
            for fault in verdict["faults"]:
                print(f"{name}: {label}: {fault}")
        passed = sum(not verdict["faults"] for _, verdict in verdicts)
        compared, served, asked = (
            sum(verdict[key] for _, verdict in verdicts) for key in ("compared", "served", "asked")
        )
        worst = max((verdict["worst"] for _, verdict in verdicts), default=0)
        cells = passed, len(verdicts) - passed, len(problems) - len(verdicts), compared
        rows.append((name, *cells, f"{worst:.1e}", f"{served / max(asked, 1):.1%}"))
        is_clean &= passed == len(problems)
    titles = "Configuration", "Passed", "Failed", "Not run", "Tensors", "Worst error", "By kernels"
    for row in (titles, ["---"] * len(titles), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    return is_clean


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--configuration", action="append", choices=list(CONFIGURATIONS))
    parser.add_argument("--resume", action="store_true", help="keep the passes of the last run")
    parser.add_argument("--report", action="store_true", help="only print the last run")
    parser.add_argument("--most-values", type=int, default=1 << 40, help="skip larger tensors")
    options = parser.parse_args()
    if not any(shapes.read(options.folder)):
        parser.error(f"{options.folder} holds no shape files")
    names = options.configuration or list(CONFIGURATIONS)
    if not options.report:
        if not options.resume:
            shutil.rmtree(WORK, ignore_errors=True)
        WORK.mkdir(parents=True, exist_ok=True)
        for name in names:
            forget_failures(name)
            run(name, options.folder, options.most_values)
    return 0 if report(names, options.folder) else 1


if __name__ == "__main__":
    sys.exit(main())
