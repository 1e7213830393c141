"""The pass that turns contractions and their epilogues into `mublaslt.matmul`."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from mlir import ir

import mublaslt_dialect
from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.remarks import emit_remark
from mublaslt_passes.conversion.linalg_to_mublaslt.converter import Converter
from mublaslt_passes.conversion.linalg_to_mublaslt.decide.plan import Policy
from mublaslt_passes.ir.type_limits import check_sizes
from mublaslt_passes.module_pass import ModulePass, TargetPass, option
from mublaslt_passes.report.amendments import Amendment
from mublaslt_passes.report.records import Report
from mublaslt_passes.report.requirements import Requirement
from mublaslt_passes.target.numerics import Numerics
from mublaslt_passes.target.targets import Capabilities

# What a rewrite can introduce, whether or not the source has it.
_DIALECTS = ("arith", "complex", "linalg", "memref", "tensor")


@dataclasses.dataclass(frozen=True)
class _LeadingOptions(ModulePass):
    """These come before `profile` among the constructor's positional arguments."""

    target: str = "host"
    numerics: str = option("default", "strict, default or fast.")
    emulation: str = option("", "A #mublaslt.emulation attribute, for the ops whose types it fits.")


@dataclasses.dataclass(frozen=True)
class ConvertLinalgToMublaslt(TargetPass[Report], _LeadingOptions):
    """Turns each contraction, with all that the target can fuse, into one `mublaslt.matmul`."""

    name = "convert-linalg-to-mublaslt"

    remarks: bool = option(False, "Emit each record of the report as a remark.")
    report: str = option("", "A file to write the report to, as JSON.")
    require: str = option(
        "", "Fail unless each holds: `lowered`, `NAME` or `NAME:COUNT`, by commas."
    )

    def _run_for(self, module: ir.Operation, capabilities: Capabilities) -> Report:
        check_sizes(module)
        return self._convert(module, capabilities)

    def _convert(self, module: ir.Operation, capabilities: Capabilities) -> Report:
        policy = Policy(capabilities, Numerics.named(self.numerics), self._emulation())
        requirements = Requirement.parse_all(self.require)
        mublaslt_dialect.register(module.context)
        with module.context, module.location:
            for name in _DIALECTS:
                module.context.get_dialect_descriptor(name)
            module.attributes["mublaslt.target"] = ir.StringAttr.get(self.target)
            converter = Converter(module, policy)
            converter.run()
            report = converter.finish(self._adapt_calls(module, capabilities))
        for record, location in converter.records.values() if self.remarks else ():
            emit_remark(location, record.summary())
        if self.report:
            self._write(report)
        for requirement in requirements:
            requirement.check(report)
        return report

    def _adapt_calls(self, module: ir.Operation, capabilities: Capabilities) -> list[Amendment]:
        """What a subclass does to the calls before they are reported."""
        return []

    def _emulation(self) -> Emulation | None:
        """Takes the whole attribute, or what is between its angle brackets."""
        text = self.emulation.strip()
        if text.startswith("#mublaslt.emulation<") and text.endswith(">"):
            text = text[text.index("<") + 1 : -1]
        return Emulation.parse(text) if text else None

    def _write(self, report: Report) -> None:
        try:
            Path(self.report).write_text(report.to_json() + "\n", encoding="utf-8")
        except OSError as error:
            raise CompileError(
                f"cannot write the report to {self.report}: {error.strerror}"
            ) from None
