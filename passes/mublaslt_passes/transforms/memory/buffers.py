"""Brings the buffers that a program makes itself into a form that the runtime can serve."""

from __future__ import annotations

import dataclasses

from mlir import ir

from mublaslt_passes.ir.functions import entry_block, program_functions
from mublaslt_passes.ir.traversal import describe_location, run_passes, walk
from mublaslt_passes.ir.type_limits import check_elements
from mublaslt_passes.ir.types import check_memref, static_bytes
from mublaslt_passes.module_pass import ModulePass

_MAKERS = {"memref.alloc", "memref.alloca", "memref.get_global", "memref.memory_space_cast"}
_MOST_STACK_BYTES = 4096
_TRACK_OWNERS = (
    "ownership-based-buffer-deallocation",
    "canonicalize",
    "buffer-deallocation-simplification",
)


@dataclasses.dataclass(frozen=True)
class PrepareBuffers(ModulePass):
    """Refuses buffers that the runtime cannot serve, and bounds the memory of the others.

    A large `memref.alloca`, or one in a loop, leaves the stack. Buffers that a loop hands on are
    freed as it goes.
    """

    name = "mublaslt-prepare-buffers"

    def run(self, module: ir.Operation) -> None:
        check_elements(module)
        for function in program_functions(module):
            _prepare_buffers(function)
        _release_carried_buffers(module)


def _prepare_buffers(function: ir.Operation) -> None:
    for op in walk(function, _MAKERS):
        check_memref(op.result.type, f"{describe_location(op.location)}: {op.name}")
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
    return static_bytes(of_type) <= _MOST_STACK_BYTES


def _release_carried_buffers(module: ir.Operation) -> None:
    """Has upstream track at run time who owns the buffers that loops hand on, or they pile up."""
    tracked = [function for function in program_functions(module) if _carries_buffers(function)]
    for function in tracked:
        run_passes(function, "expand-realloc{emit-deallocs=false}", *_TRACK_OWNERS)
    if tracked:
        run_passes(module, "bufferization-lower-deallocations", "canonicalize", "cse")


def _carries_buffers(function: ir.Operation) -> bool:
    if len(function.regions[0].blocks) > 1 or walk(function, {"memref.dealloc"}):
        return False  # Upstream refuses these; such a program manages its own memory.
    return any(
        any(isinstance(result.type, ir.MemRefType) for result in loop.results)
        and walk(loop, {"memref.alloc", "bufferization.clone"})
        for loop in walk(function, {"scf.for", "scf.while", "affine.for"})
    )
