"""Kernels that plan calls of the compiled pipelines in `kernels/pipelines`."""
