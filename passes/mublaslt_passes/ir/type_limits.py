"""Refuses the types that memory cannot hold."""

from __future__ import annotations

import math

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.traversal import describe_location, walk
from mublaslt_passes.ir.types import MAX_BYTES, element_bytes


def check_sizes(module: ir.Operation) -> None:
    """MLIR multiplies static sizes in 64 bits, and asserts if that overflows."""
    for of_type, op in _types_in(module).items():
        if _span(of_type) > MAX_BYTES:
            raise CompileError(
                f"{describe_location(op.location)}: {of_type} is too large to address"
            )


def check_linalg_results(module: ir.Operation) -> None:
    """MLIR's verifier lets a `linalg.contract` return the memref that it writes to."""
    for op in walk(module, {"linalg.contract"}):
        if any(isinstance(each, ir.MemRefType) for each in op.results.types):
            raise CompileError(
                f"{describe_location(op.location)}: {op.name} on memrefs must have no result"
            )


def check_elements(module: ir.Operation) -> None:
    """Refuses a buffer whose elements MLIR, LLVM and the runtime would not space alike."""
    for of_type, op in _types_in(module).items():
        if isinstance(of_type, ir.MemRefType) and not _can_be_stored(of_type.element_type):
            raise CompileError(
                f"{describe_location(op.location)}: cannot keep an array of {of_type.element_type} "
                "in memory; use floats of 8, 16, 32 or 64 bits, or integers of 1 or 8 to 128 bits"
            )


def _types_in(module: ir.Operation) -> dict[ir.Type, ir.Operation]:
    """Each type, with the first op that has it."""
    found: dict[ir.Type, ir.Operation] = {}
    for op in walk(module):
        types = list(op.results.types)
        for region in op.regions:
            types += [each for block in region.blocks for each in block.arguments.types]
        if op.name == "func.func":
            signature = op.attributes["function_type"].value
            types += [*signature.inputs, *signature.results]
        elif op.name in ("memref.global", "ml_program.global"):
            types.append(op.attributes["type"].value)
        for each in types:
            found.setdefault(each, op)
    return found


def _span(of_type: ir.Type) -> int:
    """The bytes that the static sizes and strides reach. An empty axis shortens no stride."""
    if not isinstance(of_type, ir.ShapedType) or not of_type.has_rank:
        return 0
    sizes = [max(size, 1) for size in of_type.shape]
    elements = math.prod(sizes)
    if isinstance(of_type, ir.MemRefType) and isinstance(of_type.layout, ir.StridedLayoutAttr):
        unknown, layout = ir.ShapedType.get_dynamic_stride_or_offset(), of_type.layout
        steps = zip([layout.offset, *layout.strides], [2, *sizes], strict=True)
        reach = sum(abs(stride) * (size - 1) for stride, size in steps if stride != unknown)
        elements = max(elements, reach)
    return int(elements * element_bytes(of_type.element_type))


def _can_be_stored(element: ir.Type) -> bool:
    if isinstance(element, ir.VectorType):
        part = element.element_type
        is_packed = getattr(part, "width", 64) == 8 * element_bytes(part)
        return is_packed and not element.scalable and _can_be_stored(part)
    if isinstance(element, ir.ComplexType):
        return _can_be_stored(element.element_type)
    if isinstance(element, ir.FloatType):
        return element.width in (8, 16, 32, 64)
    if isinstance(element, ir.IntegerType):
        return bool(element.width == 1 or 8 <= element.width <= 128)
    return isinstance(element, ir.IndexType) or str(element) == "!llvm.ptr"
