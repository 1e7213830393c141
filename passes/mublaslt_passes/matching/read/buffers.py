"""Follows a product on memrefs, where the order of ops decides what a buffer holds."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator

from mlir import ir

from mublaslt_passes.matching.axes import Layout, resolved
from mublaslt_passes.matching.read.chain import Blocker, Chain, Place
from mublaslt_passes.matching.read.contraction import Contraction
from mublaslt_passes.matching.read.expression import Node, loads_in
from mublaslt_passes.matching.read.reader import Reader
from mublaslt_passes.matching.read.structured import Structured
from mublaslt_passes.traversal import defining_op, users

_VIEWS = frozenset(
    f"memref.{name}"
    for name in (
        *("subview", "cast", "transpose", "expand_shape", "collapse_shape"),
        *("reinterpret_cast", "reshape", "view", "assume_alignment"),
    )
)
_ALLOCATIONS = frozenset({"memref.alloc", "memref.alloca"})
_TOUCH_NO_ELEMENT = _VIEWS | _ALLOCATIONS | {"memref.dim", "cf.assert", "affine.apply"}


def allocation_of(value: ir.Value) -> ir.Value:
    """The buffer that `value` is a view of."""
    while (op := defining_op(value)) is not None and op.name in _VIEWS:
        value = op.operands[0]
    return value


def may_overlap(first: ir.Value, second: ir.Value) -> bool:
    """Distinct arguments of a function are taken not to overlap, as in BLAS."""
    first, second = allocation_of(first), allocation_of(second)
    return first == second or not (_is_own_buffer(first) and _is_own_buffer(second))


def _is_own_buffer(value: ir.Value) -> bool:
    if isinstance(value.owner, ir.Block):
        return value.owner.owner.operation.name == "func.func"
    return value.owner.operation.name in _ALLOCATIONS | {"memref.get_global"}


def _is_inert(op: ir.Operation) -> bool:
    return op.name in _TOUCH_NO_ELEMENT or op.name.startswith(("arith.", "math."))


def _neighbours(op: ir.Operation, step: int) -> Iterator[ir.Operation]:
    """The ops after `op` in its block, or with a `step` of -1 those before it, nearest first."""
    block = op.block.operations
    count = len(block)
    # The bindings cannot step from an op. Each index is a walk in C++, so few are taken.
    position = bisect.bisect_left(
        range(count), True, key=lambda n: not block[n].is_before_in_block(op)
    )
    for index in range(position + step, count if step > 0 else -1, step):
        yield block[index].operation


class BufferChain(Chain):
    """The elementwise ops that directly follow a contraction, and the one that set its output."""

    def __init__(self, reader: Reader, contraction: Contraction, root: Place) -> None:
        op = contraction.op.op
        super().__init__(reader, op, root)
        self.initialiser: ir.Operation | None = None
        self.init = reader.graph.load(root.value, root.layout)
        self._find_initialiser(root, _neighbours(op, -1))
        self._operands = [v for v in contraction.op.operands[:-1] if _is_memref(v)]
        self._loads = loads_in(self.init)
        self._contents = {root.value: root}
        for later in _neighbours(op, 1):
            if not _is_inert(later) and not self._visit(later):
                break

    def _find_initialiser(self, root: Place, earlier: Iterable[ir.Operation]) -> None:
        written: list[ir.Value] = []
        for op in earlier:
            structured = self.reader.structured(op)
            if structured is None or len(op.results):
                if _is_inert(op):
                    continue
                return
            if structured.output_count == 1 and structured.operands[-1] == root.value:
                node = self._stored(structured, root.layout)
                sources = [load.value for load in loads_in(node)] if node else []
                if node and not _any_overlap(sources, [root.value, *written]):
                    self.initialiser, self.init = op, node
                return
            if _any_overlap(structured.operands, [root.value]) or not structured.is_pure:
                return
            written += structured.operands[structured.input_count :]

    def _stored(self, op: Structured, layout: Layout) -> Node | None:
        """What `op` stores, if it is a fill, a copy or a broadcast."""
        loops = None if op.body else op.loops_from(op.indices[-1], layout)
        operands = None if loops is None else self.reader.operands(op, loops, {})
        nodes = None if operands is None else self.reader.evaluate(op, operands)
        return nodes[0] if nodes else None

    def _visit(self, user: ir.Operation) -> bool:
        op = self.reader.structured(user)
        if op is None or op.output_count != 1 or len(user.results):
            return False
        operands = enumerate(op.operands)
        chained = {n: self._contents[v] for n, v in operands if v in self._contents and op.reads(n)}
        step = self._elementwise(op, chained, op.operands[-1:]) if chained else None
        if step is None or not step.results[0].node.portable:
            return False
        result = step.results[0]
        loads = [node for node in (step.operands or {}).values() if node.kind == "load"]
        if _any_overlap([load.value for load in loads], self._contents):
            return False
        # The call reads all its inputs as it writes, so only C may be where it writes.
        others = [
            load.value
            for load in self._loads + loads
            if load.value != result.value or resolved(load.layout) != resolved(result.layout)
        ]
        others += [value for value in self._contents if value != result.value]
        if _any_overlap(others + self._operands, [result.value]):
            return False
        self._loads += loads
        self._contents[result.value] = result
        self._add(step, [result.node])
        return True

    def steps_to(self, end: Node) -> list[ir.Operation]:
        """The ops that a call which stores `end` replaces."""
        last = self.steps.index(self.first_step[end])
        ops = [step.op for step in self.steps[: last + 1]]
        return [self.initialiser, *ops] if self.initialiser else ops

    def blockers(self, end: Node) -> list[Blocker]:
        step = self.first_step[end]
        if step.results[0].node is not end:
            return [Blocker(end, step.op, end)]
        replaced = self.steps_to(end)
        found = []
        for earlier in self.steps[: self.steps.index(step)]:
            place = earlier.results[0]
            if place.value == step.results[0].value:
                continue
            owner = defining_op(place.value)
            if owner is None or owner.name not in _ALLOCATIONS:
                found.append(Blocker(place.node, earlier.op, None))
            others = [user for user in users(place.value) if user not in replaced]
            wanted = [user for user in others if user.name not in ("memref.dealloc", "memref.dim")]
            found += [Blocker(place.node, user, None) for user in wanted]
        return found


def _is_memref(value: ir.Value | None) -> bool:
    return value is not None and isinstance(value.type, ir.MemRefType)


def _any_overlap(first: Iterable[ir.Value | None], second: Iterable[ir.Value]) -> bool:
    buffers = [value for value in first if value is not None and _is_memref(value)]
    return any(may_overlap(one, other) for other in second for one in buffers)
