"""The `jax-bridge` command.

jax-bridge demo                      ResNet-18, stock and bridged
jax-bridge doctor                    this machine, and which kernels are live
jax-bridge ops [SPECS]               list ops and their kernels
jax-bridge check SPECS               read a spec file or folder, and run its samples
jax-bridge generate [SPECS] [--output FILE] [--check]
                                     write the wrappers; the built-in ones by default
jax-bridge explain MODULE:FUNCTION [--input 8x224x224x3[:DTYPE]]... [--profile]
                                     without --input, FUNCTION() returns (fn, *args)
"""

import inspect
import sys
from collections.abc import Callable, Sequence

from absl import app, flags, logging

from ..spec import SpecError
from ..spec.records import suggestion

_CHECK = flags.DEFINE_bool("check", False, "generate: fail if the file is stale; write nothing")
_OUTPUT = flags.DEFINE_string("output", None, "generate: the Python file to write")
_INPUT = flags.DEFINE_multi_string("input", [], "explain: an argument's shape, as 8x224x224x3")
_PROFILE = flags.DEFINE_bool("profile", False, "explain: run the function and time each op")


def _demo() -> int:
    from .. import demo

    demo.main()
    return 0


def _doctor() -> int:
    from . import doctor

    return doctor.report()


def _ops(specs: str | None = None) -> int:
    from . import specs as commands

    return commands.list_ops(specs)


def _check(specs: str) -> int:
    from . import check

    return check.run_samples(specs)


def _generate(specs: str | None = None) -> int:
    from . import specs as commands

    if specs and not _OUTPUT.value:
        raise app.UsageError("say where the wrappers go, with --output FILE.py")
    return commands.generate(specs, _OUTPUT.value, check=_CHECK.value)


def _explain(function: str) -> int:
    from . import explain

    return explain.run(function, _INPUT.value, profile=_PROFILE.value)


_COMMANDS: dict[str, Callable[..., int]] = {
    "demo": _demo, "doctor": _doctor, "ops": _ops, "check": _check, "generate": _generate,
    "explain": _explain,
}  # fmt: skip


def _main(argv: Sequence[str]) -> int:
    logging.set_verbosity(logging.WARNING)
    name, *arguments = argv[1:] or [""]
    try:
        if name not in _COMMANDS:
            raise app.UsageError(f"unknown command {name!r}; {suggestion(name, _COMMANDS)}")
        try:
            inspect.signature(_COMMANDS[name]).bind(*arguments)
        except TypeError as error:
            raise app.UsageError(f"{name}: {error}") from None
        return _COMMANDS[name](*arguments)
    except app.UsageError as error:
        print(f"{__doc__}\nerror: {error}" if name else __doc__, file=sys.stderr)
        return 2
    except (SpecError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def run() -> None:
    """The console script."""
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
    else:
        app.run(_main)
