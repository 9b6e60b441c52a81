"""Compares jax-bridge with stock JAX and other CPU runtimes on whole networks. Linux only.

    python -m scripts.benchmark --networks=resnet18 --modes=inference --contenders=bridge,openvino

Each contender has its own process, and is checked against stock JAX before it is timed. The
contenders of a cell take turns in shuffled rounds, all but one of them stopped at any moment, and
each is given its median round. Exits with status 1 if a contender fails.
"""

from collections.abc import Collection
from pathlib import Path

from absl import app, flags, logging
from tqdm import tqdm

from scripts.benchmark import chart, contest, machine, results, tables
from scripts.benchmark.cache import CACHE
from scripts.benchmark.contenders import CONTENDERS, Contender
from scripts.benchmark.networks import NETWORKS
from scripts.benchmark.workload import Cell, Mode


def _subset_flag(name: str, choices: Collection[str]) -> flags.FlagHolder:
    listed = ", ".join(choices)
    flag = flags.DEFINE_list(name, list(choices), f"The {name} to run.")
    flags.register_validator(
        flag, lambda given: set(given) <= set(choices), f"choose from {listed}"
    )
    return flag


def _batches_flag(name: str, default: str, mode: Mode) -> flags.FlagHolder:
    flag = flags.DEFINE_list(name, default, f"Batch sizes for {mode}.")
    flags.register_validator(
        flag,
        lambda given: all(size.isdecimal() and int(size) > 0 for size in given),
        "batch sizes are positive integers",
    )
    return flag


_BATCHES: dict[Mode, flags.FlagHolder] = {
    "inference": _batches_flag("batches", "1,8", "inference"),
    "training": _batches_flag("training_batches", "8", "training"),
}
_NETWORKS = _subset_flag("networks", NETWORKS)
_MODES = _subset_flag("modes", _BATCHES)
_CONTENDERS = _subset_flag("contenders", dict.fromkeys(each.name for each in CONTENDERS))
_ROUNDS = flags.DEFINE_integer("rounds", 7, "Turns that each contender is timed.", lower_bound=1)
_OUTPUT = flags.DEFINE_string("output", str(CACHE.parent), "Folder for the results and logs.")


def _schedule() -> dict[Cell, list[Contender]]:
    cells = [
        Cell(network, mode, int(batch))
        for mode, batches in _BATCHES.items()
        if mode in _MODES.value
        for network in _NETWORKS.value
        for batch in batches.value
    ]
    chosen = [each for each in CONTENDERS if each.name in _CONTENDERS.value]
    schedule = {cell: [each for each in chosen if each.enters(cell)] for cell in cells}
    return {cell: contenders for cell, contenders in schedule.items() if contenders}


def main(argv: list[str]) -> int:
    if len(argv) > 1:
        raise app.UsageError(f"Unexpected arguments: {' '.join(argv[1:])}")
    schedule = _schedule()
    if not schedule:
        raise app.UsageError("None of these contenders runs these networks in these modes.")
    logging.set_verbosity(logging.WARNING)
    output = Path(_OUTPUT.value)
    logs = output / "logs"
    logs.mkdir(parents=True, exist_ok=True)

    host = machine.describe()
    rows = []
    steps = sum(len(contenders) + _ROUNDS.value for contenders in schedule.values())
    with tqdm(total=steps, unit="step", smoothing=0) as bar:
        for cell, contenders in schedule.items():
            bar.set_description(str(cell))
            rows.append(contest.run(cell, contenders, _ROUNDS.value, logs, bar))
            (output / "results.json").write_text(results.to_json(host, rows))

    report = tables.markdown(host, rows)
    (output / "results.md").write_text(report)
    chart.draw(host, rows, output / "results.png")
    print(f"\n{report}\nWrote results.json, results.md, results.png and logs/ to {output}")
    return int(any(entry.status == "failed" for row in rows for entry in row.entries))


if __name__ == "__main__":
    app.run(main)
