import gc
import os

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tests run side by side

import pytest
from jax_bridge.kernels.runtime import native


def pytest_collection_finish():
    """By default, a tenth of the tests' time goes to scanning the objects in JAX's caches."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


@pytest.fixture(autouse=True, scope="session")
def poisoned_memory():
    """Results and scratch start as NaN, so an element that a kernel misses shows."""
    native.load().lib.jb_set_poison(True)
