"""The pass that brings a product and its epilogue into one function."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir.traversal import run_passes
from mublaslt_passes.module_pass import ModulePass


class Inline(ModulePass):
    """Inlines calls, with no other change, and drops the functions that nothing then uses."""

    name = "mublaslt-inline"

    def run(self, module: ir.Operation) -> None:
        run_passes(module, "inline{default-pipeline=}", "symbol-dce")
