"""Writes the exported program that every later version of jax-bridge must still run.

    python -m tests.data.make_stored_program

Run it, on the oldest supported JAX, only to add the program of a new format version.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
from jax_bridge.kernels.runtime.call import VERSION

import jax_bridge
from jax_bridge import ops
from tests.support import normal

FOLDER = Path(__file__).parent
WEIGHTS = {
    "filter": normal(16, 16, 3, 3) / 12,
    "depthwise": normal(16, 1, 3, 3) / 3,
    "enlarge": normal(16, 16, 2, 2) / 4,
    "scale": normal(16),
    "bias": normal(16, seed=1),
    "dense": normal(16, 8) / 4,
}
IMAGES = normal(2, 16, 12, 12)


def model(weights, x, implementation="auto"):
    """Every family of kernels, each kind of record, and a view of a tensor."""

    def op(name, *tensors, **options):
        return getattr(ops, name)(*tensors, **options, implementation=implementation)

    scale, bias = weights["scale"], weights["bias"]
    y = op("conv2d", x, weights["filter"], bias, x, paddings=1, fuse_activation="relu")
    y = op("batch_norm", y, None, None, scale, bias, x, fuse_with_relu=True).out
    y = op("depthwise_conv2d", y, weights["depthwise"], paddings=1)
    y = op("group_norm", y, scale, bias, groups=4, fuse_activation="swish").out
    y = op("pool2d", y, kernel_size=2)
    y = op("conv2d_transpose", y, weights["enlarge"], bias, strides=2)
    y = op("matmul", jnp.moveaxis(y, 1, -1), weights["dense"])
    return op("softmax", y)


def step(weights, x, implementation="auto"):
    return jax.value_and_grad(lambda *xs: jnp.sum(model(*xs, implementation) ** 2), (0, 1))(
        weights, x
    )


if __name__ == "__main__":
    # Locations would store the paths of this checkout.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    exported = jax_bridge.export(step, WEIGHTS, IMAGES)
    (FOLDER / f"program_v{VERSION}.bin").write_bytes(exported.serialize())
