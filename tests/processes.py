"""Starts Python in a new process."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def start(*arguments, cwd=ROOT, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def outcome(process, status=0):
    """What a process printed, and its errors. It must end with `status`."""
    try:
        out, errors = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == status, out + errors
    return out, errors


def finish(process):
    """What a process printed. It must succeed."""
    return outcome(process)[0]


def python(*arguments, **options):
    return finish(start(*arguments, **options))
