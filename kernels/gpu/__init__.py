"""Kernels for NVIDIA GPUs. Each is a JAX function that reads and writes through a `plan`."""
