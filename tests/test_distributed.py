"""The data-parallel example, in one process and in two on loopback."""

import re
import socket

import numpy as np

from .processes import finish, python, start

#: Runs the example, which imports jax_bridge first, and then lists the kernels that ran.
EXAMPLE = """
from absl import app
from examples import data_parallel
from tests.support import kernels_run

def main(arguments):
    with kernels_run() as ran:
        data_parallel.main(arguments)
    print(*set(ran))

app.run(main)
"""


def losses(report):
    return [float(each) for each in re.findall(r"loss (\S+)", report)]


def test_two_processes_match_one():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = f"--coordinator={address}", "--processes=2"
    workers = [start("-c", EXAMPLE, *flags, f"--process_id={number}") for number in range(2)]
    try:
        reports = [finish(each) for each in workers]
    finally:
        for each in workers:
            each.kill()
    alone = losses(python("-c", EXAMPLE))
    assert alone[-1] < alone[0] / 2
    for report in reports:
        assert "processes 2, devices 2" in report
        assert all(each in report for each in ("backward_weights", "norm.forward", "norm.backward"))
        np.testing.assert_allclose(losses(report), alone, rtol=1e-4)
