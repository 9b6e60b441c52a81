"""Wrong arguments raise at trace time, and absent ones are dropped."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_bridge import Uninitialized, explain, export, ops, to_layout

from .support import assert_close, kernels_run, normal

X, W = normal(2, 8, 5, 6), normal(4, 8, 3, 3)

MISTAKES = [
    (
        ValueError,
        "conv2d: input must have rank 4, got shape (8, 5, 6)",
        lambda: ops.conv2d(X[0], W),
    ),
    (
        ValueError,
        "conv2d: filter must have 6 channels on its I axis, axis 1, got shape (4, 8, 3, 3)",
        lambda: ops.conv2d(X, W, data_format="NHWC"),
    ),
    (
        TypeError,
        "conv2d: filter must be float32, as input is, got float16",
        lambda: ops.conv2d(X, W.astype("float16")),
    ),
    (
        ValueError,
        "conv2d: bias must have shape (4,), got (8,)",
        lambda: ops.conv2d(X, W, normal(8)),
    ),
    (
        ValueError,
        "conv2d: residual must have shape (2, 4, 3, 4), got (2, 8, 5, 6)",
        lambda: ops.conv2d(X, W, residual=X),
    ),
    (
        ValueError,
        "conv2d: strides must be at least 1, got (0,)",
        lambda: ops.conv2d(X, W, strides=0),
    ),
    (
        TypeError,
        "conv2d: groups must be of type int, got 1.5",
        lambda: ops.conv2d(X, W, groups=1.5),
    ),
    (ValueError, "conv2d: the layout must be one of", lambda: ops.conv2d(X, W, out_format="NHCW")),
    (
        ValueError,
        "got 'rleu'; did you mean 'relu'?",
        lambda: ops.conv2d(X, W, fuse_activation="rleu"),
    ),
    (
        ValueError,
        "conv2d: there is no implementation 'cudnn'",
        lambda: ops.conv2d(X, W, implementation="cudnn"),
    ),
    (TypeError, "conv2d: filter must be an array, got a list", lambda: ops.conv2d(X, [1.0])),
    (
        ValueError,
        "batch_norm: scale must have shape (8,), got (7,)",
        lambda: ops.batch_norm(X, scale=normal(7)),
    ),
    (
        TypeError,
        "batch_norm: x must be floating, got int32",
        lambda: ops.batch_norm(X.astype("int32")),
    ),
    (
        ValueError,
        "batch_norm: mean and variance are required",
        lambda: ops.batch_norm(X, is_test=True),
    ),
    (
        ValueError,
        "batch_norm_grad: out_grad must have shape (2, 8, 5, 6), got (1, 8, 5, 6)",
        lambda: ops.batch_norm_grad(X, X[:1]),
    ),
    (
        ValueError,
        "group_norm: groups must be positive and divide the 8 channels, got -2",
        lambda: ops.group_norm(X, groups=-2),
    ),
    (
        ValueError,
        "group_norm: groups must be positive and divide the 8 channels, got 3",
        lambda: ops.group_norm(X, groups=3),
    ),
    (ValueError, "matmul: y must have size 6 on axis -2", lambda: ops.matmul(X, normal(5, 2))),
    (ValueError, "pool2d: kernel_size must be given", lambda: ops.pool2d(X)),
    (ValueError, "softmax: axis must be from -4 to 3", lambda: ops.softmax(X, axis=4)),
]


@pytest.mark.parametrize(
    ("kind", "message", "call"), MISTAKES, ids=[each[1][:40] for each in MISTAKES]
)
def test_mistake_is_named_while_tracing(kind, message, call):
    with pytest.raises(kind, match=re.escape(message)):
        jax.eval_shape(call)


def test_named_implementation_that_cannot_serve_gives_its_reason():
    with pytest.raises(NotImplementedError, match="loses NaN"):
        ops.pool2d(X, kernel_size=2, implementation="onednn")


@pytest.mark.parametrize("name", ["silu", "hard_swish"])
def test_an_activation_goes_by_its_name_in_jax_too(name):
    assert_close(ops.conv2d(X, W, fuse_activation=name), getattr(jax.nn, name)(ops.conv2d(X, W)))


@pytest.mark.parametrize("function", [explain, export])
def test_a_result_in_place_of_a_function(function):
    with pytest.raises(TypeError, match=f"{function.__name__} takes a function and its arguments"):
        function(X)


def test_to_layout():
    np.testing.assert_array_equal(to_layout(X, "NCHW", "nhwc"), X.transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(to_layout(X[0, 0], "NCHW", "NHWC"), X[0, 0])
    assert to_layout(None, "NCHW", "NHWC") is None
    moved = jax.jit(lambda x: to_layout(x, "NDHWC", "NCDHW"))(
        Uninitialized((1, 2, 3, 4, 5), "int8")
    )
    assert moved == Uninitialized((1, 5, 2, 3, 4), "int8")
    with pytest.raises(ValueError, match="NCW is for rank 3, got rank 4"):
        to_layout(X, "NCW", "NWC")


@pytest.mark.parametrize("absent", [None, Uninitialized((8,)), np.zeros(0, np.float32)], ids=repr)
def test_absent_input_in_gradients(absent):
    def loss(x, scale, bias):
        return jnp.sum(ops.batch_norm(x, scale=scale, bias=bias, out_format="NHWC").out ** 3)

    got = jax.jit(jax.grad(loss, (0, 1, 2)))(X, absent, normal(8))
    assert_close(got[::2], jax.grad(loss, (0, 2))(X, np.ones(8, np.float32), normal(8)), 1e-4)
    assert jax.tree.map(np.shape, got[1]) == jax.tree.map(np.shape, absent)
    assert ops.batch_norm_grad(X, X, scale=absent).scale_grad is None


def test_a_tensor_whose_shape_is_enough_may_be_uninitialized():
    change = normal(2, 4, 3, 4)
    whole = ops.conv2d_grad(X, W, change)
    with kernels_run() as ran:
        part = ops.conv2d_grad(Uninitialized(X.shape), W, change)
        assert_close(part.input_grad, whole.input_grad)
    assert part.filter_grad is None
    assert [name.rpartition(".")[2] for name in ran] == ["backward_data"]
    with pytest.raises(ValueError, match="pool2d_grad: x must hold data"):
        ops.pool2d_grad(Uninitialized(X.shape), X, kernel_size=1)
