"""`python -m scripts.build [MODULE...]` rebuilds whatever has changed."""

import argparse
import sys

from . import LIBRARY, WORK, executor, onednn, pipelines
from .tools import BuildError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help="only these modules of kernels/pipelines")
    parser.add_argument("--target", action="append", default=[], help="only this instruction set")
    options = parser.parse_args()
    for folder in (LIBRARY, WORK):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        executor.build(onednn.provide())
        pipelines.build(options.modules, options.target)
    except BuildError as error:  # a traceback would bury the mend in pip's output
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
