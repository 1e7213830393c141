"""The report while passes can still amend it, which is kept in an attribute of the module."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.remarks import emit_remark
from mublaslt_passes.ir.discardable import REPORT
from mublaslt_passes.report.origins import merge
from mublaslt_passes.report.records import Record, Report, record_from_fields
from mublaslt_passes.report.requirements import Requirement


@dataclasses.dataclass
class DraftRecord:
    record: Record
    location: ir.Location
    origin: int
    """Copies of one op of the source have the same."""
    is_convolution: bool


Draft = dict[int, DraftRecord]


def load_draft(module: ir.Operation) -> Draft:
    rows = module.attributes[REPORT] if REPORT in module.attributes else ()  # noqa: SIM401
    return {
        row["number"].value: DraftRecord(
            record_from_fields({field.name: _value(field.attr) for field in row["record"]}),
            ir.Location.from_attr(row["location"], module.context),
            row["origin"].value,
            row["is_convolution"].value,
        )
        for row in rows
    }


def store_draft(module: ir.Operation, draft: Draft) -> None:
    rows = [
        vars(row) | {"number": number, "record": vars(row.record)} for number, row in draft.items()
    ]
    with module.context, module.location:
        module.attributes[REPORT] = _attribute(rows)


def _attribute(value: Any) -> ir.Attribute:
    match value:
        case None:
            return ir.UnitAttr.get()
        case bool():
            return ir.BoolAttr.get(value)
        case int():
            return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)
        case str():
            return ir.StringAttr.get(value)
        case ir.Location():
            return value.attr
        case dict():
            return ir.DictAttr.get({name: _attribute(each) for name, each in value.items()})
    items = sorted(value) if isinstance(value, frozenset) else value
    return ir.ArrayAttr.get([_attribute(each) for each in items])


def _value(attribute: ir.Attribute) -> Any:
    if isinstance(attribute, ir.ArrayAttr):
        return [_value(each) for each in attribute]
    return None if isinstance(attribute, ir.UnitAttr) else attribute.value


def publish(draft: Draft, remarks: bool, path: str, requirements: Sequence[Requirement]) -> Report:
    """The report, with one record for each op of the source, in its order."""
    copies = defaultdict(list)
    for _, row in sorted(draft.items()):
        copies[row.origin].append(row)
    rows = [(merge([x.record for x in each]), each[0]) for _, each in sorted(copies.items())]
    report = Report(
        (record for record, first in rows if not first.is_convolution),
        (record for record, first in rows if first.is_convolution),
    )
    for record, first in rows if remarks else ():
        emit_remark(first.location, record.summary())
    if path:
        try:
            Path(path).write_text(report.to_json() + "\n", encoding="utf-8")
        except OSError as error:
            raise CompileError(f"cannot write the report to {path}: {error.strerror}") from None
    for requirement in requirements:
        requirement.check(report)
    return report
