"""Gives kernels the packed memory that they need."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.interfaces import Effect, declared_effects
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder.shaped import buffer_like
from mublaslt_passes.ir.types import packed_type


def pack_operands(launch: ir.Operation) -> None:
    """Gives the kernel a packed copy of each memref that may not be packed."""
    if "strided" in launch.attributes:
        return
    for position, operand in enumerate(list(launch.operands)):
        if not isinstance(operand.type, ir.MemRefType) or _is_contiguous(operand.type):
            continue
        effects = declared_effects(launch, position)
        with ir.InsertionPoint(launch), launch.location:
            packed = buffer_like(operand)
            if Effect.READ in effects:
                builder.do("memref.copy", operand, packed)
        if Effect.WRITE in effects:
            with ir.InsertionPoint.after(launch), launch.location:
                builder.do("memref.copy", packed, operand)
        launch.operands[position] = packed


def _is_contiguous(of_type: ir.MemRefType) -> bool:
    if of_type == packed_type(of_type):
        return True
    expected: int | None = 1
    for axis, stride in reversed(list(enumerate(of_type.get_strides_and_offset()[0]))):
        if of_type.shape[axis] != 1 and stride != expected:
            return False
        known = expected is not None and not of_type.is_dynamic_dim(axis)
        expected = expected * of_type.shape[axis] if expected is not None and known else None
    return True
