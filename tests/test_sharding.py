"""Runs `four_devices.py` in its own process: the number of devices is fixed when JAX starts."""

import pytest

from .processes import python


@pytest.mark.parametrize("marks", [pytest.param("quick", marks=pytest.mark.quick), "not quick"])
def test_on_four_devices(marks):
    report = python(
        *("-m", "pytest", "tests/four_devices.py", "-q", "-m", marks, "-p", "no:cacheprovider"),
        JAX_NUM_CPU_DEVICES="4",
    )
    assert " passed" in report
