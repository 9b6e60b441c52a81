"""Which cases a sweep runs: the reported ones, then an endless seeded sample."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from random import Random

from scripts.conformance import shapes

from . import windows
from .families import FAMILIES
from .problem import FORWARD_WAYS, WAYS, Case, Problem

#: Larger problems would leave time for few others, as stock JAX takes seconds over some.
_MOST_VALUES, _MOST_PRODUCTS = 1 << 22, 1 << 30
_DRIVERS = ("conv", "conv", "conv", "deconv", "pool", "pool", "bnorm", "gnorm")


def reported() -> Iterator[Case]:
    """Shapes that users of other libraries reported as slow."""

    def convolution(driver: str, descriptor: str) -> Problem:
        return windows.convolution(shapes.parse(driver, descriptor))

    pointwise = convolution("conv", "mb1ic1000iw1024oc1000kw1")
    yield from (Case(pointwise, way) for way in ("jit", "fori_loop"))
    for problem in (
        convolution("conv", "g512mb1ic512ih124oc512kh3ph1"),
        convolution("deconv", "mb1ic256iw256oc128kw16sw8pw4"),
    ):
        for last, gradients in itertools.product((False, True), repeat=2):
            yield Case(problem, "accelerate", gradients, last)


def sample(seed: int, lists: Path) -> Iterator[Case]:
    """Half of the windows and image norms come from benchdnn's `lists`, if those exist."""
    random = Random(seed)
    listed: dict[str, list[shapes.Shape]] = {}
    for _, shape in shapes.read(lists):
        listed.setdefault(shape.driver, []).append(shape.cut())

    def image_problem(driver: str) -> Problem | None:
        is_listed = driver in listed and random.random() < 0.5
        shape = random.choice(listed[driver]) if is_listed else windows.random_shape(random, driver)
        return windows.problem(shape, random) if shape.values <= _MOST_VALUES else None

    while True:
        kind = random.choice((*_DRIVERS * 2, *FAMILIES))
        problem = image_problem(kind) if isinstance(kind, str) else kind(random)
        if not problem or problem.values > _MOST_VALUES or problem.products > _MOST_PRODUCTS:
            continue
        gradients = random.random() < 0.5
        ways = [
            way
            for way in WAYS
            if not (gradients and way in FORWARD_WAYS) and (way != "vmap" or problem.has_samples)
        ]
        last = problem.has_layout and random.random() < 0.5
        dtype = random.choice(("float32", "float32", "bfloat16"))
        yield Case(problem, random.choice(ways), gradients, last, dtype)
