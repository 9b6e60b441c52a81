"""Runs any float32 kernel on narrow types, by converting its tensors in steps round it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..halide import convert
from .plan import Plan
from .tensor import Tensor


def choices(tensors: Sequence[Tensor]) -> list[set[Tensor]]:
    """The sets of tensors to try as float32, in turn: none, 16-bit vectors, all narrow ones."""
    narrow = {each for each in tensors if each.dtype in convert.NARROW}
    vectors = {each for each in narrow if each.ndim == 1 and each.itemsize == 2}
    return [set(), *[vectors] * (set() < vectors < narrow), *[narrow] * bool(narrow)]


@contextmanager
def as_float32(
    plan: Plan, operands: Sequence[Tensor], results: Sequence[Tensor], chosen: set[Tensor]
) -> Iterator[list[Tensor]]:
    """Yields the operands and results, with float32 scratch in place of the chosen ones.

    The conversion of a frozen weight reads only constants, so it runs once.
    """
    wide = {each: plan.scratch(each.shape, frozen=each.is_constant) for each in chosen}
    plan.widened = any(each.ndim > 1 for each in chosen)
    yield [wide.get(each, each) for each in (*operands, *results)]
    own, plan.steps = plan.steps, []
    used = {argument.tensor.buffer for step in own for argument in step.arguments}
    needed = {each: copy for each, copy in wide.items() if copy.buffer in used}
    for each in filter(needed.__contains__, operands):
        convert.cast(plan, each, needed[each])
    plan.steps += own
    for each in filter(needed.__contains__, results):
        convert.cast(plan, needed[each], each)
