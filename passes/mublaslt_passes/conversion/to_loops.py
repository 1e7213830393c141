"""What became neither a library call nor a kernel."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.functions import program_functions
from mublaslt_passes.ir.traversal import describe_location, run_passes, walk
from mublaslt_passes.module_pass import LoweringPass

_TO_LOOPS = (
    "convert-bufferization-to-memref",
    "convert-linalg-to-loops",
    "scf-forall-to-for",
    "expand-realloc",
    "lower-affine",
)


class ConvertToLoops(LoweringPass):
    """Makes plain loops of what became neither a library call nor a kernel.

    On a device that is an error, since the CPU cannot loop over a device's memory.
    """

    name = "mublaslt-convert-to-loops"

    def run(self, module: ir.Operation) -> None:
        for function in program_functions(module) if self.is_for_device(module) else ():
            _refuse_work_on_the_cpu(function, self.target_of(module))
        run_passes(module, *_TO_LOOPS)
        builder.drop_needless_asserts(module)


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
