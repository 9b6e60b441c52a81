"""Builds the native half of jax-bridge into `kernels/lib`."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = ROOT / "kernels" / "lib"
WORK = ROOT / "build" / "native"
