"""The parts of `convert-mublaslt-to-runtime`."""
