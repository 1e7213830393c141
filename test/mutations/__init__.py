"""Damaged copies of our own MLIR files, which must each get a result or a clear error."""
