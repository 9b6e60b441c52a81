"""Sharded programs against the same programs on one device. `test_sharding.py` runs this file."""

import functools
import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType, NamedSharding

import jax_bridge
from jax_bridge import Uninitialized, gpu_dispatch, ops, primitive

from .oracles import ORACLES
from .support import assert_close, float64, kernels_run, normal
from .tracing import bound

AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit
both_kinds = pytest.mark.parametrize("kind", [AUTO, EXPLICIT], ids=["auto", "explicit"])

WEIGHTS = {
    "filter": normal(8, 4, 3, 3),
    "bias": normal(8),
    "scale": normal(8, seed=1),
    "dense": normal(32, 4),
}
# Each sample has a mean of its own, so statistics of one shard are far from those of the batch.
IMAGES = normal(8, 4, 4, 4) + normal(8, 1, 1, 1)


def loss(weights, x):
    y = ops.conv2d(x, weights["filter"], weights["bias"], paddings=1, fuse_activation="relu")
    y = ops.batch_norm(y, None, None, weights["scale"], weights["bias"], y, fuse_with_relu=True).out
    y = ops.pool2d(ops.tanh(y), kernel_size=2, pooling_type="avg")
    return jnp.sum(ops.matmul(y.reshape(len(y), -1), weights["dense"]) ** 2)


step = jax.value_and_grad(loss, (0, 1))


def mesh_of(*kinds):
    shape = (4,) if len(kinds) == 1 else (2, 2)
    return jax.make_mesh(shape, ("data", "model")[: len(kinds)], kinds)


def put(tree, mesh, *spec):
    return jax.device_put(tree, NamedSharding(mesh, P(*spec)))


def observe(fn, *args, **options):
    """A program's results, the kernels that ran, and its collectives."""
    compiled = jax.jit(fn, **options).lower(*args).compile()
    with kernels_run() as ran:
        results = jax.block_until_ready(compiled(*args))
    pattern = r" (all-gather|all-reduce|all-to-all|collective-permute)[-a-z]*\("
    return results, ran, set(re.findall(pattern, compiled.as_text()))


@pytest.fixture(scope="module")
def alone():
    return observe(step, WEIGHTS, IMAGES)


def assert_data_parallel(observed, alone):
    results, ran, collectives = observed
    assert_close(results, alone[0], 1e-4)
    assert collectives == {"all-reduce"}
    on_batches = [name for name in alone[1] if "activate" not in name]
    assert on_batches
    assert all(ran.count(name) >= 4 * on_batches.count(name) for name in on_batches)


@pytest.mark.quick
@both_kinds
def test_each_shard_runs_the_kernels_and_nothing_is_gathered(kind, alone):
    mesh = mesh_of(kind)
    observed = observe(step, put(WEIGHTS, mesh), put(IMAGES, mesh, "data"))
    assert_data_parallel(observed, alone)
    assert observed[0][1][1].sharding.spec[0] == "data"


def test_shardings_that_only_jit_is_told_of(alone):
    shardings = None, NamedSharding(mesh_of(AUTO), P("data"))
    assert_data_parallel(observe(step, WEIGHTS, IMAGES, in_shardings=shardings), alone)


def test_one_device_programs_know_nothing_of_meshes():
    assert "sdy." not in jax.jit(step).lower(WEIGHTS, IMAGES).as_text()


@pytest.mark.parametrize(
    ("kinds", "spec"),
    [
        ((AUTO, AUTO), ["model"]),
        ((AUTO, AUTO), ["data", "model"]),
        ((EXPLICIT, EXPLICIT), ["model"]),
        ((EXPLICIT, EXPLICIT), [("model", "data")]),
        ((EXPLICIT, AUTO), ["data"]),
        ((AUTO,), [None, None, "data"]),
        ((EXPLICIT,), []),
    ],
    ids=str,
)
def test_other_shardings(kinds, spec, alone):
    mesh = mesh_of(*kinds)
    with jax.set_mesh(mesh):
        results, ran, _ = observe(step, put(WEIGHTS, mesh), put(IMAGES, mesh, *spec))
    assert ran
    assert_close(results, alone[0], 1e-4)


