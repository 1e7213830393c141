"""Fuses everything between the matmuls into kernels for the host or a device."""

from mublaslt_passes.kernels.outline import OutlineKernels

__all__ = ["OutlineKernels"]
