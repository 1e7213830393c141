"""Follows a product on memrefs, where the order of ops decides what a buffer holds."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator

from mlir import ir

from mublaslt_passes.ir.effects import ALLOCATIONS, PLAIN_VIEWS
from mublaslt_passes.ir.linalg_view import SCALAR_DIALECTS, Structured, is_irregular
from mublaslt_passes.ir.products import may_contract
from mublaslt_passes.ir.traversal import users

from ..axes import Layout, resolved
from .aliasing import is_local, may_overlap
from .chain import Blocker, Chain, Place, chained_operands
from .contraction import Contraction
from .expression import Node, loads_in
from .reader import Reader

_TOUCH_NO_ELEMENT = PLAIN_VIEWS | ALLOCATIONS | {"memref.dim", "memref.get_global", "cf.assert"}
_SCALAR = (*SCALAR_DIALECTS, "affine.apply")
_FURTHEST = 1024


def _is_inert(op: ir.Operation) -> bool:
    return op.name in _TOUCH_NO_ELEMENT or op.name.startswith(_SCALAR)


def _neighbours(op: ir.Operation, step: int) -> Iterator[ir.Operation]:
    """The ops after `op` in its block, or with a `step` of -1 those before it, nearest first."""
    block = op.block.operations
    indices = range(len(block))
    # The bindings cannot step from an op. Each index is a walk in C++, so few are taken.
    position = bisect.bisect_left(indices, True, key=lambda n: not block[n].is_before_in_block(op))
    nearest = indices[position + 1 :] if step > 0 else indices[:position][::-1]
    return (block[index].operation for index in nearest[:_FURTHEST])


class BufferChain(Chain):
    """The elementwise ops that follow a contraction, and the one that set its output.

    The call will stand where the last op that it absorbs does, so the chain ends at any op that
    the contraction could not move past.
    """

    def __init__(self, reader: Reader, contraction: Contraction, root: Place) -> None:
        op = contraction.op.op
        super().__init__(reader, op, root)
        self.initialiser: ir.Operation | None = None
        self.init = reader.graph.load(root.value, root.layout)
        self._find_initialiser(root, _neighbours(op, -1))
        self._operands = contraction.op.inputs
        self._loads = loads_in(self.init)
        self._contents = {root.value: root}
        for later in _neighbours(op, 1):
            if not (_is_inert(later) or self._visit(later) or self._is_unrelated(later)):
                break

    def _find_initialiser(self, root: Place, earlier: Iterable[ir.Operation]) -> None:
        written: list[ir.Value] = []
        for op in itertools.filterfalse(_is_inert, earlier):
            structured = self.reader.structured(op)
            if structured is None or len(op.results):
                return
            if structured.outputs == [root.value]:
                node = self._stored(structured, root.layout)
                sources = [load.value for load in loads_in(node)] if node else []
                if node and not may_overlap(sources, [root.value, *written]):
                    self.initialiser, self.init = op, node
                return
            if may_overlap(structured.operands, [root.value]) or not structured.is_pure:
                return
            written += structured.outputs

    def _stored(self, op: Structured, layout: Layout) -> Node | None:
        """What `op` stores, if it is a fill, a copy or a broadcast."""
        loops = None if op.body else op.loops_from(op.indices[-1], layout)
        operands = None if loops is None else self.reader.operands(op, loops, {})
        nodes = None if operands is None else self.reader.evaluate(op, operands)
        return nodes[0] if nodes else None

    def _is_unrelated(self, op: ir.Operation) -> bool:
        """Whether `op` frees a temporary of the chain, or prepares an operand of a later step."""
        if op.name == "memref.dealloc":
            return op.operands[0] in self._contents and op.operands[0] not in self._read()
        structured = self.reader.structured(op)
        if structured is None or not structured.is_pure or not structured.is_elementwise:
            return False
        touches_chain = may_overlap(structured.operands, self._contents)
        return not (touches_chain or may_overlap(structured.outputs, self._read()))

    def _read(self) -> list[ir.Value | None]:
        return [*self._operands, *(load.value for load in self._loads)]

    def _visit(self, user: ir.Operation) -> bool:
        op = self.reader.structured(user)
        if op is None or len(op.outputs) != 1 or len(user.results) or is_irregular(op.outputs[0]):
            return False
        # With a K of 1 it is elementwise, but it has a turn of its own and must last until then.
        if may_contract(user):
            return False
        chained = chained_operands(op, self._contents)
        step = self._elementwise(op, chained, op.outputs) if chained else None
        if step is None or not step.results[0].node.portable:
            return False
        result = step.results[0]
        loads = [node for node in (step.operands or {}).values() if node.kind == "load"]
        if may_overlap([load.value for load in loads], self._contents):
            return False
        # The call reads all its inputs as it writes, so only C may be where it writes.
        others = [
            load.value
            for load in self._loads + loads
            if load.value != result.value or resolved(load.layout) != resolved(result.layout)
        ]
        others += [value for value in self._contents if value != result.value]
        if may_overlap(others + self._operands, [result.value]):
            return False
        self._loads += loads
        self._contents[result.value] = result
        self._add(step, [result.node])
        return True

    def can_end_at(self, node: Node) -> bool:
        return self.first_step[node].results[0].node is node

    def steps_to(self, end: Node) -> list[ir.Operation]:
        """The ops that a call which stores `end` replaces."""
        last = self.steps.index(self.first_step[end])
        ops = [step.op for step in self.steps[: last + 1]]
        return [self.initialiser, *ops] if self.initialiser else ops

    def blockers(self, end: Node) -> list[Blocker]:
        step = self.first_step[end]
        replaced = self.steps_to(end)
        found = []
        for earlier in self.steps[: self.steps.index(step)]:
            place = earlier.results[0]
            if place.value == step.results[0].value:
                continue
            if not is_local(place.value):
                found.append(Blocker(place.node, earlier.op, None))
            others = [user for user in users(place.value) if user not in replaced]
            wanted = [user for user in others if user.name not in ("memref.dealloc", "memref.dim")]
            found += [Blocker(place.node, user, None) for user in wanted]
        return found
