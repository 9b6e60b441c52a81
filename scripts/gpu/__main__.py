"""Prints one line for each check and each race, and fails if any result is wrong."""

import itertools
import re
import sys
from pathlib import Path

import jax
from absl import app, flags

import jax_bridge
from jax_bridge import gpu_dispatch
from scripts.gpu import checks, races

_DRY_RUN = flags.DEFINE_bool(
    "dry_run", False, "Run on the CPU, with small sizes and the kernels interpreted."
)
_ONLY = flags.DEFINE_string("only", "", "Run the rows whose names match this regular expression.")


def main(_: list[str]) -> None:
    dry_run = _DRY_RUN.value
    if not dry_run and jax.default_backend() != "gpu":
        sys.exit("JAX finds no GPU. Install jax[cuda13], or pass --dry_run.")
    device = jax.devices("cpu" if dry_run else "gpu")[0]
    print(f"{device.device_kind}, JAX {jax.__version__}, {Path(jax_bridge.__file__).parent}")
    verdicts = []
    with gpu_dispatch.interpret(dry_run), jax.default_device(device):
        for name, row in itertools.chain(checks.rows(), races.rows(dry_run)):
            if re.search(_ONLY.value, name):
                try:
                    passed, details = row()
                except Exception as error:  # time on a card is scarce, so the other rows go on
                    passed, details = False, f"{type(error).__name__}: {error}"
                print(f"{name:56} {'ok' if passed else 'FAILED':6} {details}", flush=True)
                verdicts.append(passed)
    print(f"{sum(verdicts)} of {len(verdicts)} rows passed.")
    if dry_run:
        print("No GPU was used: the times mean nothing.")
    sys.exit(0 if verdicts and all(verdicts) else 1)


if __name__ == "__main__":
    app.run(main)
