"""Times the whole catalogue, and models that nothing was tuned to, against the peers."""
