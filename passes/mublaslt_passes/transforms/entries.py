"""The pass that says which functions can be called from outside."""

from __future__ import annotations

import dataclasses

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes import module_pass
from mublaslt_passes.ir.discardable import FROZEN
from mublaslt_passes.ir.functions import (
    Entry,
    function_type,
    is_public,
    mark_arguments,
    program_functions,
)
from mublaslt_passes.ir.traversal import symbol_name, verify
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.target.signature import entry_signature


@dataclasses.dataclass(frozen=True)
class DeclareEntries(ModulePass):
    """Verifies the source, and marks each function that will get an entry point.

    What a function writes is worked out here, from the source as its callers know it.
    """

    name = "mublaslt-declare-entries"

    entry: str = module_pass.entry_option()
    frozen: str = module_pass.frozen_option()

    def run(self, module: ir.Operation) -> None:
        verify(module, "the source is invalid")
        for function in self._entries(module):
            self._freeze(function)
            Entry(entry_signature(function).written, sole=bool(self.entry)).store(function)

    def _entries(self, module: ir.Operation) -> list[ir.Operation]:
        functions = {symbol_name(function): function for function in program_functions(module)}
        if not self.entry:
            return [function for function in functions.values() if is_public(function)]
        if self.entry not in functions:
            known = ", ".join(f"@{name}" for name in functions) or "none"
            raise CompileError(f"there is no function @{self.entry}; the module has: {known}")
        for name, function in functions.items():
            visibility = "public" if name == self.entry else "private"
            function.attributes["sym_visibility"] = ir.StringAttr.get(visibility)
        return [functions[self.entry]]

    def _freeze(self, function: ir.Operation) -> None:
        words = [word.strip() for word in self.frozen.split(",") if word.strip()]
        count = len(function_type(function).inputs)
        for word in words:
            if not word.isdecimal() or int(word) >= count:
                raise CompileError(
                    f"frozen names argument {word}, but @{symbol_name(function)} has {count}, "
                    "numbered from 0"
                )
        if words:
            mark_arguments(function, [int(word) for word in words], FROZEN, ir.UnitAttr.get())
