"""How much memory a type takes, and the layouts of memrefs."""

from __future__ import annotations

import math

from mlir import ir

from mublaslt_dialect.errors import CompileError

MAX_BYTES = 1 << 62


def element_type(value: ir.Value) -> ir.Type:
    """The type of a scalar, or of the elements of an array."""
    of_type = value.type
    return of_type.element_type if isinstance(of_type, ir.ShapedType) else of_type


def static_bytes(of_type: ir.ShapedType) -> int:
    """The size of a packed array of static shape."""
    return int(math.prod(of_type.shape)) * element_bytes(of_type.element_type)


def element_bytes(element: ir.Type) -> int:
    """The distance between elements in memory, as LLVM lays them out."""
    if isinstance(element, ir.ComplexType):
        return 2 * element_bytes(element.element_type)
    if isinstance(element, ir.VectorType):
        # Only the last axis is a vector there, which is padded. The others are arrays.
        *rows, length = element.shape or [1]
        row_bytes = 1 << (length * element_bytes(element.element_type) - 1).bit_length()
        return int(math.prod(rows) * row_bytes)
    if isinstance(element, ir.IntegerType | ir.FloatType):
        return 1 << ((int(element.width) + 7) // 8 - 1).bit_length()
    return 8


def strided_type(shaped: ir.Type) -> ir.MemRefType:
    """The memref type with the shape and element of `shaped` that any strides fit."""
    shaped = ir.ShapedType(shaped)
    unknown = ir.ShapedType.get_dynamic_stride_or_offset()
    layout = ir.StridedLayoutAttr.get(unknown, [unknown] * shaped.rank)
    return ir.MemRefType.get(shaped.shape, shaped.element_type, layout)


def packed_type(shaped: ir.Type) -> ir.MemRefType:
    shaped = ir.ShapedType(shaped)
    return ir.MemRefType.get(shaped.shape, shaped.element_type)


def check_memref(of_type: ir.Type, what: str) -> None:
    """Refuses a memref that the runtime's arrays cannot describe."""
    if not isinstance(of_type, ir.MemRefType):
        return
    if of_type.memory_space is not None:
        raise CompileError(f"{what} is {of_type}, but must be in the default memory space")
    try:
        of_type.get_strides_and_offset()
    except RuntimeError:
        raise CompileError(f"{what} is {of_type}, but its layout must be strided") from None
