"""Kernels for NVIDIA GPUs. Each is a JAX function that reads and writes tensors through a `plan`."""
