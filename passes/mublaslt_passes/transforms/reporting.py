"""The passes between which the report can be amended."""

from __future__ import annotations

import dataclasses

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes import module_pass
from mublaslt_passes.ir.discardable import REPORT
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.report import Report
from mublaslt_passes.report.amendments import forget_records, note_types
from mublaslt_passes.report.draft import load_draft, publish, store_draft
from mublaslt_passes.report.origins import mark_origins
from mublaslt_passes.report.requirements import Requirement


class StartReport(ModulePass):
    """Numbers the source's products, and has the conversion keep its records in the module.

    The passes that change a call then amend its record, and the copies that inlining makes of a
    product share one.
    """

    name = "mublaslt-start-report"

    def run(self, module: ir.Operation) -> None:
        mark_origins(module)
        store_draft(module, {})


@dataclasses.dataclass(frozen=True)
class FinishReport(ModulePass):
    """Takes the records out of the module, and reports on the calls as they finally are."""

    name = "mublaslt-report"

    remarks: bool = module_pass.remarks_option()
    report: str = module_pass.report_option()
    require: str = module_pass.require_option()

    def run(self, module: ir.Operation) -> Report:
        if REPORT not in module.attributes:
            raise CompileError(f"there is no report: run --{StartReport.name} before converting")
        draft = load_draft(module)
        del module.attributes[REPORT]
        note_types(module, draft)
        forget_records(module)
        return publish(draft, self.remarks, self.report, Requirement.parse_all(self.require))
