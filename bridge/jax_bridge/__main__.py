"""`python -m jax_bridge` is the `jax-bridge` command."""

from .cli import run

run()
