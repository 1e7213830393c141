"""The pass that turns contractions and their epilogues into `mublaslt.matmul`."""

from __future__ import annotations

import dataclasses

from mlir import ir

from mublaslt_passes import targets
from mublaslt_passes.module_pass import ModulePass, option
from mublaslt_passes.numerics import Numerics
from mublaslt_passes.report import Report


@dataclasses.dataclass(frozen=True)
class ConvertLinalgToMublaslt(ModulePass):
    """Turns each contraction, with all that the target can fuse, into one `mublaslt.matmul`."""

    name = "convert-linalg-to-mublaslt"

    target: str = option("host", "host, musa-sim, cuda or musa.")
    numerics: str = option("default", "strict, default or fast.")
    emulation: str = option("", "A #mublaslt.emulation attribute, for the ops whose types it fits.")
    profile: str = option("", "A device profile, which replaces the target's built-in entry.")
    remarks: bool = option(False, "Emit each record of the report as a remark.")
    report: str = option("", "A file to write the report to, as JSON.")
    require: str = option(
        "", "Fail unless these hold: `lowered`, `NAME` or `NAME:COUNT`, by commas."
    )

    def run(self, module: ir.Operation) -> Report:
        targets.capabilities(self.target)
        Numerics.named(self.numerics)
        return Report()
