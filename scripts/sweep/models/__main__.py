"""Times whole models at batch 1, frozen by jax-bridge, in stock JAX and on the peers. Linux only.

    python -m scripts.sweep.models [MODEL...]

The method is that of `scripts.benchmark`: a process for each contender, outputs checked against
stock JAX, shuffled turns with the others stopped, and the median round.
"""

import argparse
import random
import statistics
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from scripts.benchmark import contenders, machine
from scripts.benchmark.contenders import HEADLINE, REFERENCE
from scripts.benchmark.contest import relative_error
from scripts.benchmark.process import ContenderError, Worker

from .networks import MODELS

_PEERS = ("openvino", "onnxruntime", "pytorch")
_TOLERANCE, _TURN_SECONDS = 1e-4, 0.15


def _race(model: str, workers: Mapping[str, Worker], folder: Path, rounds: int) -> dict[str, float]:
    """Each contender's milliseconds."""

    def output(name: str) -> dict[str, np.ndarray]:
        workers[name].call("load", contender=name, model=model, results=str(folder / f"{name}.npz"))
        with np.load(folder / f"{name}.npz") as file:
            return dict(file)

    with ThreadPoolExecutor(machine.cores()) as pool:
        outputs = dict(zip(workers, pool.map(output, workers), strict=True))
    for name, each in outputs.items():
        if (error := relative_error(each, outputs[REFERENCE])) > _TOLERANCE:
            raise ContenderError(f"{name} differs from stock JAX on {model} by {error:.1e}")
    times: dict[str, list[float]] = {name: [] for name in workers}
    for number in range(rounds):
        for name in random.Random(number).sample(list(workers), len(workers)):
            times[name].append(workers[name].call("measure", seconds=_TURN_SECONDS))
    return {name: statistics.median(each) for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"some of {', '.join(MODELS)}")
    parser.add_argument("--peers", nargs="+", choices=_PEERS, default=_PEERS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"no model is named {', '.join(sorted(unknown))}")
    named = [contenders.find(name, "inference") for name in (HEADLINE, REFERENCE, *options.peers)]
    present = {each.name: each for each in named if not each.missing()}
    labels = " | ".join(each.label for each in present.values())
    print(f"| Model, ms | {labels} | Over stock JAX | Over the fastest peer |")
    print("|---" * (len(present) + 3) + "|")
    with ExitStack() as stack:
        folder, workers = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for name, each in present.items():
            workers[name] = Worker(
                each.environment, folder / f"{name}.log", f"{__package__}.worker"
            )
            stack.callback(workers[name].close)
        for model in options.models or MODELS:
            times = _race(model, workers, folder, options.rounds)
            ours, stock, *peers = times.values()
            cells = [f"{each:.1f}" for each in times.values()]
            cells += [f"{each / ours:.2f}x" for each in (stock, min(peers, default=np.nan))]
            print(f"| {model} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
