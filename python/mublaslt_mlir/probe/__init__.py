"""Finds what the device at hand really computes, and keeps that as a profile."""

from mublaslt_mlir.probe.store import device_profile

__all__ = ["device_profile"]
