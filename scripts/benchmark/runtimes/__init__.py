"""How each runtime is set up: functions from a `Workload` to a `Step`."""
