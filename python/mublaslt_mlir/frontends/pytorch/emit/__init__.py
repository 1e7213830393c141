"""Writes the `torch` dialect, and has torch-mlir lower it to linalg."""
