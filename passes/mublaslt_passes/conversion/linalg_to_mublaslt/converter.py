"""Takes each contraction of a module through reading, deciding and rewriting."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Hashable

from mlir import ir

from mublaslt_passes.conversion.linalg_to_mublaslt.decide.choose import Decision, decide
from mublaslt_passes.conversion.linalg_to_mublaslt.decide.plan import Policy, RefusalError
from mublaslt_passes.conversion.linalg_to_mublaslt.decide.unread import out_of_reach, unreadable
from mublaslt_passes.conversion.linalg_to_mublaslt.read.contraction import (
    Contraction,
    read_contraction,
)
from mublaslt_passes.conversion.linalg_to_mublaslt.read.reader import Reader
from mublaslt_passes.conversion.linalg_to_mublaslt.rewrite.apply import Rewriter
from mublaslt_passes.conversion.linalg_to_mublaslt.rewrite.sweep import identity
from mublaslt_passes.ir.products import may_contract, read_product
from mublaslt_passes.ir.traversal import describe_location, walk
from mublaslt_passes.report.amendments import answer_for, records_of
from mublaslt_passes.report.draft import Draft, DraftRecord
from mublaslt_passes.report.origins import may_be_product, take_origin
from mublaslt_passes.report.records import Record


class Converter:
    """Program order lets a producer absorb what it can before its consumer looks back."""

    def __init__(self, module: ir.Operation, policy: Policy) -> None:
        self.module, self.policy = module, policy
        self.ops = [op for op in walk(module) if may_be_product(op)]
        self.origins = [take_origin(op) for op in self.ops]
        self.waiting: dict[Hashable, int] = {}
        self.records: dict[int, tuple[Record, ir.Location]] = {}
        self.convolutions: set[int] = set()

    def run(self) -> None:
        queue: deque[tuple[ir.Operation, bool]] = deque()
        for number, op in enumerate(self.ops):
            refusal = out_of_reach(op)
            if refusal is None and may_contract(op):
                self.waiting[identity(op)] = number
                queue.append((op, True))
            else:
                self._leave(op, number, refusal)
        while queue:
            op, may_wait = queue.popleft()
            if not self._convert(op, may_wait and bool(queue)):
                queue.append((op, False))

    def draft(self) -> Draft:
        # An op that has no origin was made after the source was numbered, so it comes last.
        first_new = 1 + max((origin for origin in self.origins if origin is not None), default=0)
        origins = [first_new + n if x is None else x for n, x in enumerate(self.origins)]
        return {
            n: DraftRecord(record, location, origins[n], n in self.convolutions)
            for n, (record, location) in self.records.items()
        }

    def _leave(self, op: ir.Operation, number: int, refusal: RefusalError | None = None) -> None:
        """Records `op` as not lowered, if it is a product at all."""
        product = read_product(op)
        if product is None:
            return
        record = Record(
            describe_location(op.location), False, operation=op.name, shape=product.shape
        )
        self.records[number] = _stopped(record, refusal or unreadable(op)), op.location
        if product.is_convolution:
            self.convolutions.add(number)

    def _convert(self, op: ir.Operation, may_wait: bool) -> bool:
        """False if `op` should be tried again once the others are done."""
        reader = Reader(op)
        contraction = read_contraction(reader, op)
        if contraction is None:
            self._leave(op, self.waiting.pop(identity(op)))
            return True
        location = op.location
        record = Record(
            describe_location(location), False, operation=op.name, shape=contraction.shape
        )
        if contraction.op.has_window:
            self.convolutions.add(self.waiting[identity(op)])
        try:
            decision = decide(reader, contraction, self.policy)
        except RefusalError as refusal:
            self.records[self.waiting[identity(op)]] = _stopped(record, refusal), location
            return True
        if decision.may_improve and may_wait:
            return False
        number = self.waiting.pop(identity(op))
        self.records[number] = _lowered(record, decision), location
        self._rewrite(contraction, decision, number)
        return True

    def _rewrite(self, contraction: Contraction, decision: Decision, number: int) -> None:
        plan = decision.plan
        source = plan.mask_from or (plan.signs and plan.signs.producer)
        forward = records_of(source) if source else ()
        for each in forward:
            record, location = self.records[each]
            self.records[each] = _after_drelu(record, plan.mask_from is not None), location
        rewriter = Rewriter(contraction, decision.chain, plan, self.waiting)
        answer_for(rewriter.run(), [number])
        if rewriter.forward is not None:
            answer_for(rewriter.forward, forward)


def _stopped(record: Record, stop: RefusalError | None) -> Record:
    if stop is None:
        return record
    where = None if stop.op is None else f"{stop.op.name} at {describe_location(stop.op.location)}"
    return dataclasses.replace(record, stopped_at=where, reason=stop.reason, detail=stop.detail)


def _lowered(record: Record, decision: Decision) -> Record:
    plan = decision.plan
    record = dataclasses.replace(
        record, lowered=True, absorbed=frozenset(plan.absorbed), workarounds=tuple(plan.workarounds)
    )
    return _stopped(record, decision.stop)


def _after_drelu(record: Record, gives_mask: bool) -> Record:
    """The record of a forward call, once a backward one has absorbed the test of its result."""
    if gives_mask:
        record = dataclasses.replace(record, absorbed=record.absorbed | {"aux"})
    if record.detail != "arith.cmpf":
        return record
    return dataclasses.replace(record, stopped_at=None, reason=None, detail="")