@pytest.mark.parametrize("spec", [["data"], [None, "data"], [None, None, "data"]], ids=str)
def test_explicit_shardings_for_which_jax_has_no_rule(spec):
    def total(weights, x):
        y = ops.conv2d(x, weights["filter"], paddings=1)
        return jnp.sum(ops.group_norm(y, weights["scale"], groups=2).out ** 3)

    mesh, gradients = mesh_of(EXPLICIT), jax.grad(total, (0, 1))
    with jax.set_mesh(mesh):
        got, ran, collectives = observe(gradients, WEIGHTS, put(IMAGES, mesh, *spec))
    assert_close(got, jax.jit(gradients)(WEIGHTS, IMAGES), 1e-4)
    if spec == ["data"]:
        assert ran.count("halide.norm.backward") == 4
        assert collectives == {"all-reduce"}


@pytest.mark.parametrize("result", [["data"], [], [None, "data"]], ids=str)
def test_accelerate_keeps_explicit_shardings(result):
    def fn(filter, x):
        y = jax.lax.conv_general_dilated(x, filter, (1, 1), "SAME", out_sharding=jax.P(*result))
        return jax.nn.relu(y + 1)

    mesh = mesh_of(EXPLICIT)
    with jax.set_mesh(mesh):
        arguments = WEIGHTS["filter"], put(IMAGES, mesh, "data")
        got, want = (jax.jit(f)(*arguments) for f in (jax_bridge.accelerate(fn), fn))
    assert jax.typeof(got) == jax.typeof(want)
    assert_close(got, want)


def test_explicitly_sharded_weights_stay_sharded():
    mesh, x, matrix = mesh_of(EXPLICIT, EXPLICIT), normal(8, 32), WEIGHTS["dense"]
    got, _, collectives = observe(
        ops.matmul, put(x, mesh, "data"), put(matrix, mesh, None, "model")
    )
    assert_close(got, x @ matrix)
    assert got.sharding.spec == P("data", "model")
    assert not collectives


@pytest.mark.parametrize("batch", [3, 6])
def test_uneven_batch(batch):
    mesh = mesh_of(AUTO, AUTO)
    results, ran, _ = observe(
        lambda weights, x: step(weights, x[:batch]), WEIGHTS, put(IMAGES, mesh, "data")
    )
    assert ran
    assert_close(results, jax.jit(step)(WEIGHTS, IMAGES[:batch]), 1e-4)


@pytest.mark.parametrize("kinds", [(EXPLICIT,), (AUTO, AUTO), (EXPLICIT, EXPLICIT)], ids=str)
def test_shard_map_makes_statistics_local_to_its_axes(kinds):
    mesh = mesh_of(*kinds)
    mapped = jax.shard_map(
        lambda weights, x: jax.lax.psum(loss(weights, x), "data"),
        in_specs=(P(), P("data")),
        out_specs=P(),
        axis_names={"data"},
    )
    with jax.set_mesh(mesh):
        arguments = put(WEIGHTS, mesh), put(IMAGES, mesh, mesh.axis_names)
        results, ran, collectives = observe(jax.value_and_grad(mapped, (0, 1)), *arguments)
    parts = [jax.jit(step)(WEIGHTS, x) for x in np.split(IMAGES, mesh.shape["data"])]
    value, weights = jax.tree.map(lambda *xs: sum(xs), *((v, g[0]) for v, g in parts))
    assert_close(results, (value, (weights, np.concatenate([g[1] for _, g in parts]))), 1e-4)
    assert ran
    if kinds != (EXPLICIT, EXPLICIT):  # JAX itself gathers an explicit axis that is not mapped
        assert collectives == {"all-reduce"}


@both_kinds
@pytest.mark.parametrize("is_test", [False, True])
def test_statistics_are_global_and_survive_a_large_mean(kind, is_test):
    x, running = 1000 + IMAGES, (np.full(4, 1000, "float32"), np.ones(4, "float32"))
    got, ran, collectives = observe(
        lambda x: ops.batch_norm(x, *running, is_test=is_test), put(x, mesh_of(kind), "data")
    )
    assert_close(got, ORACLES["batch_norm"](*float64((x, *running)), is_test=is_test), 2e-4)
    assert len(ran) >= 4
    assert collectives == (set() if is_test else {"all-reduce"})


