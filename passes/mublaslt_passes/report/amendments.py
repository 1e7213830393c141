"""How the passes after the conversion tell the report what they changed in a call."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from mlir import ir

from mublaslt_passes.ir.discardable import RECORDS
from mublaslt_passes.ir.traversal import matmuls_in
from mublaslt_passes.report.draft import Draft, load_draft, store_draft
from mublaslt_passes.report.records import ABSORBABLE, Record
from mublaslt_passes.target.needs import multiplied_types


def records_of(op: ir.Operation | ir.OpView) -> tuple[int, ...]:
    return tuple(op.attributes[RECORDS]) if RECORDS in op.attributes else ()


def answer_for(call: ir.Operation | ir.OpView, records: Sequence[int]) -> None:
    """A pass that replaces calls with another hands their records to it."""
    if records:
        call.attributes[RECORDS] = ir.DenseI64ArrayAttr.get(list(records))


def note_types(module: ir.Operation, draft: Draft) -> None:
    """Gives each record the types of the call that answers for it."""
    for op in matmuls_in(module):
        for row in (draft[number] for number in records_of(op) if number in draft):
            row.record = dataclasses.replace(row.record, types=multiplied_types(op))


def forget_records(module: ir.Operation) -> None:
    for op in matmuls_in(module):
        if RECORDS in op.attributes:
            del op.attributes[RECORDS]


@dataclasses.dataclass(frozen=True)
class Amendment:
    """One change to a call."""

    records: tuple[int, ...]
    note: str
    """What was done, for `Record.workarounds`."""
    reason: str = "target_lacks"
    """Why, should the record lose anything by it."""
    kept: frozenset[str] | None = frozenset(ABSORBABLE)
    """What the call can still be said to absorb. None if no call is left."""
    types: tuple[str, ...] | None = None
    """The new `Record.types`, if no call will answer for the records."""

    def apply(self, record: Record) -> Record:
        notes = (*record.workarounds, self.note)
        types = record.types if self.types is None else self.types
        record = dataclasses.replace(record, workarounds=notes, types=types)
        lost = [name for name in ABSORBABLE if name in record.absorbed - (self.kept or set())]
        # What attention absorbed is in the op that it became, and not in either call.
        if self.kept is not None and (not lost or "attention" in record.absorbed):
            return record
        return dataclasses.replace(
            record,
            lowered=self.kept is not None,
            absorbed=record.absorbed - set(lost),
            stopped_at=None,
            reason=self.reason,
            detail=self.note if self.kept is None else f"moved out of the call: {', '.join(lost)}",
        )


def amend(module: ir.Operation, amendments: Sequence[Amendment]) -> None:
    """Applies them to the module's draft of the report, if it has one."""
    if amendments and (draft := load_draft(module)):
        for amendment in amendments:
            for number in amendment.records:
                draft[number].record = amendment.apply(draft[number].record)
        store_draft(module, draft)


def revise(module: ir.Operation, changes: Mapping[int, Callable[[Record], Record]]) -> None:
    """Replaces the numbered records of the module's draft, if it has one."""
    if changes and (draft := load_draft(module)):
        for number, change in changes.items():
            draft[number].record = change(draft[number].record)
        store_draft(module, draft)
