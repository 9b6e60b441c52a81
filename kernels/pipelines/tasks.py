"""One parallel loop over boxes of a result. `kernels/halide/tasks.py` picks their size."""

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
