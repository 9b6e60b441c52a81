"""The short form of `python -m scripts.soak threads`."""

import pytest

from .processes import python


@pytest.mark.parametrize("pool", [1, 2, 16])
def test_eight_threads_and_64_branches_agree_and_finish(pool):
    printed = python("-m", "scripts.soak", "threads", 0, PJRT_NPROC=str(pool))
    assert printed == "120 calls from 8 threads gave identical results\n"
