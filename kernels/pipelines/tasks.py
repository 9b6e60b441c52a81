"""One parallel loop over boxes of a result. `kernels/halide/tasks.py` picks their size."""

import math

import halide as hl


def parallelize(stage: hl.Func | hl.Stage, *inner: hl.Var, **loops: hl.Var) -> list[hl.Param]:
    """Cuts each of `loops` by a new parameter `NAME_per_task`, and returns those parameters.

    `inner` and then `loops` give the order within a task, innermost first.
    """
    sizes = [hl.Param(hl.Int(32), f"{name}_per_task") for name in loops]
    boxes = [hl.Var(f"{name}_box") for name in loops]
    for loop, box, size in zip(loops.values(), boxes, sizes, strict=True):
        stage.split(loop, box, loop, size, hl.TailStrategy.GuardWithIf)
    stage.reorder(*inner, *loops.values(), *boxes)
    task = boxes[0]
    for box in boxes[1:]:
        stage.fuse(task, box, task)
    stage.parallel(task).never_partition([task, *list(loops.values())[1:]])
    return sizes


def first(index: hl.Expr, size: hl.Expr | int, length: hl.Expr) -> hl.Expr:
    """Where a piece of `size` starts. The last one moves back to end with `length`."""
    return hl.min(index * size, length - size)


class Boxes:
    """The loops of `parallelize` spelled out for a scatter, whose loops Halide will not reorder.

    `extents` has a loop within the box for each of `lengths`, and then the loop over the tasks.
    """

    def __init__(self, **lengths: hl.Expr) -> None:
        self.sizes = [hl.Param(hl.Int(32), f"{name}_per_task") for name in lengths]
        self._axes = [
            (size, length, (length + size - 1) // size)
            for size, length in zip(self.sizes, lengths.values(), strict=True)
        ]
        self.extents = [*self.sizes, math.prod(count for *_, count in self._axes)]

    def indices(self, *loops: hl.Expr) -> list[hl.Expr]:
        """Where the loops stand along each length. A last box may overlap the one before it."""
        *offsets, task = loops
        found = []
        for offset, (size, length, count) in zip(offsets, self._axes, strict=True):
            found.append(first(task % count, size, length) + offset)
            task = task // count
        return found


def side_by_side(outputs: list[hl.Func], loop: hl.Var) -> list[hl.Param]:
    """Computes outputs of one length along `loop` in one parallel loop, that of the first."""
    first, *others = outputs
    length = first.output_buffer().dim(first.dimensions() - 1).set_min(0).extent()
    size, task = hl.Param(hl.Int(32), "samples_per_task"), hl.Var("task")
    for func in outputs:
        func.split(loop, task, loop, size, hl.TailStrategy.GuardWithIf).parallel(task)
        func.never_partition([task, loop])
    for func in others:
        func.output_buffer().dim(func.dimensions() - 1).set_bounds(0, length)
        func.compute_with(first, loop)
    return [size]
