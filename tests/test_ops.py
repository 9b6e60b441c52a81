"""Every op, on its spec's samples, against its oracle and through each JAX transformation."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_bridge import Uninitialized, ops, samples
from jax_bridge.op import BUILTIN

from .oracles import ORACLES
from .support import assert_close, float64, kernels_run, normal

SPECS = {name: op.spec for name, op in BUILTIN.items() if not op.spec.forward}


@dataclasses.dataclass(eq=False)
class Case:
    name: str
    tensors: dict
    attributes: dict

    @property
    def spec(self):
        return SPECS[self.name]

    @property
    def floats(self):
        return {
            name: x for name, x in self.tensors.items() if jnp.issubdtype(x.dtype, jnp.floating)
        }

    def __call__(self, tensors, **options):
        return getattr(ops, self.name)(**(self.tensors | tensors), **self.attributes, **options)

    def oracle(self, tensors):
        given = {name: x for name, x in (self.tensors | tensors).items() if x is not None}
        return ORACLES[self.name](**float64(given), **self.attributes)

    def moved(self, tensors, direction, step):
        return {
            name: np.asarray(x, float) + step * direction.get(name, 0)
            for name, x in tensors.items()
        }


def loss(outputs, xp=jnp):
    """A scalar that every output feeds, and whose second derivative is not zero."""
    leaves = [y for y in jax.tree.leaves(outputs) if jnp.issubdtype(y.dtype, jnp.floating)]
    return sum(xp.sum(normal(*y.shape, seed=7) * (y + 0.05 * y * y)) for y in leaves)


def channels_last(x):
    return np.moveaxis(x, 1, -1) if x is not None and x.ndim > 2 else x


def cases(keep=lambda spec: True, first_only=False):
    found = [
        pytest.param(
            Case(name, *arguments),
            id=f"{name}-{index}",
            marks=[pytest.mark.quick] * (name in QUICK and not index),
        )
        for name, spec in SPECS.items()
        for index, arguments in enumerate(samples.arguments(spec))
        if keep(spec) and not (first_only and index)
    ]
    return pytest.mark.parametrize("case", found)


QUICK = ("conv2d", "batch_norm", "pool2d", "matmul", "relu")


def differentiable(case):
    outputs = jax.tree.leaves(jax.eval_shape(case, {}))
    if not case.floats or not jnp.issubdtype(outputs[0].dtype, jnp.floating):
        pytest.skip("integer inputs or outputs")
    return {name: normal(*x.shape, seed=1) for name, x in case.floats.items()}


@pytest.mark.parametrize("name", SPECS)
def test_op_has_samples_and_an_oracle(name):
    assert SPECS[name].samples
    assert name in ORACLES


@cases()
def test_eager(case):
    assert_close(case({}), case.oracle({}))


@cases(lambda spec: spec.data_format_tensors)
def test_any_pairing_of_layouts(case):
    moved = {
        n: channels_last(x) for n, x in case.tensors.items() if n in case.spec.data_format_tensors
    }
    inputs = {"NCHW": {}, "NHWC": moved}
    pairings = list(itertools.product(inputs, (None, *inputs)))
    results = jax.jit(
        lambda inputs: [case(inputs[src], data_format=src, out_format=dst) for src, dst in pairings]
    )(inputs)
    first, *rest = jax.tree.leaves(case.oracle({}))
    for (src, dst), got in zip(pairings, results, strict=True):
        assert_close(got, [channels_last(first) if (dst or src) == "NHWC" else first, *rest])


@cases(lambda spec: spec.optional, first_only=True)
def test_every_subset_of_optional_inputs(case):
    optional = [name for name in case.spec.optional if name in case.tensors]
    spellings = itertools.cycle(
        [lambda x: None, lambda x: Uninitialized(x.shape), lambda x: np.zeros(0, x.dtype)]
    )
    subsets = [
        c for size in range(len(optional) + 1) for c in itertools.combinations(optional, size)
    ]
    calls = [
        case.tensors | {n: next(spellings)(case.tensors[n]) for n in absent} for absent in subsets
    ]
    results = jax.jit(lambda calls: [case(each) for each in calls])(calls)
    for absent, got in zip(subsets, results, strict=True):
        assert_close(got, case.oracle(dict.fromkeys(absent)))


@pytest.mark.parametrize("name", [name for name, spec in SPECS.items() if spec.kernels])
def test_each_kernel_that_accepts_a_sample(name):
    served = []
    for arguments in samples.arguments(SPECS[name]):
        case = Case(name, *arguments)
        for kernel in dict.fromkeys(k.name for k in case.spec.kernels if k.platform == "cpu"):
            try:
                with kernels_run() as ran:
                    got = jax.block_until_ready(case({}, implementation=kernel))
            except NotImplementedError as refusal:
                assert f"{kernel}: " in str(refusal)
                continue
            assert set(ran) == {kernel}
            assert_close(got, case.oracle({}))
            served.append(kernel)
    assert served


@cases(first_only=True)
def test_reference_runs_through_xla_and_lowers_off_the_cpu(case):
    with kernels_run() as ran:
        assert_close(case({}, implementation="xla"), case.oracle({}))
    assert not ran
    assert (
        "jax_bridge_cpu"
        not in jax.jit(case).trace(case.tensors).lower(lowering_platforms=("tpu",)).as_text()
    )


@cases()
def test_jvp_and_grad(case):
    direction = differentiable(case)

    def derivatives(tensors):
        return jax.jvp(case, [tensors], [direction])[1], jax.grad(lambda t: loss(case(t)))(tensors)

    tangents, gradients = jax.jit(derivatives)(case.floats)
    step = 1e-6

    def difference(function, direction):
        high, low = (function(case.moved(case.floats, direction, s)) for s in (step, -step))
        return jax.tree.map(lambda a, b: (a - b) / (2 * step), high, low)

    expected = jax.tree.leaves(difference(case.oracle, direction))
    for got, want in zip(jax.tree.leaves(tangents), expected, strict=True):
        if got.dtype != jax.dtypes.float0:
            assert_close(got, want, 1e-4)
    for name, gradient in gradients.items():
        want = difference(lambda t: loss(case.oracle(t), np), {name: direction[name]})
        size = np.linalg.norm(gradient) + abs(want)
        assert (
            abs(np.vdot(np.asarray(gradient, float), direction[name]) - want) <= 1e-4 * size + 1e-5
        )


@cases(first_only=True)
def test_grad_of_grad(case):
    direction = differentiable(case)

    def along(function):
        return lambda t: sum(jnp.vdot(g, direction[n]) for n, g in jax.grad(function)(t).items())

    got = jax.jit(along(along(lambda t: loss(case(t)))))(case.floats)
    step = 2e-5
    high, middle, low = (
        loss(case.oracle(case.moved(case.floats, direction, s)), np) for s in (step, 0, -step)
    )
    assert float(got) == pytest.approx((high - 2 * middle + low) / step**2, rel=2e-3, abs=2e-3)


@cases(first_only=True)
def test_vmap_over_the_first_input_and_over_all(case):
    others = next(samples.arguments(case.spec, seed=1))[0]
    for names in (list(case.tensors)[:1], list(case.tensors)):
        stacked = {name: np.stack([case.tensors[name], others[name]], -1) for name in names}
        got = jax.jit(jax.vmap(case, -1))(stacked)
        each = [case.oracle({}), case.oracle({name: others[name] for name in names})]
        assert_close(got, jax.tree.map(lambda *ys: np.stack(ys), *each))


@cases(lambda spec: spec.backward, first_only=True)
def test_gradients_under_scan_remat_and_vmap(case):
    differentiable(case)
    stacked = {name: np.stack([x, x]) for name, x in case.floats.items()}

    def one(tensors):
        return loss(case(tensors))

    def scanned(stacked):
        return jax.lax.scan(lambda total, t: (total + jax.checkpoint(one)(t), None), 0.0, stacked)[
            0
        ]

    def every_way(stacked):
        return (
            jax.grad(one)(case.floats),
            jax.grad(scanned)(stacked),
            jax.vmap(jax.grad(one))(stacked),
        )

    plain, *others = jax.jit(every_way)(stacked)
    for got in others:
        assert_close(got, {name: np.stack([g, g]) for name, g in plain.items()}, 1e-4)


@cases(lambda spec: spec.backward)
def test_backward_op_gives_the_gradients(case):
    differentiable(case)
    backward = BUILTIN[case.spec.backward].spec
    arguments = [each.name for each in backward.arguments]
    case = Case(
        case.name,
        *({k: v for k, v in d.items() if k in arguments} for d in (case.tensors, case.attributes)),
    )

    def both(tensors):
        out, pullback = jax.vjp(
            lambda t: jax.tree.leaves(case(t, implementation="xla"))[0], tensors
        )
        change = {
            f"{case.spec.outputs[0]}_grad": jnp.asarray(normal(*out.shape, seed=2), out.dtype)
        }
        direct = getattr(ops, backward.name)(
            **(case.tensors | tensors), **change, **case.attributes
        )
        return direct, pullback(*change.values())[0]

    direct, want = jax.jit(both)(case.floats)
    for name, got in zip(
        backward.outputs, direct if isinstance(direct, tuple) else [direct], strict=True
    ):
        assert_close(got, want.get(name.removesuffix("_grad")), 2e-5)


@cases(lambda spec: spec.tensors[0] in (*spec.batch, *spec.data_format_tensors), first_only=True)
def test_empty_batch(case):
    empty = {name: x[:0] for name, x in case.tensors.items() if name in case.spec.batch}
    got, full = (jax.tree.leaves(each)[0] for each in (case(empty), case.oracle({})))
    assert got.shape == (0, *full.shape[1:])


@cases(first_only=True)
def test_required_input_must_hold_data(case):
    name = next(
        n for n in case.tensors if n not in (*case.spec.optional, *case.spec.no_need_buffer)
    )
    for absent in (None, Uninitialized(case.tensors[name].shape)):
        with pytest.raises(ValueError, match=f"{case.name}: {name} is required"):
            case({name: absent})
