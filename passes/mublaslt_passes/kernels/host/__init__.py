"""Writes kernels for the CPU, as MLIR vector code."""
