"""The pass that says which functions can be called from outside."""

from __future__ import annotations

import dataclasses

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.remarks import emit_remark
from mublaslt_passes import module_pass
from mublaslt_passes.ir.discardable import FROZEN
from mublaslt_passes.ir.functions import (
    Entry,
    argument_attributes,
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

    What a function writes is worked out here, from the source as its callers know it. So is
    the result that is the new value of each tensor in `in-place`.
    """

    name = "mublaslt-declare-entries"

    entry: str = module_pass.entry_option()
    frozen: str = module_pass.frozen_option()
    in_place: str = module_pass.in_place_option()

    def run(self, module: ir.Operation) -> None:
        verify(module, "the source is invalid")
        for function in self._entries(module):
            self._declare(function)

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

    def _declare(self, function: ir.Operation) -> None:
        if frozen := _indices("frozen", self.frozen, function):
            mark_arguments(function, frozen, FROZEN, ir.UnitAttr.get())
        signature = entry_signature(function, _indices("in_place", self.in_place, function))
        attributes = argument_attributes(function)
        for index in (i for i in signature.in_place if FROZEN in attributes[i]):
            raise CompileError(
                f"argument {index} of @{symbol_name(function)} is both frozen and in_place, "
                "but a frozen argument never changes"
            )
        for warning in signature.warnings:
            emit_remark(function.location, warning)
        Entry(
            signature.written,
            in_place=tuple(signature.in_place),
            tied=tuple(-1 if result is None else result for result in signature.in_place.values()),
            sole=bool(self.entry),
        ).store(function)


def _indices(option: str, text: str, function: ir.Operation) -> list[int]:
    words = [word.strip() for word in text.split(",") if word.strip()]
    count = len(function_type(function).inputs)
    for word in words:
        if not word.isdecimal() or int(word) >= count:
            raise CompileError(
                f"{option} names argument {word}, but @{symbol_name(function)} has {count}, "
                "numbered from 0"
            )
    return [int(word) for word in words]
