"""Keeps a tensor that is computed from a memref from seeing later writes to that memref.

Fusion computes a tensor where it is used, which may be after such a write. And passes take two
reads of one tensor to be equal, so that a reader after the write would get an earlier one's work.
"""

from __future__ import annotations

import itertools
from collections import defaultdict

from mlir import ir

from mublaslt_dialect.interfaces import Effect
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.effects import ALLOCATIONS, base_of, effects_on, is_memref, views_of
from mublaslt_passes.ir.functions import entry_block, program_functions
from mublaslt_passes.ir.snapshots import snapshot
from mublaslt_passes.ir.traversal import defining_op, final_uses, find_ancestor_in, users, walk
from mublaslt_passes.module_pass import ModulePass

_TO_TENSOR = "bufferization.to_tensor"


class SnapshotMemrefs(ModulePass):
    """Copies the memref of a `bufferization.to_tensor` for a reader that a later write would reach.

    That is an op whose result is still needed when the memref, or one that may be the same, is
    written, or after which it is written and then read through the same tensor.
    """

    name = "mublaslt-snapshot-memrefs"

    def run(self, module: ir.Operation) -> None:
        for function in program_functions(module):
            views = [op for op in walk(function, {_TO_TENSOR}) if shaped.is_tensor(op.result)]
            if not views:
                continue
            writes = _Writes(function)
            for view in views:
                _protect_readers(view, writes.to(view.operands[0]))


class _Writes:
    """Those of a function, by the buffer that they reach. None stands for any."""

    def __init__(self, function: ir.Operation) -> None:
        self._entry = entry_block(function)
        self._by_buffer: dict[object, list[ir.Operation]] = defaultdict(list)
        for op in walk(function):
            for number, operand in enumerate(op.operands):
                if not is_memref(operand) or op.name == _TO_TENSOR or views_of(op, number):
                    continue
                if effects_on(op, number) & (Effect.WRITE | Effect.FREE):
                    self._by_buffer[self._buffer_of(operand)].append(op)

    def to(self, memref: ir.Value) -> list[ir.Operation]:
        buffer = self._buffer_of(memref)
        reached = self._by_buffer if buffer is None else (buffer, None)
        return [op for each in reached for op in self._by_buffer.get(each, ())]

    def _buffer_of(self, memref: ir.Value) -> object:
        base = base_of(memref)
        op = defining_op(base)
        if op is None:
            return base if base.owner == self._entry else None
        if op.name == "memref.get_global":
            return op.attributes["name"].value
        return base if op.name in ALLOCATIONS else None


def _protect_readers(view: ir.Operation, writes: list[ir.Operation]) -> None:
    """The tensor itself stays a view, since torch-mlir makes it first and fills the memref then."""
    for user, number in [(use.owner.operation, use.operand_number) for use in view.result.uses]:
        # Later passes may inline a region, so each op that holds the user counts as a reader too.
        readers = [user]
        while readers[-1].parent != view.parent:
            readers.append(readers[-1].parent)
        pairs = itertools.product(readers, writes)
        if not any(_outlives(*pair) or _is_read_again(view, *pair) for pair in pairs):
            continue
        if not any(shaped.is_tensor(result) for each in readers for result in each.results):
            # Nothing puts off the reading of a number, so a view of its own keeps it apart.
            user.operands[number] = view.clone(ir.InsertionPoint(user)).result
            continue
        # The copy stays out of loops, unless they write to the memref themselves.
        unwritten = [each for each in readers if not any(_holds(each, op) for op in writes)]
        with ir.InsertionPoint(unwritten[-1] if unwritten else user), view.location:
            user.operands[number] = snapshot(view.operands[0], view.result.type)


def _holds(outer: ir.Operation, op: ir.Operation) -> bool:
    ancestor = find_ancestor_in(outer.block, op)
    return ancestor is not None and ancestor == outer


def _is_read_again(view: ir.Operation, reader: ir.Operation, write: ir.Operation) -> bool:
    """Whether `write` may come between `reader` and another reader of `view`."""
    others = [user for user in users(view.result) if user != write and not _holds(reader, user)]
    limit = find_ancestor_in(reader.block, write)
    if limit is None:
        return bool(others) and len(reader.block.region.blocks) > 1
    places = (find_ancestor_in(reader.block, user) for user in others)
    return reader.is_before_in_block(limit) and any(
        place is None or not place.is_before_in_block(limit) for place in places
    )


def _outlives(reader: ir.Operation, write: ir.Operation) -> bool:
    """Whether `write` may come between `reader` and a use of a tensor that is computed from it."""
    results = list(filter(shaped.is_tensor, reader.results))
    limit = find_ancestor_in(reader.block, write)
    if limit is None:
        return bool(results) and len(reader.block.region.blocks) > 1
    if not reader.is_before_in_block(limit):
        return False

    def computed(user: ir.Operation, _: int) -> list[ir.Value] | None:
        op = find_ancestor_in(reader.block, user)
        if op is None or not op.is_before_in_block(limit):
            return None
        return list(filter(shaped.is_tensor, op.results))

    return any(user != write for each in results for user, _ in final_uses(each, computed))
