"""Runs whole sequences of steps as the tasks of one parallel loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import native
from .compiled import Compiled, split_fixed
from .plan import Argument, Plan, Step
from .tensor import Buffer, Tensor


@dataclass(frozen=True, eq=False)
class Routine:
    """Steps for one thread. Each task gives them its own tensors in place of `parameters`."""

    steps: Sequence[Step]
    parameters: Sequence[Buffer]

    @property
    def written(self) -> set[Buffer]:
        return {a.tensor.buffer for step in self.steps for a in step.arguments if a.written}

    @property
    def borrowed(self) -> list[Buffer]:
        """What the steps read from the plan around them."""
        own = self.written | set(self.parameters)
        read = (each.tensor.buffer for step in self.steps for each in step.arguments)
        return [buffer for buffer in read if buffer not in own and buffer.data is None]


def define(plan: Plan, like: Sequence[Tensor], body: Callable[..., None]) -> Routine:
    """Plans `body(plan, *tensors)` for one thread, on tensors that are laid out as in `like`.

    Steps that would be the same in every task, such as packing weights, are added to `plan`.
    """
    inner = Plan(1, known=plan.known)
    tensors = [replace(each, buffer=Buffer(each.buffer.nbytes), offset=0) for each in like]
    body(inner, *tensors)
    parameters = [each.buffer for each in tensors]
    once, always = split_fixed(inner.steps, set(parameters))
    plan.steps += once
    plan.doubt = plan.doubt or inner.doubt
    return Routine(always, parameters)


def add(plan: Plan, tasks: Sequence[tuple[Routine, Sequence[Tensor]]]) -> None:
    """Appends a loop over `tasks`, none of which may read what another writes."""
    written = {routine: routine.written for routine in dict(tasks)}
    borrowed = list(dict.fromkeys(buffer for routine in written for buffer in routine.borrowed))
    common = [Argument(Tensor(each, "uint8", (each.nbytes,), (1,)), False) for each in borrowed]
    arguments = []
    for routine, tensors in tasks:
        pairs = zip(routine.parameters, tensors, strict=True)
        arguments += [
            *(Argument(tensor, name in written[routine]) for name, tensor in pairs),
            *common,
        ]

    def create() -> dict[str, Any]:
        ffi = native.load().ffi
        made = {each: Compiled(each.steps, {}, [*each.parameters, *borrowed]) for each in written}
        table = ffi.new("jb_plan *[]", [made[routine].pointer for routine, _ in tasks])
        return {"task_count": len(tasks), "tasks": ffi.gc(table, lambda _, keep=made: None)}

    names = ", ".join(dict.fromkeys(step.name for routine in written for step in routine.steps))
    plan.steps.append(Step(f"{len(tasks)} tasks of {names}", tuple(arguments), create, object()))
