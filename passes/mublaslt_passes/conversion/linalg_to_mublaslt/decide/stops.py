"""Finds what kept a plan from going further."""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir

from mublaslt_passes.ir.discardable import SKIP
from mublaslt_passes.target.targets import FEATURES

from ..read.chain import Chain, InOrder
from ..read.expression import Node, ancestry
from ..read.uses import consumers, is_matmul, readers
from ..recognise.formula import Formula
from .outputs import is_amax
from .plan import Plan, RefusalError


@dataclass(frozen=True)
class Stops:
    chain: Chain
    plan: Plan
    formulas: dict[Node, Formula]
    refusals: dict[Node, RefusalError]

    def first(self) -> RefusalError | None:
        """A lost activation matters most, then a reduction, then whatever comes next."""
        later = self._descendants({self.plan.end})
        refused = [node for node in self.chain.nodes if node in later and node in self.refusals]
        has_activation = bool(self.formulas[self.plan.end].activation)
        for node in refused:
            formula = self.formulas[node]
            if (formula.activation and not has_activation) or formula.unscaled:
                return self._located(node)
        if stop := self._reduction(later):
            return stop
        if refused and not self._rejoins(refused[0]):
            return self._located(refused[0])
        return self._unknown(later) or self._unreadable()

    def _descendants(self, nodes: set[Node]) -> set[Node]:
        found = set(nodes)
        for node in self.chain.nodes:
            if not found.isdisjoint(node.args):
                found.add(node)
        return found

    def _located(self, node: Node) -> RefusalError:
        refusal = self.refusals[node]
        if refusal.op is None:
            path = [item for item in ancestry([node], stop={self.plan.end}) if item.chained]
            first = next(item for item in path[1:] if item.kind != "cast" or item is node)
            refusal.op = self.chain.first_step[first].op
        return refusal

    def _rejoins(self, node: Node) -> bool:
        """Whether `node` is only one part of a larger function, as -x is of SiLU."""
        others = {blocker.user for blocker in self.chain.blockers(node) if blocker.user}
        return not self._descendants({node}).isdisjoint(self._descendants(others))

    def _reduction(self, later: set[Node]) -> RefusalError | None:
        chain, plan = self.chain, self.plan
        for reduction in () if plan.has("amax") else chain.reductions:
            if reduction.node in later and is_amax(reduction) and not any(reduction.layout):
                refusal = plan.lack(FEATURES["amax"])
                return RefusalError(refusal.reason, refusal.detail, reduction.op)
        left = [op for op in chain.reducers(plan.end) if op not in plan.reductions]
        return RefusalError("feeds_reduction", op=left[0]) if left else None

    def _unknown(self, later: set[Node]) -> RefusalError | None:
        chain, end = self.chain, self.plan.end
        taken = [item.node for item in chain.reductions if item.op in self.plan.reductions]
        unknown = later - set(ancestry(taken, stop={end})) - self.formulas.keys()
        if not unknown:
            return None
        node = min(unknown, key=lambda item: item.number)
        op = chain.first_step[node].op
        if self.formulas[end].activation and node.kind in ("add", "sub", "mul", "div"):
            return RefusalError("after_activation", node.name, op)
        return RefusalError("unknown_epilogue", node.name, op)

    def _unreadable(self) -> RefusalError | None:
        chain = self.chain
        value = chain.place_of(self.plan.end).value
        followed = {step.op for step in chain.steps}
        on_tensors = len(chain.steps[0].op.results)
        for op in consumers(chain.reader, value) if on_tensors else _next_user(value, chain):
            if SKIP in op.attributes and not is_matmul(op):
                return RefusalError("skipped", op=op)
            structured = chain.reader.structured(op)
            if on_tensors and structured and structured.is_elementwise and op not in followed:
                return RefusalError("unknown_epilogue", "its indices or its body", op)
        return None


def _next_user(buffer: ir.Value, chain: Chain) -> list[ir.Operation]:
    """The first op to use `buffer` after the chain, if there is one in its block."""
    last = chain.steps[-1].op
    later = [op for op in readers(buffer) if op.block == last.block and last.is_before_in_block(op)]
    return sorted(later, key=InOrder)[:1]
