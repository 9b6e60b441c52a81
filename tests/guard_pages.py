"""Runs kernels on memory that traps any stray access. A fault kills the process.

`python -m tests.guard_pages` prints the name of each kernel that it has run.
"""

import ctypes
import faulthandler
import functools
import itertools
import mmap
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax_bridge.kernels.runtime import call as stored
from jax_bridge.kernels.runtime import native
from jax_bridge.kernels.runtime.compiled import Compiled
from jax_bridge.kernels.runtime.tensor import Decline

from jax_bridge import ops, samples
from jax_bridge.call import result_types
from jax_bridge.op import BUILTIN
from scripts.conformance import offers, problems, shapes, trial

#: Channel tails, single pixels, windows that miss the image, and strides that skip most of it.
AWKWARD = {
    "conv": """
        mb1ic1oc1ih1kh1 mb3ic3oc5ih7iw9kh3kw2ph1 mb1ic17oc19ih5iw7kh3kw3ph1pw1
        mb2ic33oc65ih13iw6kh3kw3ph0pw2 mb1ic16oc16ih1kh3ph1 mb1ic23oc7ih9kh1sh4
        mb2ic64oc1ih1iw1kh125kw1sh2sw2ph63pw63 mb1ic5oc31iw37kw7sw3dw2pw20 mb1ic3oc33ih23kh7sh2ph3
        g19ic19oc19ih6iw11kh3kw3ph1pw1 g3ic3oc3ih9kh5sh2ph4 g37ic37oc37ih8kh7ph3dh1
        g5ic5oc10ih4kh2 g3ic9oc21ih5kh3sh2ph1 mb1ic9oc17id3ih4iw5kd2kh3kw3sd2pd1ph1pw1
        mb1ic100oc130ih3kh1 mb1ic24oc40ih29iw31kh3kw3ph1pw1 mb2ic67oc1ih9kh3ph1""",
    "deconv": """
        mb1ic7oc3ih3iw5kh4kw3sh2sw3ph1 mb2ic17oc18iw5kw2sw5 g9ic9oc9ih4kh3sh2ph1
        mb2ic67oc3ih7kh4sh2ph1 mb2ic67oc1ih7kh4sh2ph1""",
    "pool": """
        mb1ic1ih1kh1 mb3ic3ih7iw5kh3kw2sh2sw3ph1 ic37ih5kh2sh3ph3 ic9id3ih9iw11kd3kh9kw11
        ic5iw131kw131 ic13ih9kh3dh2ph2""",
    "bnorm": "mb1ic1 mb3ic7 mb5ic9ih3 mb2ic24iw67 mb1ic35id3ih5iw7 mb3ic3ih67",
    "gnorm": "g1mb5ic13 g1mb3ic3iw1 g3mb2ic21ih5 g7mb3ic7iw131 g2mb1ic34ih9",
}
#: Kernels may assume this much of scratch, and nothing of operands and results.
SCRATCH_ALIGNMENT = 128

_PROT_NONE = 0
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(content, at_end, *, writable=True, alignment=1):
    """A copy of some bytes, hard against an inaccessible page before or after them."""
    page = mmap.PAGESIZE
    room = -(-content.size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    start = page + at_end * ((room - content.size) // alignment * alignment)
    array = memory[start : start + content.size]
    array[:] = content
    assert _mprotect(memory.ctypes.data, memory.size, _PROT_NONE) == 0
    access = mmap.PROT_READ | mmap.PROT_WRITE * writable
    assert _mprotect(memory.ctypes.data + page, room, access) == 0
    return array


def run_plan(plan, operands, result_bytes, at_end):
    """The results' bytes.

    Results and scratch start as NaN. If `at_end`, they start finite and loops run backwards.
    """
    steps = plan.steps

    def blank(size, **options):
        return guarded(np.full(size, 0x55 if at_end else 0xFF, np.uint8), at_end, **options)

    held = {
        buffer: blank(buffer.nbytes, alignment=SCRATCH_ALIGNMENT)
        if buffer.data is None
        else guarded(_bytes(buffer.data), at_end, writable=False)
        for buffer in {argument.tensor.buffer for step in steps for argument in step.arguments}
        if buffer.slot is None
    }
    inputs = [guarded(_bytes(each), at_end, writable=False) for each in operands]
    results = [blank(size) for size in result_bytes]
    ffi, lib = native.load().ffi, native.load().lib
    buffers = [{"data": ffi.cast("void *", each.ctypes.data)} for each in (*inputs, *results)]
    lib.jb_rehearse(plan.threads, at_end)
    Compiled(steps, held).run(ffi.new("jb_buffer[]", buffers))
    lib.jb_rehearse(1, False)
    return results


def check(label, function, *arguments):
    """Runs each kernel that accepts each call in `function`. Yields their names."""
    random = np.random.default_rng(0)
    for (call, avals), is_planar in itertools.product(offers.calls(function, *arguments), (0, 1)):
        call = replace(call, is_planar=bool(is_planar))
        results = result_types(call, avals)
        types = dict(zip((*call.operands, *call.wanted), (*avals, *results), strict=True))
        for launch, threads in itertools.product(offers.launches(call, avals), (1, 2, 5)):
            print(label, launch.kernel, f"for {threads} threads", file=sys.stderr, flush=True)
            inputs, outputs = ([types[n] for n in ns] for ns in (launch.operands, launch.outputs))
            names = *launch.operands, *launch.outputs
            slots = [(call.stored_shape(n, types[n].shape), types[n].dtype.name) for n in names]
            try:
                _, plan = stored.plan(launch.text, slots, len(outputs), threads)
            except Decline:
                continue
            operands = [np.asarray(random.uniform(0.5, 3, t.shape), t.dtype) for t in inputs]
            sizes = [each.size * each.dtype.itemsize for each in outputs]
            first, second = (run_plan(plan, operands, sizes, end) for end in (False, True))
            for name, one, other in zip(launch.outputs, first, second, strict=True):
                assert np.array_equal(one, other), f"{name} depends on old memory or on task order"
            yield launch.kernel


def programs():
    """The awkward shapes, and every op's samples in float32 and bfloat16, with their gradients."""
    for driver, descriptors in AWKWARD.items():
        for descriptor in descriptors.split():
            for problem in problems.of(shapes.parse(driver, descriptor)):
                function = functools.partial(trial.automatic_results, problem, "NHWC")
                yield descriptor, function, problem.tensors, problem.out_grad
    for name, op in BUILTIN.items():
        for index, (tensors, attributes) in enumerate(samples.arguments(op.spec)):
            function = functools.partial(_with_gradients, name, attributes)
            yield f"{name} sample {index}", function, tensors
            if name in ("conv2d", "batch_norm", "layer_norm", "matmul", "softmax"):
                narrow = {key: each.astype(jnp.bfloat16) for key, each in tensors.items()}
                yield f"{name} sample {index} in bfloat16", function, narrow


def _with_gradients(name, attributes, tensors):
    def first(given):
        return jax.tree.leaves(getattr(ops, name)(**given, **attributes))[0]

    if not BUILTIN[name].backward:
        return first(tensors)
    out, pullback = jax.vjp(first, tensors)
    return out, pullback(out) if jnp.issubdtype(out.dtype, jnp.floating) else None


def _bytes(array):
    return array.reshape(-1).view(np.uint8)


if __name__ == "__main__":
    faulthandler.enable()
    print(*sorted({kernel for program in programs() for kernel in check(*program)}))
