"""Drives a worker, and keeps it stopped between requests so that it cannot disturb another."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scripts.benchmark.cache import REPOSITORY

_TIMEOUT_SECONDS = 900


class ContenderError(Exception):
    """A contender crashed, hung or gave wrong results."""


class Worker:
    def __init__(
        self, environment: Mapping[str, str], log: Path, module: str = "scripts.benchmark.worker"
    ) -> None:
        self._log = log
        with log.open("w") as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module],
                cwd=REPOSITORY,
                env={**os.environ, **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                process_group=0,  # So that signals reach the compilers it starts, too.
            )

    def call(self, method: str, **arguments: Any) -> float:
        """Runs a method of `worker.Runner`."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        self._signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):  # The empty reply reports a dead worker.
            requests.write(json.dumps([method, arguments]).encode() + b"\n")
        if not select.select([replies], [], [], _TIMEOUT_SECONDS)[0]:
            raise ContenderError(f"no answer in {_TIMEOUT_SECONDS} s")
        reply = replies.readline()
        if not reply:
            raise ContenderError(self._cause_of_death())
        self._signal(signal.SIGSTOP)
        return json.loads(reply)

    def close(self) -> None:
        if self._process.returncode is None:
            self._signal(signal.SIGKILL)
            self._process.wait()

    def _signal(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        if status < 0:
            return f"killed by {signal.Signals(-status).name}"
        errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", self._log.read_text(), re.MULTILINE)
        return errors[-1] if errors else f"exit status {status}"
