"""Checks every op on a GPU, and times jax-bridge beside stock JAX and PyTorch.

    python -m scripts.gpu

It runs from a bare source tree: nothing is built, installed or downloaded.
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bridge"))
# PyTorch shares the card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
