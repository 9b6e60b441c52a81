"""Compares jax-bridge with other CPU runtimes on whole networks: `python -m scripts.benchmark`."""
