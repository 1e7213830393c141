"""The pass that turns contractions and their epilogues into `mublaslt.matmul`."""

from __future__ import annotations

import dataclasses

from mlir import ir

import mublaslt_dialect
from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.discardable import ORIGIN, REPORT, TARGET
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.ir.type_limits import check_linalg_results, check_sizes
from mublaslt_passes.module_pass import ConvertingPass, option
from mublaslt_passes.report.amendments import forget_records, note_types
from mublaslt_passes.report.draft import load_draft, publish, store_draft
from mublaslt_passes.report.records import Report
from mublaslt_passes.report.requirements import Requirement
from mublaslt_passes.target import profiles
from mublaslt_passes.target.numerics import Numerics

from .converter import Converter
from .decide.plan import Policy


@dataclasses.dataclass(frozen=True)
class ConvertLinalgToMublaslt(ConvertingPass):
    """Turns each contraction, with all that the target can fuse, into one `mublaslt.matmul`.

    After `--mublaslt-start-report` it also leaves its records in the module, for later passes.
    It can also be nested under `func.func`. `require` then applies to each function.
    """

    name = "convert-linalg-to-mublaslt"
    nests = True

    split_int8: bool = option(
        False, "Convert long int8 products that the target lacks, for the legalizer to split."
    )

    def run(self, module: ir.Operation) -> Report:
        capabilities = profiles.resolve(self.target, self.profile)
        if module.name != "builtin.module":
            self._check_nesting(module)
        check_sizes(module)
        check_linalg_results(module)
        numerics = Numerics.named(self.numerics)
        policy = Policy(capabilities, numerics, self._emulation(), self.split_int8)
        requirements = Requirement.parse_all(self.require)
        if load_draft(module):
            raise CompileError("the module is already converted; run --mublaslt-report first")
        mublaslt_dialect.register(module.context)
        with module.context, module.location:
            module.attributes[TARGET] = ir.StringAttr.get(self.target)
            converter = Converter(module, policy)
            converter.run()
        note_types(module, converter.draft)
        if REPORT in module.attributes:
            store_draft(module, converter.draft)
        else:
            forget_records(module)
        return publish(converter.draft, self.remarks, self.report, requirements)

    def _check_nesting(self, function: ir.Operation) -> None:
        if self.report or any(ORIGIN in op.attributes for op in walk(function)):
            raise CompileError(
                f"a report covers a whole module, so it needs {self.name} on the module and not "
                f"under {function.name}; remarks and require work there too"
            )

    def _emulation(self) -> Emulation | None:
        """Takes the whole attribute, or what is between its angle brackets."""
        text = self.emulation.strip()
        if text.startswith("#mublaslt.emulation<") and text.endswith(">"):
            text = text[text.index("<") + 1 : -1]
        return Emulation.parse(text) if text else None
