"""The parts of `mublaslt-plan-memory`."""
