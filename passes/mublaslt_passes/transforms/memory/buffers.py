"""Brings the buffers that a program makes itself into a form that the runtime can serve."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir.functions import entry_block
from mublaslt_passes.ir.traversal import describe_location, walk
from mublaslt_passes.target import abi
from mublaslt_passes.target.runtime_calls import arrays

_MAKERS = {"memref.alloc", "memref.alloca", "memref.get_global", "memref.memory_space_cast"}
_MOST_STACK_BYTES = 4096


def prepare_buffers(function: ir.Operation) -> None:
    for op in walk(function, _MAKERS):
        arrays.check_memref(op.result.type, f"{describe_location(op.location)}: {op.name}")
        if op.name == "memref.alloca" and not _fits_the_stack(op, function):
            attributes = {name: op.attributes[name] for name in op.attributes}
            with ir.InsertionPoint(op), op.location:
                heap = ir.Operation.create(
                    "memref.alloc", [op.result.type], list(op.operands), attributes
                )
            op.result.replace_all_uses_with(heap.result)
            op.erase()


def _fits_the_stack(alloca: ir.Operation, function: ir.Operation) -> bool:
    """One in a loop would take more of the stack at every step."""
    of_type = alloca.result.type
    if alloca.block != entry_block(function) or not of_type.has_static_shape:
        return False
    return abi.static_bytes(of_type) <= _MOST_STACK_BYTES
