"""Runs a shape in both layouts, with the automatic choice and with each other kernel."""

import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax_bridge.kernels.runtime import cache

from jax_bridge import dispatch
from jax_bridge.accuracy import distance

from . import offers, problems
from .oracle import Arrays
from .problems import Problem
from .shapes import Shape

#: The precision contract: relative L2 distance from float64.
TOLERANCE = 1e-5
#: Kernels see the same activations in both layouts, so a tensor larger than this goes to every
#: kernel channels last, and only to the automatic choice channels first.
MOST_REPEATED = 1 << 22
LAYOUTS = "NHWC", "NCHW"

_IMAGES = ("input", "x", "out")
#: XLA's own part of most programs is a few transposes, which are not worth optimising.
_QUICKLY = {"xla_backend_optimization_level": 0}


@dataclass
class Verdict:
    """What came of one shape."""

    faults: list[str] = field(default_factory=list)
    worst: float = 0.0
    compared: int = 0
    #: The results and gradients asked of the automatic choice, and how many a kernel gave.
    asked: int = 0
    served: int = 0
    #: What ran: the kernels, and the sizes of the pools that the executor saw.
    kernels: list[str] = field(default_factory=list)
    threads: list[int] = field(default_factory=list)


def judge(shape: Shape, store: Path | None = None, layouts: Sequence[str] = LAYOUTS) -> Verdict:
    """Checks a shape. `store` is a folder that keeps float64 answers between runs."""
    verdict = Verdict()
    before = {entry: entry.calls for entry in cache.entries()}
    for problem in problems.of(shape):
        answers = _answers(problem, shape, store)
        choices = _choices(problem, answers, verdict)
        for layout in layouts:
            named = choices if layout == "NHWC" or shape.values <= MOST_REPEATED else {}
            for kernel, name, got in _run(problem, layout, named, shape.values):
                if name in answers:
                    error = distance(got, answers[name])
                    verdict.compared += 1
                    verdict.worst = max(verdict.worst, error)
                    if not error <= TOLERANCE:
                        where = f"{problem.label}, {layout}, {kernel}"
                        verdict.faults.append(f"{where}: {name} is off by {error:.1e}")
    ran = [entry for entry in cache.entries() if entry.calls > before.get(entry, 0)]
    slow = {step for entry in ran for step in entry.steps if "ref" in step.partition("onednn:")[2]}
    verdict.faults += [f"{step} is reference code" for step in sorted(slow)]
    verdict.kernels = sorted({entry.kernel for entry in ran})
    verdict.threads = sorted({entry.threads for entry in ran})
    return verdict


def _answers(problem: Problem, shape: Shape, store: Path | None) -> Arrays:
    if store is None:
        return problem.answers()
    file = store / f"{hashlib.sha256(f'{shape}{problem.label}'.encode()).hexdigest()[:24]}.npz"
    if not file.exists():
        draft = file.with_suffix(".draft.npz")
        np.savez(draft, allow_pickle=False, **problem.answers())
        draft.replace(file)
    with np.load(file) as saved:
        return dict(saved)


def _call(problem: Problem, op: str, layout: str, kernel: str, tensors: Mapping[str, Any]) -> Any:
    formats = {"data_format": layout}
    if "filter" in tensors:
        formats["filter_format"] = "HWIO" if layout == "NHWC" else "OIHW"
    function = getattr(problem.library, op)
    return function(**tensors, **problem.attributes, **formats, implementation=kernel)


def automatic_results(problem: Problem, layout: str, tensors: Arrays, out_grad: Any) -> Arrays:
    """The result and its gradients, from whatever `ops` chooses."""
    fixed = {name: tensors[name] for name in ("mean", "variance") if name in tensors}
    out, pullback = jax.vjp(
        lambda moving: _first(_call(problem, problem.op, layout, "auto", moving | fixed)),
        {name: each for name, each in tensors.items() if name not in fixed},
    )
    return {"out": out} | {f"{name}_grad": each for name, each in pullback(out_grad)[0].items()}


def _choices(problem: Problem, answers: Arrays, verdict: Verdict) -> dict[str, tuple[str, ...]]:
    """The kernels that accept the problem but are not chosen, with the outputs that they give."""
    automatic = functools.partial(automatic_results, problem, "NHWC")
    found: dict[str, tuple[str, ...]] = {}
    for call, types in offers.calls(automatic, problem.tensors, problem.out_grad):
        chosen = {each.kernel: each.outputs for each in dispatch.decide(call, types).launches}
        verdict.served += sum(name in answers for outputs in chosen.values() for name in outputs)
        found |= {
            each.kernel: each.outputs
            for each in offers.launches(call, types)
            if each.kernel not in chosen
        }
    verdict.asked += len(answers)
    return found


def _run(
    problem: Problem, layout: str, named: Mapping[str, tuple[str, ...]], size: int
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each kernel's outputs by name, sketched and channels last."""

    def program(tensors: Arrays, out_grad: Any) -> dict[str, Arrays]:
        results = {"auto": automatic_results(problem, layout, tensors, out_grad)}
        for kernel, outputs in named.items():
            if "out" in outputs:
                given = {"out": _first(_call(problem, problem.op, layout, kernel, tensors))}
            else:
                operands = tensors | {"out_grad": out_grad}
                grads = _call(problem, f"{problem.op}_grad", layout, kernel, operands)
                given = {
                    n: getattr(grads, n) if isinstance(grads, tuple) else grads for n in outputs
                }
            results[kernel] = given
        return results

    def laid_out(name: str, tensor: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(tensor.transpose(_order(name, layout, tensor.ndim)))

    tensors = {name: laid_out(name, each) for name, each in problem.tensors.items()}
    options = _QUICKLY if size <= problems.MOST_COMPARED else {}
    results = jax.jit(program, compiler_options=options)(tensors, laid_out("out", problem.out_grad))
    for kernel, outputs in results.items():
        for name, result in outputs.items():
            got = np.asarray(result)
            back = np.argsort(_order(name.removesuffix("_grad"), layout, got.ndim))
            sketch = problem.sketch(got, back[-1]) if got.ndim > 1 else got
            yield kernel, name, sketch.transpose(back)


def _order(name: str, layout: str, rank: int) -> tuple[int, ...]:
    """The permutation that takes a tensor from channels last to `layout`."""
    if layout == "NHWC" or rank < 3:
        return tuple(range(rank))
    if name in _IMAGES:
        return 0, rank - 1, *range(1, rank - 1)
    return rank - 1, rank - 2, *range(rank - 2)


def _first(outputs: Any) -> Any:
    return outputs[0] if isinstance(outputs, tuple) else outputs
