"""Writes kernels for a device, in the C dialect that CUDA and MUSA share."""
