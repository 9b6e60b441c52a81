"""A ResNet, a U-Net and an audio model, each from the stock layers of three libraries."""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp

from .support import normal

KEY = jax.random.key(0)


@dataclasses.dataclass
class Model:
    """`apply(weights, x, train)` with its weights and an input."""

    apply: Callable
    weights: object
    x: object


def resnet(make, x):
    def unit(x, channels, size, stride):
        return make.batch_norm(make.conv(x, channels, size, stride, bias=False))

    x = make.max_pool(jax.nn.relu(unit(x, 16, 7, 2)))
    for channels, stride in (16, 1), (32, 2):
        y = unit(jax.nn.relu(unit(x, channels, 3, stride)), channels, 3, 1)
        x = jax.nn.relu(y + (x if stride == 1 else unit(x, channels, 1, stride)))
    return make.dense(make.spatial_mean(x), 10)


def unet(make, x):
    def block(x, channels):
        return jax.nn.silu(make.group_norm(make.conv(x, channels, 3, 1), 4))

    skip = block(x, 16)
    x = make.conv_transpose(block(make.avg_pool(skip), 32), 16, 2, 2)
    return make.conv(block(make.concatenate(x, skip), 16), 3, 1, 1)


def audio(make, x):
    x = jax.nn.leaky_relu(make.conv(x, 32, 7, 2), 0.1)
    for dilation in 1, 3:
        x = x + make.conv(
            jax.nn.gelu(make.conv(x, 32, 3, 1, dilation=dilation, groups=2)), 32, 1, 1
        )
    return jnp.tanh(make.conv_transpose(x, 16, 8, 4))


NETWORKS = {
    "resnet": (resnet, (4, 32, 32, 3)),
    "unet": (unet, (2, 16, 16, 3)),
    "audio": (audio, (2, 128, 16)),
}


class ChannelsLast:
    def max_pool(self, x):
        return nn.max_pool(x, (3, 3), (2, 2), "SAME")

    def avg_pool(self, x):
        return nn.avg_pool(x, (2, 2), (2, 2))

    def spatial_mean(self, x):
        return x.mean((1, 2))

    def concatenate(self, *xs):
        return jnp.concatenate(xs, -1)


class Linen(ChannelsLast, nn.Module):
    network: Callable
    train: bool

    @nn.compact
    def __call__(self, x):
        return self.network(self, x)

    @nn.nowrap
    def conv(self, x, channels, size, stride, bias=True, dilation=1, groups=1):
        window = (size,) * (x.ndim - 2)
        return nn.Conv(
            channels,
            window,
            stride,
            use_bias=bias,
            kernel_dilation=dilation,
            feature_group_count=groups,
        )(x)

    @nn.nowrap
    def conv_transpose(self, x, channels, size, stride):
        return nn.ConvTranspose(channels, (size,) * (x.ndim - 2), (stride,) * (x.ndim - 2))(x)

    @nn.nowrap
    def batch_norm(self, x):
        return nn.BatchNorm(not self.train)(x)

    @nn.nowrap
    def group_norm(self, x, groups):
        return nn.GroupNorm(groups)(x)

    @nn.nowrap
    def dense(self, x, features):
        return nn.Dense(features)(x)


def linen(name):
    network, shape = NETWORKS[name]
    x = normal(*shape)

    def apply(variables, x, train):
        return Linen(network, train).apply(variables, x, mutable=["batch_stats"] if train else [])

    return Model(apply, perturbed(jax.jit(Linen(network, False).init)(KEY, x)), x)


class Replay:
    """Makes each layer on the first pass over a network, and uses them in turn on later ones."""

    def __init__(self, layers=None, train=False, state=None):
        self.layers, self.train, self.state = [], train, state
        self.supply = None if layers is None else iter(layers)

    def layer(self, make):
        self.layers.append(make() if self.supply is None else next(self.supply))
        return self.layers[-1]