@both_kinds
def test_forward_mode_second_order_and_vmap(kind):
    def derivatives(weights, x):
        def along(x):
            return jnp.sum(jax.grad(loss, 1)(weights, x) * x)

        each = jax.vmap(loss, (None, 1))(weights, jnp.stack([x, 2 * x], 1))
        return jax.jvp(lambda x: loss(weights, x), [x], [x * x])[1], jax.grad(along)(x), each

    mesh = mesh_of(kind)
    got = jax.jit(derivatives)(put(WEIGHTS, mesh), put(IMAGES, mesh, "data"))
    assert_close(got, jax.jit(derivatives)(WEIGHTS, IMAGES), 1e-3)


@both_kinds
def test_vmap_over_sharded_samples(kind):
    def one(filter, image):
        return jnp.sum(ops.conv2d(image[None], filter, fuse_activation="tanh"))

    mesh = mesh_of(kind)
    arguments = put(WEIGHTS["filter"], mesh), put(IMAGES, mesh, "data")
    values, gradients = jax.vmap(one, (None, 0)), jax.vmap(jax.grad(one, 1), (None, 0))
    for fn in (values, gradients):
        got, ran, collectives = observe(fn, *arguments)
        assert_close(got, fn(WEIGHTS["filter"], IMAGES))
        assert len(ran) >= 4
        assert not collectives


def test_backward_op_with_a_shape_for_its_input():
    def gradient(change):
        hollow = Uninitialized(IMAGES.shape)
        return ops.conv2d_grad(hollow, WEIGHTS["filter"], out_grad=change, paddings=1).input_grad

    change = normal(8, 8, 4, 4)
    got, ran, collectives = observe(gradient, put(change, mesh_of(AUTO), "data"))
    assert_close(got, gradient(change))
    assert (len(ran), collectives) == (4, set())


def test_a_constant_batch_is_not_cached_under_its_name():
    x, matrix = normal(8, 32), WEIGHTS["dense"]
    call, _ = bound(ops.matmul, x, matrix)
    names = ("x", "whole-batch"), ("y", "whole-matrix")
    call = replace(call, constants=names, implementation="onednn")
    fn, sharded = jax.jit(lambda *xs: primitive.bind(call, *xs)), put(x, mesh_of(AUTO), "data")
    text = fn.lower(sharded, matrix).as_text()
    assert "whole-matrix" in text
    assert "whole-batch" not in text
    assert_close(fn(sharded, matrix), x @ matrix)


def plain(weights, x):
    y = jax.lax.conv(x, weights["filter"], (1, 1), "SAME")
    return jax.nn.relu(y * weights["scale"][:, None, None] + weights["bias"][:, None, None])


@both_kinds
def test_accelerate_and_freeze(kind):
    mesh = mesh_of(kind)
    weights, images = put(WEIGHTS, mesh), put(IMAGES, mesh, "data")
    for fn in (
        functools.partial(jax_bridge.accelerate(plain), weights),
        jax_bridge.freeze(plain, weights),
    ):
        got, ran, collectives = observe(lambda x, fn=fn: fn(x), images)
        assert_close(got, plain(WEIGHTS, IMAGES))
        assert (len(ran), collectives) == (4, set())


def test_export_keeps_the_shards(alone):
    mesh = mesh_of(AUTO)
    arguments = put(WEIGHTS, mesh), put(IMAGES, mesh, "data")
    assert_data_parallel(observe(jax_bridge.export(step, *arguments).call, *arguments), alone)


@pytest.mark.quick
def test_gpu_kernels_on_shards():
    def gradients(implementation, x, scale):
        def total(x, scale):
            y = ops.batch_norm(x, scale=scale, fuse_with_relu=True, implementation=implementation)
            return jnp.sum(y.out**3)

        return jax.grad(total, (0, 1))(x, scale)

    mesh, ours = mesh_of(AUTO), functools.partial(gradients, "gpu")
    arguments = put(normal(8, 8, 4, 4), mesh, "data"), WEIGHTS["scale"]
    specs = P("data"), P()
    for fn in (ours, jax.shard_map(ours, mesh=mesh, in_specs=specs, out_specs=specs)):
        text = jax.jit(fn).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
        assert "mosaic_gpu" in text
        assert "sdy.manual_computation" in text
    with gpu_dispatch.interpret(True):
        got, ran, collectives = observe(ours, *arguments)
    assert_close(got, jax.jit(functools.partial(gradients, "xla"))(*arguments), 1e-4)
    assert (ran, collectives) == ([], {"all-reduce"})
