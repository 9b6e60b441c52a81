"""The fused norms and whole networks, timed in stock JAX, jax-bridge and PyTorch."""

import functools
import importlib.util
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_bridge
from jax_bridge.demo import seeded
from jax_bridge.demo.layers import Network, trainable
from jax_bridge.demo.plain import PlainLayers
from scripts.benchmark.backends import channels_first
from scripts.benchmark.networks import NETWORKS
from scripts.gpu.checks import TOLERANCES, Row, error
from scripts.gpu.networks import FUSED_NORMS, FusedNorm, KernelLayers

#: Queues the work and returns its results; and waits for results.
Runner = tuple[Callable[[], Any], Callable[[Any], object]]

_BATCH = 64
_ROUNDS, _CALLS = 7, 20


@dataclass(frozen=True)
class Race:
    """`forward(layers, *inputs)`, or when training, the gradients of its mean square."""

    forward: Callable[..., Any]
    weights: Mapping[str, Any]
    inputs: Sequence[np.ndarray]
    dtype: str
    training: bool
    #: None for a lone norm, which always takes statistics and has gradients to its inputs too.
    network: Network | None = None

    @property
    def takes_statistics(self) -> bool:
        return self.training or self.network is None


def rows(dry_run: bool) -> Iterator[Row]:
    modes = {"forward": False, "training": True}
    for norm, dtype, mode in itertools.product(FUSED_NORMS, TOLERANCES, modes):
        setup = functools.partial(_of_norm, norm, dtype, modes[mode], dry_run)
        yield f"{norm.name} {dtype} {mode}", functools.partial(_run, setup, dry_run)
    for name, mode in itertools.product(("resnet50", "unet"), modes):
        setup = functools.partial(_of_network, NETWORKS[name], modes[mode], dry_run)
        yield f"{name} bfloat16 {mode}", functools.partial(_run, setup, dry_run)


def _of_norm(norm: FusedNorm, dtype: str, training: bool, dry_run: bool) -> Race:
    random = np.random.default_rng(0)
    shape = (2, 4, 4, norm.shape[-1]) if dry_run else norm.shape
    weights = {
        f"{norm.norm.name}.{each}": random.standard_normal(shape[-1:], np.float32)
        for each in ("weight", "bias")
    }
    inputs = [random.standard_normal(shape, np.float32) for _ in range(1 + norm.has_residual)]
    return Race(norm.forward, weights, inputs, dtype, training)


def _of_network(network: Network, training: bool, dry_run: bool) -> Race:
    weights = jax.device_get(seeded.weights(network))
    images = seeded.images(*(replace(network, image_size=32), 8) if dry_run else (network, _BATCH))
    weights = trainable(weights) if training else weights
    return Race(network.forward, weights, [images], "bfloat16", training, network)


def _run(setup: Callable[[], Race], dry_run: bool) -> tuple[bool, str]:
    """A result is right if it is about as near to stock JAX in float32 as stock JAX's own is."""
    race = setup()
    runners = {"stock JAX": _jax(race, PlainLayers)}
    runners["jax-bridge"] = _jax(race, PlainLayers, bridged=True)
    if race.takes_statistics or race.network is NETWORKS["unet"]:
        runners['with "gpu"'] = _jax(race, KernelLayers, bridged=race.network is not None)
    with jax.default_matmul_precision("highest"):
        want = _jax(replace(race, dtype="float32"), PlainLayers)[0]()
    # A lone norm's gradients differ too much in size to be judged as one vector.
    parts = (lambda tree: [tree]) if race.network else jax.tree.leaves
    errors = {
        name: float(np.max(list(map(error, parts(run()), parts(want)))))
        for name, (run, _) in runners.items()
    }
    limit = 2 * errors["stock JAX"] + TOLERANCES[race.dtype][0]
    if importlib.util.find_spec("torch") and (peer := _torch(race, dry_run)):
        runners["PyTorch"] = peer
    seconds = _time(runners, *((1, 1) if dry_run else (_ROUNDS, _CALLS)))
    details = (
        f"{name} {1e3 * each:.3f} ms ({seconds['stock JAX'] / each:.2f}x"
        + (f", error {errors[name]:.0e})" if name in errors else ")")
        for name, each in seconds.items()
    )
    return all(each <= limit for each in errors.values()), "; ".join(details)


def _jax(race: Race, layers: type[PlainLayers], bridged: bool = False) -> Runner:
    weights, inputs = jax.tree.map(
        lambda x: jnp.asarray(x, race.dtype), (dict(race.weights), list(race.inputs))
    )

    def model(weights: Any, inputs: Any) -> Any:
        return race.forward(layers(weights, race.takes_statistics), *inputs)

    if bridged and not race.takes_statistics:
        return functools.partial(jax_bridge.freeze(model, weights), inputs), jax.block_until_ready
    forward = jax_bridge.accelerate(model) if bridged else model
    gradients = jax.grad(
        lambda *xs: jnp.mean(forward(*xs).astype(jnp.float32) ** 2), 0 if race.network else (0, 1)
    )
    step = jax.jit(gradients if race.training else forward)
    return functools.partial(step, weights, inputs), jax.block_until_ready


def _torch(race: Race, dry_run: bool) -> Runner | None:
    """PyTorch with channels last, cuDNN's autotuning and `torch.compile`, if it has a card."""
    import torch

    from scripts.benchmark.backends.torch_layers import TorchLayers

    if not dry_run and not torch.cuda.is_available():
        return None
    torch.backends.cudnn.benchmark = True

    def tensor(array: np.ndarray, learns: bool) -> Any:
        layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
        device, dtype = "cpu" if dry_run else "cuda", getattr(torch, race.dtype)
        return torch.tensor(array).to(device, dtype, memory_format=layout).requires_grad_(learns)

    arrays = race.weights
    if race.network:
        arrays = channels_first.weights_from_jax(race.network, arrays)
    weights = {name: tensor(each, race.training) for name, each in arrays.items()}
    learns = race.training and not race.network
    inputs = [tensor(channels_first.images_from_jax(each), learns) for each in race.inputs]
    wanted = [each for each in (*weights.values(), *inputs) if each.requires_grad]

    def forward(*inputs: Any) -> Any:
        out = race.forward(TorchLayers(weights, race.takes_statistics), *inputs)
        return out.float().square().mean() if race.training else out

    if not dry_run:
        torch.compiler.reset()
    compiled = forward if dry_run else torch.compile(forward, dynamic=False)

    def run() -> Any:
        return torch.autograd.grad(compiled(*inputs), wanted) if wanted else compiled(*inputs)

    return run, lambda _: None if dry_run else torch.cuda.synchronize()


def _time(runners: Mapping[str, Runner], rounds: int, calls: int) -> dict[str, float]:
    """Median seconds for a call. The runners take turns, after a round that warms them up."""
    samples: dict[str, list[float]] = {name: [] for name in runners}
    for _, (name, (run, wait)) in itertools.product(range(rounds + 1), runners.items()):
        start = time.perf_counter()
        for _ in range(calls - 1):
            run()
        wait(run())
        samples[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(each[1:]) for name, each in samples.items()}
