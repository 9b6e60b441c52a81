"""A seeded sample of what `python -m scripts.conformance` runs in full."""

import collections
import random

import numpy as np
import pytest

from scripts.conformance import problems, shapes, trial
from scripts.conformance.oracle import Sketch
from scripts.conformance.shapes import Axis

from .processes import ROOT, python
from .support import normal

FOLDER = ROOT.parent / "shared" / "data" / "benchdnn"
needs_files = pytest.mark.skipif(not FOLDER.exists(), reason="benchdnn's shape files are absent")


def sample(count, seed):
    """As many small shapes for each driver."""
    found = [(name, shape.cut()) for name, shape in shapes.read(FOLDER)]
    for driver in shapes.DRIVERS if found else ():
        fit = [each for each in found if each[1].driver == driver and each[1].values < 400_000]
        yield from random.Random(seed).sample(fit, count)


@pytest.mark.parametrize(
    ("driver", "descriptor", "axes"),
    [
        ("conv", 'ic3oc8_ih9kh3sh2ph1_n"name*4"', (Axis(9, 5, 3, 2, 1, 1, 1),) * 2),
        ("conv", "ic3oc8iw9ow2kw2sw4", (Axis(9, 2, 2, 4, 1, -1, -2),)),
        ("deconv", "ic3oc8id4kd3sd2dd1", (Axis(4, 11, 3, 2, 2, 0, 0),) * 3),
        ("bnorm", "ic3eps1e-5", ()),
    ],
)
def test_descriptor(driver, descriptor, axes):
    assert shapes.parse(driver, descriptor).axes == axes


@needs_files
def test_every_shape_is_read():
    counts = collections.Counter(shape.driver for _, shape in shapes.read(FOLDER))
    assert counts == {"conv": 449, "deconv": 206, "bnorm": 157, "gnorm": 58, "pool": 252}


@pytest.mark.parametrize("shape", [pytest.param(s, id=name) for name, s in sample(4, seed=0)])
def test_shape(shape):
    assert not trial.judge(shape).faults


@needs_files
@pytest.mark.parametrize(("threads", "isa"), [(1, "AVX2"), (16, "SSE41")])
def test_shapes_on_another_machine(threads, isa):
    program = f"""
from tests.test_conformance import sample, trial
verdicts = [trial.judge(shape, layouts=["NHWC"]) for _, shape in sample(2, seed={threads})]
print([fault for each in verdicts for fault in each.faults], *{{*sum((v.threads for v in verdicts), [])}})
"""  # noqa: E501
    printed = python("-c", program, PJRT_NPROC=str(threads), ONEDNN_MAX_CPU_ISA=isa)
    assert printed == f"[] {threads}\n"


@pytest.mark.parametrize("wrong", [0, np.nan])
def test_a_sketch_shows_one_wrong_element(wrong):
    x, sketch = normal(2, 64, 64, 48), Sketch(groups=3)
    want = sketch(x.astype(float))
    assert trial.distance(sketch(x), want) < trial.TOLERANCE / 10
    x[1, 63, 5, 47] = wrong
    assert trial.distance(sketch(x), want) > trial.TOLERANCE


@pytest.mark.parametrize("driver", ["conv", "deconv"])
def test_sketched_answers_are_sketches_of_the_full_ones(driver, monkeypatch):
    shape = shapes.parse(driver, "g2ic10oc14ih7kh3sh2ph1")
    (full,) = problems.of(shape)
    monkeypatch.setattr(problems, "MOST_COMPARED", 0)
    (brief,) = problems.of(shape)
    for name, want in full.answers().items():
        want = brief.sketch(want) if want.ndim > 1 else want
        np.testing.assert_allclose(brief.answers()[name], want, atol=1e-12)
