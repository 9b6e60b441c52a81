"""Trains a small CNN with its batch divided among devices, in one process or several.

    python examples/data_parallel.py
    python examples/data_parallel.py --coordinator=127.0.0.1:9876 --processes=2 --process_id=0 &
    python examples/data_parallel.py --coordinator=127.0.0.1:9876 --processes=2 --process_id=1

Both print the same losses. The model holds no collective: batch norm's statistics and the weights'
gradients are summed across devices because the batch is sharded.
"""

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags
from jax.sharding import AxisType, NamedSharding

from jax_bridge import ops

_COORDINATOR = flags.DEFINE_string("coordinator", None, "The address of process 0, as HOST:PORT.")
_PROCESSES = flags.DEFINE_integer("processes", 1, "How many processes take part.")
_PROCESS_ID = flags.DEFINE_integer("process_id", 0, "This process's number, from 0.")
_STEPS = flags.DEFINE_integer("steps", 20, "How many steps to train for.")

BATCH, SIZE, CHANNELS, CLASSES = 32, 16, 16, 4
LEARNING_RATE = 1.0

Weights = dict[str, jax.Array]


def initial_weights() -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    return {
        "filter": random.standard_normal((CHANNELS, 1, 3, 3), np.float32) / 3,
        "scale": np.ones(CHANNELS, np.float32),
        "bias": np.zeros(CHANNELS, np.float32),
        "dense": random.standard_normal((CHANNELS, CLASSES), np.float32) / 10,
    }


def stripes(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy stripes, labelled with their direction."""
    random = np.random.default_rng(seed)
    labels = random.integers(CLASSES, size=BATCH, dtype=np.int32)
    angles = (np.pi * labels / CLASSES).reshape(-1, 1, 1, 1)
    rows, columns = np.indices((SIZE, SIZE))
    waves = np.sin(1.5 * (rows * np.cos(angles) + columns * np.sin(angles)))
    return (waves + random.normal(0, 0.5, waves.shape)).astype(np.float32), labels


def loss(weights: Weights, images: jax.Array, labels: jax.Array) -> jax.Array:
    x = ops.conv2d(images, weights["filter"], paddings=1)
    x = ops.batch_norm(x, scale=weights["scale"], bias=weights["bias"], fuse_with_relu=True).out
    x = ops.pool2d(x, global_pooling=True, pooling_type="avg")
    logits = ops.matmul(x[:, :, 0, 0], weights["dense"])
    return -jnp.mean(jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, CLASSES), -1))


@jax.jit
def step(weights: Weights, images: jax.Array, labels: jax.Array) -> tuple[Weights, jax.Array]:
    value, gradients = jax.value_and_grad(loss)(weights, images, labels)
    return jax.tree.map(lambda w, g: w - LEARNING_RATE * g, weights, gradients), value


def main(_: list[str]) -> None:
    if _COORDINATOR.value:
        jax.distributed.initialize(
            _COORDINATOR.value,
            _PROCESSES.value,
            _PROCESS_ID.value,
            cluster_detection_method="deactivate",
            coordinator_bind_address=_COORDINATOR.value,
        )
    mesh = jax.make_mesh((jax.device_count(),), ("data",), (AxisType.Auto,))

    def place(array: np.ndarray, *spec: str) -> jax.Array:
        """Each process puts on its own devices just their part of the array."""
        sharding = NamedSharding(mesh, jax.P(*spec))
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    print(f"processes {jax.process_count()}, devices {jax.device_count()}")
    weights = jax.tree.map(place, initial_weights())
    for number in range(_STEPS.value):
        weights, value = step(weights, *(place(each, "data") for each in stripes(number)))
        print(f"step {number:3}  loss {float(value):.6f}")


if __name__ == "__main__":
    app.run(main)
