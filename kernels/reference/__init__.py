"""Plain JAX definitions of ops, on channels-first tensors. Specs reach them as `reference`."""
