"""The pass that gives kernels packed memory."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir.functions import program_functions
from mublaslt_passes.ir.launch_operands import pack_operands
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.module_pass import ModulePass


class PackOperands(ModulePass):
    """Copies each operand of a `mublaslt.launch` that may have gaps, unless it takes strides."""

    name = "mublaslt-pack-operands"

    def run(self, module: ir.Operation) -> None:
        for function in program_functions(module):
            for launch in walk(function, {"mublaslt.launch"}):
                pack_operands(launch)
