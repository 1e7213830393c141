"""Takes each contraction of a module through reading, deciding and rewriting."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable
from dataclasses import replace

from mlir import ir

from mublaslt_passes.ir.products import Product, may_contract, read_product
from mublaslt_passes.ir.traversal import describe_location, walk
from mublaslt_passes.report.amendments import answer_for, records_of
from mublaslt_passes.report.draft import Draft, DraftRecord
from mublaslt_passes.report.origins import may_be_product, take_origin
from mublaslt_passes.report.records import Record

from .decide.choose import Decision, decide
from .decide.plan import Policy, RefusalError
from .decide.unread import out_of_reach, unreadable
from .read.contraction import Contraction, read_contraction
from .read.reader import Reader
from .rewrite.apply import Rewriter
from .rewrite.sweep import identity


class Converter:
    """Program order lets a producer absorb what it can before its consumer looks back."""

    def __init__(self, module: ir.Operation, policy: Policy) -> None:
        self.module, self.policy = module, policy
        self.ops = [op for op in walk(module) if may_be_product(op)]
        origins = [take_origin(op) for op in self.ops]
        # An op that has no origin was made after the source was numbered, so it comes last.
        first_new = 1 + max((origin for origin in origins if origin is not None), default=0)
        self.origins = [first_new + n if x is None else x for n, x in enumerate(origins)]
        self.waiting: dict[Hashable, int] = {}
        self.draft: Draft = {}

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

    def _record(
        self, op: ir.Operation, number: int, product: Product, stop: RefusalError | None
    ) -> DraftRecord:
        record = Record(
            describe_location(op.location), False, operation=op.name, shape=product.shape
        )
        if stop is not None:
            where = stop.op and f"{stop.op.name} at {describe_location(stop.op.location)}"
            record = replace(record, stopped_at=where, reason=stop.reason, detail=stop.detail)
        row = DraftRecord(record, op.location, self.origins[number], product.is_convolution)
        self.draft[number] = row
        return row

    def _leave(self, op: ir.Operation, number: int, refusal: RefusalError | None = None) -> None:
        """Records `op` as not lowered, if it is a product at all."""
        if product := read_product(op):
            self._record(op, number, product, refusal or unreadable(op))

    def _convert(self, op: ir.Operation, may_wait: bool) -> bool:
        """False if `op` should be tried again once the others are done."""
        reader = Reader(op)
        contraction = read_contraction(reader, op)
        if contraction is None:
            self._leave(op, self.waiting.pop(identity(op)))
            return True
        product = Product(contraction.shape, contraction.op.has_window)
        try:
            decision = decide(reader, contraction, self.policy)
        except RefusalError as refusal:
            self._record(op, self.waiting[identity(op)], product, refusal)
            return True
        if decision.may_improve and may_wait:
            return False
        number = self.waiting.pop(identity(op))
        row = self._record(op, number, product, decision.stop)
        absorbed, workarounds = frozenset(decision.plan.absorbed), tuple(decision.plan.workarounds)
        row.record = replace(row.record, lowered=True, absorbed=absorbed, workarounds=workarounds)
        self._rewrite(contraction, decision, number)
        return True

    def _rewrite(self, contraction: Contraction, decision: Decision, number: int) -> None:
        plan = decision.plan
        source = plan.mask_from or (plan.signs and plan.signs.producer)
        forward = records_of(source) if source else ()
        for each in forward:
            row = self.draft[each]
            row.record = _after_drelu(row.record, plan.mask_from is not None)
        rewriter = Rewriter(contraction, decision.chain, plan, self.waiting)
        answer_for(rewriter.run(), [number])
        if rewriter.forward is not None:
            answer_for(rewriter.forward, forward)


def _after_drelu(record: Record, gives_mask: bool) -> Record:
    """The record of a forward call, once a backward one has absorbed the test of its result."""
    if gives_mask:
        record = replace(record, absorbed=record.absorbed | {"aux"})
    if record.detail != "arith.cmpf":
        return record
    return replace(record, stopped_at=None, reason=None, detail="")
