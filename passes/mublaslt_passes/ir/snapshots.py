"""A tensor that later writes to its memref do not change."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped


def snapshot(buffer: ir.Value, of_type: ir.Type) -> ir.Value:
    """A tensor of what `buffer` holds now."""
    copy = shaped.buffer_like(buffer)
    builder.do("memref.copy", buffer, copy)
    return builder.build("bufferization.to_tensor", of_type, copy, restrict=True, writable=True)
