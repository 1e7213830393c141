"""What became neither a library call nor a kernel."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.functions import program_functions
from mublaslt_passes.ir.traversal import describe_location, run_passes, walk

_TO_LOOPS = (
    "convert-bufferization-to-memref",
    "convert-linalg-to-loops",
    "scf-forall-to-for",
    "expand-realloc",
    "lower-affine",
)


def lower_leftovers(module: ir.Operation, target: str, on_device: bool) -> None:
    """Makes plain loops of it on the host. The CPU cannot loop over a device's memory."""
    if on_device:
        for function in program_functions(module):
            _refuse_work_on_the_cpu(function, target)
    run_passes(module, *_TO_LOOPS)


def _refuse_work_on_the_cpu(function: ir.Operation, target: str) -> None:
    for op in walk(function):
        dialect = op.name.partition(".")[0]
        takes_memory = any(isinstance(value.type, ir.MemRefType) for value in op.operands)
        reads_memory = "atomic" in op.name or op.name == "memref.reshape"
        if takes_memory and (dialect in ("linalg", "vector", "llvm") or reads_memory):
            raise CompileError(
                f"{describe_location(op.location)}: there is no kernel for this {op.name}, "
                f"so it cannot run on {target}; it can on host"
            )
