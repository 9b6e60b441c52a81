"""The kernels that specs name, and the runtime that runs them."""
