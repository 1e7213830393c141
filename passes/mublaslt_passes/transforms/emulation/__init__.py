"""Emulates wide products with narrow ones, where the library cannot or gains nothing by it."""

from mublaslt_passes.transforms.emulation.expand import ExpandEmulation

__all__ = ["ExpandEmulation"]
