"""Scalar expressions and index arithmetic, independent of MLIR and of any target."""
