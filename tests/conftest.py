import os

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tests run side by side

import pytest
from jax_bridge.kernels.runtime import native


@pytest.fixture(autouse=True, scope="session")
def poisoned_memory():
    """Results and scratch start as NaN, so an element that a kernel misses shows."""
    native.load().lib.jb_set_poison(True)
