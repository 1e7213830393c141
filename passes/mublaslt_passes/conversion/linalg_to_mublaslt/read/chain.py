"""Follows a tensor through the ops that use it, element by element."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from mlir import ir

from mublaslt_passes.ir.linalg_view import Structured, layout_from, plain_loops

from ..axes import Layout, Run, flatten, resolved
from .expression import Node, ancestry, loads_in
from .reader import RESHAPES, Reader, result_layout
from .uses import is_matmul, readers

# These bound the work for one contraction, far beyond the longest spelling of an epilogue.
_MOST_STEPS = 512
_MOST_ARRAYS = 32


class Place(NamedTuple):
    """An array that holds `node`."""

    value: ir.Value
    node: Node
    layout: Layout


@dataclass(frozen=True, eq=False)
class Step:
    """An op of the chain."""

    op: ir.Operation
    results: list[Place]
    structured: Structured | None = None
    operands: dict[int, Node] | None = None
    source: Place | None = None
    """The first operand that belongs to the chain."""
    source_number: int = 0


@dataclass(frozen=True, eq=False)
class Reduction:
    """An op that reduces `node` by `kind`, starting from the constant `start`."""

    op: ir.Operation
    kind: str
    node: Node
    start: object
    layout: Layout


class Blocker(NamedTuple):
    """`op` needs `node`, to compute `user` or for ends of its own."""

    node: Node
    op: ir.Operation
    user: Node | None


class Chain:
    """The expressions that depend on a root, where they are stored, and who else reads them."""

    def __init__(self, reader: Reader, op: ir.Operation, root: Place) -> None:
        self.reader = reader
        self.root = root.node
        self.steps = [Step(op, [root])]
        self.nodes = [root.node]
        """In an order in which arguments come first."""
        self.first_step = {root.node: self.steps[0]}
        self.places: dict[Node, list[Place]] = defaultdict(list, {root.node: [root]})
        self.users: dict[Node, list[Node]] = defaultdict(list)
        self.exits: dict[Node, list[ir.Operation]] = defaultdict(list)
        """The readers that the chain does not follow."""
        self.reductions: list[Reduction] = []

    def place_of(self, node: Node) -> Place:
        """Where `node` is first stored; if it never is, the array from which it is computed."""
        step = self.first_step[node]
        stored = [place for place in step.results if place.node is node]
        place = stored[0] if stored else step.source
        assert place is not None
        return place

    def can_end_at(self, node: Node) -> bool:
        """Whether the op that computes `node` can be cut there."""
        return True

    def interior(self, end: Node) -> list[Node]:
        """What a call that stores `end` computes on the way."""
        return [node for node in ancestry([end]) if node.chained and node is not end]

    def reducers(self, node: Node) -> list[ir.Operation]:
        """The ops, other than contractions, that reduce `node` or a cast of it."""
        found, pending = [], [node]
        while pending:
            node = pending.pop()
            pending += [user for user in self.users[node] if user.kind == "cast"]
            for op in self.exits[node]:
                structured = self.reader.structured(op)
                reduces = structured and not structured.is_elementwise
                if op.name == "linalg.softmax" or (reduces and not is_matmul(op)):
                    found.append(op)
        return found

    def blockers(self, end: Node) -> list[Blocker]:
        """The uses that would miss their value if only `end` were stored."""
        interior = self.interior(end)
        inside = {end, *interior}
        found = []
        for node in interior:
            users = [user for user in self.users[node] if user not in inside]
            found += [Blocker(node, self.first_step[user].op, user) for user in users]
            found += [Blocker(node, op, None) for op in self.exits[node]]
        return found

    def _add(self, step: Step, computed: Iterable[Node]) -> None:
        for node in ancestry(computed, stop=self.first_step):
            if node.chained and node not in self.first_step:
                self.first_step[node] = step
                self.nodes.append(node)
                for arg in dict.fromkeys(node.args):
                    self.users[arg].append(node)
        for place in step.results:
            self.places[place.node].append(place)
        self.steps.append(step)

    def _loops(self, op: Structured, chained: dict[int, Place]) -> list[Run] | None:
        """The axes of the loops of `op`, if each iteration sees one element of the chain."""
        number, source = next(iter(chained.items()))
        loops = op.loops_from(op.indices[number], source.layout)
        for number, place in chained.items():
            layout = None if loops is None else layout_from(op.indices[number], loops)
            if layout is None or resolved(layout) != resolved(place.layout):
                return None
        return loops

    def _operands_of(
        self, op: Structured, loops: list[Run], known: dict[int, Node]
    ) -> dict[int, Node] | None:
        return self.reader.operands(op, loops, known)

    def _elementwise(
        self, op: Structured, chained: dict[int, Place], outputs: list[ir.Value]
    ) -> Step | None:
        loops = self._loops(op, chained)
        if loops is None or not op.is_elementwise:
            return None
        known = {number: place.node for number, place in chained.items()}
        operands = self._operands_of(op, loops, known)
        nodes = None if operands is None else self.reader.evaluate(op, operands)
        if nodes is None or not all(node.chained for node in nodes):
            return None
        results = [
            Place(value, node, layout_from(indices, loops) or ())
            for value, node, indices in zip(outputs, nodes, op.output_indices, strict=True)
        ]
        number, source = next(iter(chained.items()))
        return Step(op.op, results, op, operands, source, number)


class InOrder:
    """Sorts the ops of a block."""

    def __init__(self, op: ir.Operation) -> None:
        self.op = op

    def __lt__(self, other: InOrder) -> bool:
        return bool(self.op.is_before_in_block(other.op))


class TensorChain(Chain):
    """A chain of SSA values in the block of `op`. With `only_casts` it follows no arithmetic."""

    def __init__(
        self, reader: Reader, op: ir.Operation, root: Place, only_casts: bool = False
    ) -> None:
        super().__init__(reader, op, root)
        self._only_casts = only_casts
        self._known: dict[ir.Value, Place] = {}
        self._readers: dict[ir.Value, list[ir.Operation]] = {}
        self._pending: list[InOrder] = []
        self._seen: set[ir.Operation] = set()
        self._arrays = 0
        self._follow(root, op.block)
        followed = set()
        while self._pending and len(self.steps) < _MOST_STEPS:
            user = self._pending.pop(0).op
            if self._visit(user):
                followed.add(user)
        for step in self.steps:
            for place in step.results:
                users = self._readers.get(place.value) or readers(place.value)
                self.exits[place.node] += [user for user in users if user not in followed]
        for reduction in self.reductions:
            self.exits[reduction.node].append(reduction.op)

    def _follow(self, place: Place, block: ir.Block) -> None:
        self._known[place.value] = place
        self._readers[place.value] = readers(place.value)
        for user in self._readers[place.value]:
            if user not in self._seen and user.block == block:
                self._seen.add(user)
                bisect.insort(self._pending, InOrder(user))

    def _visit(self, user: ir.Operation) -> bool:
        """Adds `user` to the chain, if it can be read."""
        if user.name in RESHAPES:
            step = self._reshape(user)
        else:
            op = self.reader.structured(user) if len(user.results) else None
            chained = chained_operands(op, self._known) if op else {}
            if op is None or not chained:
                return False
            if not op.is_elementwise:
                return self._reduction(op, chained)
            if self._only_casts and len(op.body) > 1:
                return False
            step = self._elementwise(op, chained, list(user.results))
        if step is None or (self._only_casts and not _only_casts(step)):
            return False
        self._add(step, [place.node for place in step.results])
        if not self._is_hopeless(step):
            for place in step.results:
                self._follow(place, user.block)
        return True

    def _is_hopeless(self, step: Step) -> bool:
        """Whether `step` mixes a shared value with a row's statistic, as every norm does."""
        assert step.source is not None
        loads = [node for node in (step.operands or {}).values() if node.kind == "load"]
        orders = [order for load in loads if (order := flatten(load.layout))]
        self._arrays += bool(orders)
        last = (flatten(step.source.layout) or ())[-1:]
        is_shared = len(self._readers[step.source.value]) > 1
        is_per_row = any(set(last).isdisjoint(order) for order in orders)
        return self._arrays > _MOST_ARRAYS or (is_shared and is_per_row)

    def _reshape(self, op: ir.Operation) -> Step | None:
        source = self._known.get(op.operands[0])
        layout = None if source is None else result_layout(op, source.layout)
        if source is None or layout is None:
            return None
        return Step(op, [Place(op.result, source.node, layout)], source=source)

    def _reduction(self, op: Structured, chained: dict[int, Place]) -> bool:
        if len(op.operands) != 2 or list(chained) != [0] or plain_loops(op.indices[1]) is None:
            return False
        loops = self._loops(op, chained)
        layout = None if loops is None else layout_from(op.indices[1], loops)
        if layout is None:
            return False
        total = self.reader.graph.root(self.reader.graph.element_type(op.operands[1]))
        results = self.reader.evaluate(op, {0: chained[0].node, 1: total})
        if not results or len(results[0].args) != 2 or total not in results[0].args:
            return False
        terms = [arg for arg in results[0].args if arg is not total]
        if not terms or not terms[0].chained or total in ancestry(terms, stop=self.first_step):
            return False
        start = self.reader.operand(op.operands[1], layout).constant
        self._add(Step(op.op, [], op, source=chained[0]), terms)
        self.reductions.append(Reduction(op.op, results[0].kind, terms[0], start, layout))
        return True


def chained_operands(op: Structured, known: dict[ir.Value, Place]) -> dict[int, Place]:
    operands = enumerate(op.operands)
    return {number: known[v] for number, v in operands if v in known and op.reads(number)}


def _only_casts(step: Step) -> bool:
    nodes = ancestry(place.node for place in step.results)
    return all(node.kind in ("root", "cast") and not loads_in(node) for node in nodes)
