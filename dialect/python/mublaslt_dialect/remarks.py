"""MLIR remarks, which the bindings cannot emit."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect import native


def emit_remark(location: ir.Location, text: str) -> None:
    """Sends a remark to the context's diagnostic handlers."""
    message = text.encode(errors="backslashreplace")
    native.library("MublasltPython").mublasltEmitRemark(native.pointer(location), message)
