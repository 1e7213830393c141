"""Follows a product on memrefs, where the order of ops decides what a buffer holds."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir.linalg_view import Structured, is_irregular
from mublaslt_passes.ir.products import may_contract

from ..axes import Run, resolved
from .aliasing import is_local, may_overlap, sole_writer
from .chain import Blocker, Chain, Place, chained_operands
from .contents import changed_by, contents_at, moved_by, neighbours, wanted_after
from .contraction import Contraction, axes_in
from .expression import Node, loads_in
from .reader import Reader


class BufferChain(Chain):
    """The elementwise ops that follow a contraction, and the one that set its output.

    The call will stand where the last op that it absorbs does, so the chain ends at any op that
    the contraction could not move past.
    """

    def __init__(self, reader: Reader, contraction: Contraction, root: Place) -> None:
        op = contraction.op.op
        super().__init__(reader, op, root)
        self.initialiser: ir.Operation | None = None
        self.moves: list[ir.Operation] = []
        """The broadcasts and fills that the chain has looked through."""
        self.init = reader.graph.load(root.value, root.layout)
        self._find_initialiser(root, op)
        self._operands = contraction.op.inputs
        self._loads = loads_in(self.init)
        self._contents = {root.value: root}
        for later in neighbours(op, 1):
            if not (self._visit(later) or self._is_unrelated(later)):
                break

    def _find_initialiser(self, root: Place, contraction: ir.Operation) -> None:
        written: list[ir.Value] = []
        for op in neighbours(contraction, -1):
            outputs = changed_by(op)
            if outputs == [root.value]:
                node = moved_by(self.reader, op, root.layout)
                node = node and self._unbroadcast(node, contraction, self.init)
                sources = [load.value for load in loads_in(node)] if node else []
                if node and not may_overlap(sources, [root.value, *written]):
                    self.initialiser, self.init = op, node
                return
            if outputs is None or may_overlap(op.operands, [root.value]):
                return
            written += outputs

    def _unbroadcast(self, node: Node, now: ir.Operation, load: Node) -> Node:
        """What `load` was broadcast from, if the reader alone cannot tell; else `node`."""
        if node.kind != "load" or node.value is None or sole_writer(node.value, now):
            return node
        found = contents_at(self.reader, load, now)
        if found is None or not axes_in(found.node) < axes_in(node):
            return node
        self.moves += found.moves
        return found.node

    def _operands_of(
        self, op: Structured, loops: list[Run], known: dict[int, Node]
    ) -> dict[int, Node] | None:
        operands = super()._operands_of(op, loops, known)
        return operands and {
            number: node if number in known else self._unbroadcast(node, op.op, node)
            for number, node in operands.items()
        }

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
            wanted = wanted_after(earlier.op, place.value, replaced)
            found += [Blocker(place.node, user, None) for user in wanted]
        return found