class NnxLayers(ChannelsLast, Replay):
    def conv(self, x, channels, size, stride, bias=True, dilation=1, groups=1):
        options = {"use_bias": bias, "kernel_dilation": dilation, "feature_group_count": groups}
        return self.run("Conv", x, channels, (size,) * (x.ndim - 2), stride, **options)

    def conv_transpose(self, x, channels, size, stride):
        return self.run("ConvTranspose", x, channels, (size,) * (x.ndim - 2), stride)

    def batch_norm(self, x):
        return self.make("BatchNorm", x)(x, use_running_average=not self.train)

    def group_norm(self, x, groups):
        return self.run("GroupNorm", x, groups)

    def dense(self, x, features):
        return self.run("Linear", x, features)

    def make(self, kind, x, *args, **kwargs):
        from flax import nnx

        return self.layer(
            lambda: getattr(nnx, kind)(
                x.shape[-1], *args, **kwargs, rngs=nnx.Rngs(len(self.layers))
            )
        )

    def run(self, kind, x, *args, **kwargs):
        return self.make(kind, x, *args, **kwargs)(x)


def nnx(name):
    from flax import nnx

    network, shape = NETWORKS[name]
    x = normal(*shape)
    definitions = []

    def initialise(x):
        network(first := NnxLayers(), x)
        definition, state = nnx.split(nnx.List(first.layers))
        definitions.append(definition)
        return state

    def apply(state, x, train):
        layers = nnx.merge(definitions[0], state, copy=True)
        return network(NnxLayers(layers, train), x), nnx.state(layers, nnx.BatchStat)

    return Model(apply, perturbed(jax.jit(initialise)(x)), x)


class EquinoxLayers(Replay):
    """One sample at a time, channels first."""

    def conv(self, x, channels, size, stride, bias=True, dilation=1, groups=1):
        padding = dilation * (size // 2)
        return self.run(
            eqx.nn.Conv,
            x,
            x.ndim - 1,
            len(x),
            channels,
            size,
            stride,
            padding,
            dilation,
            groups,
            bias,
        )

    def conv_transpose(self, x, channels, size, stride):
        return self.run(eqx.nn.ConvTranspose, x, x.ndim - 1, len(x), channels, size, stride)

    def batch_norm(self, x):
        layer = self.layer(lambda: eqx.nn.BatchNorm(len(x), "batch", mode="batch"))
        if self.state is None:
            return x
        x, self.state = layer(x, self.state, inference=not self.train)
        return x

    def group_norm(self, x, groups):
        return self.layer(lambda: eqx.nn.GroupNorm(groups, len(x)))(x)

    def dense(self, x, features):
        return self.run(eqx.nn.Linear, x, len(x), features)

    def max_pool(self, x):
        return eqx.nn.MaxPool2d(3, 2, 1)(x)

    def avg_pool(self, x):
        return eqx.nn.AvgPool2d(2, 2)(x)

    def spatial_mean(self, x):
        return x.mean((1, 2))

    def concatenate(self, *xs):
        return jnp.concatenate(xs)

    def run(self, kind, x, *args):
        with jax.ensure_compile_time_eval():
            layer = self.layer(lambda: kind(*args, key=jax.random.fold_in(KEY, len(self.layers))))
        return layer(x)


def equinox(name):
    network, shape = NETWORKS[name]
    x = jnp.moveaxis(normal(*shape), -1, 1)
    network(first := EquinoxLayers(), x[0])
    state = eqx.nn.State(first.layers)
    layers = eqx.nn.delete_init_state(first.layers)

    arrays, rest = eqx.partition(layers, eqx.is_array)

    def run(arrays, x, train, state):
        layers = eqx.combine(arrays, rest)

        def one(x):
            make = EquinoxLayers(layers, train, jax.tree.map(lambda leaf: leaf, state))
            return network(make, x), make.state

        return jax.vmap(one, axis_name="batch", out_axes=(0, None))(x)

    state = jax.jit(lambda x: run(arrays, x, True, state)[1])(x)
    return Model(lambda arrays, x, train: run(arrays, x, train, state), perturbed(arrays), x)


def perturbed(weights):
    """Layers start with ones and zeros, which would hide a misplaced scale or bias."""

    def perturb(x):
        is_flat = eqx.is_inexact_array(x) and x.size == max(x.shape)
        return (
            x + 0.2 * abs(normal(*x.shape, seed=int(x.sum())))
            if is_flat and x.min() == x.max()
            else x
        )

    return jax.tree.map(perturb, weights)


LIBRARIES = {"linen": linen, "nnx": nnx, "equinox": equinox}
