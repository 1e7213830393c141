"""The whole way from linalg to the LLVM dialect."""

from __future__ import annotations

import dataclasses

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.conversion.linalg_to_mublaslt.convert import ConvertLinalgToMublaslt
from mublaslt_passes.conversion.to_llvm import check_all_converted, hide_all_but
from mublaslt_passes.conversion.to_runtime.program import lower_program
from mublaslt_passes.ir.functions import (
    FROZEN,
    function_type,
    is_public,
    mark_arguments,
    program_functions,
)
from mublaslt_passes.ir.signature import entry_signature
from mublaslt_passes.ir.traversal import run_passes, symbol_name, verify
from mublaslt_passes.ir.type_limits import check_sizes
from mublaslt_passes.kernels import OutlineKernels
from mublaslt_passes.module_pass import option
from mublaslt_passes.report.amendments import Amendment
from mublaslt_passes.report.origins import mark_origins
from mublaslt_passes.report.records import Report
from mublaslt_passes.target import abi
from mublaslt_passes.target.targets import Capabilities
from mublaslt_passes.transforms.emulation import ExpandEmulation
from mublaslt_passes.transforms.guards.shapes import guard_shapes
from mublaslt_passes.transforms.legalize import Legalize
from mublaslt_passes.transforms.memory.bufferize import bufferize
from mublaslt_passes.transforms.memory.global_state import lower_globals
from mublaslt_passes.transforms.rearrangements import expand_rearrangements
from mublaslt_passes.transforms.siblings.batch import BatchSiblings
from mublaslt_passes.transforms.siblings.join import JoinSiblings
from mublaslt_passes.transforms.structured import ExpandStructured


@dataclasses.dataclass(frozen=True)
class Pipeline(ConvertLinalgToMublaslt):
    """Lowers linalg to the LLVM dialect, with calls of the runtime.

    It checks dynamic sizes, converts contractions, fuses the rest into kernels, bufferizes and
    plans memory. Each public function NAME gains `mublaslt_entry_NAME`, for `mublasltrt_invoke`.
    A failed check returns to the caller. It takes the options of the conversion too.
    """

    name = "mublaslt-pipeline"

    entry: str = option("", "The only function to export. By default every public one is.")
    frozen: str = option("", "The arguments whose data never changes: their indices, by commas.")

    def _run_for(self, module: ir.Operation, capabilities: Capabilities) -> Report:
        with module.context, module.location:
            check_sizes(module)
            verify(module, "the source is invalid")
            entries = self._entries(module)
            for function in entries:
                self._freeze(function)
            # Of the source as it stands, which is what callers work them out from.
            signatures = {symbol_name(function): entry_signature(function) for function in entries}
            mark_origins(module)
            run_passes(module, "inline{default-pipeline=}", "symbol-dce")
            lower_globals(module)
            expand_rearrangements(module)
            guard_shapes(module)
            ExpandStructured().run(module)
            report = self._convert(module, capabilities)
            # The windows of a convolution, for one, are larger than any array of the source.
            check_sizes(module)

            outline = OutlineKernels(target=self.target, numerics=self.numerics)
            outline.run(module)
            bufferize(module)
            outline.run(module)
            lower_program(module, signatures, self.target, entries_only=bool(self.entry))

            check_all_converted(module)
            if self.entry:
                hide_all_but(module, {abi.ENTRY_PREFIX + self.entry})
            verify(module, "the lowered module is invalid")
            return report

    def _adapt_calls(self, module: ir.Operation, capabilities: Capabilities) -> list[Amendment]:
        BatchSiblings()._run_for(module, capabilities)
        JoinSiblings()._run_for(module, capabilities)
        emulated = ExpandEmulation()._run_for(module, capabilities)
        legalize = Legalize(numerics=self.numerics, remarks=self.remarks)
        return emulated + legalize._run_for(module, capabilities)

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
