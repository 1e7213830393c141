"""What a memref holds at one point of a block, though other ops write it before and after."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Container, Iterator
from typing import NamedTuple

from mlir import ir

from mublaslt_dialect.interfaces import Effect, declared_effects, destinations
from mublaslt_passes.ir.effects import ALLOCATIONS, PLAIN_VIEWS
from mublaslt_passes.ir.linalg_view import SCALAR_DIALECTS, is_array, is_irregular, read_structured
from mublaslt_passes.ir.traversal import defining_op, users

from ..axes import Layout
from .aliasing import is_local, may_overlap
from .chain import InOrder
from .expression import Node
from .reader import Reader

_TOUCH_NO_ELEMENT = PLAIN_VIEWS | ALLOCATIONS | {"memref.dim", "memref.get_global", "cf.assert"}
_SCALAR = (*SCALAR_DIALECTS, "affine.apply")
_FURTHEST = 1024
_MOST_MOVES = 4


class Contents(NamedTuple):
    """A buffer holds `node`, which `moves` put there. The last of them comes first."""

    node: Node
    moves: tuple[ir.Operation, ...]


def neighbours(op: ir.Operation, step: int) -> Iterator[ir.Operation]:
    """The ops after `op` in its block, or with a `step` of -1 those before it, nearest first.

    Those that touch no element are left out.
    """
    block = op.block.operations
    indices = range(len(block))
    # The bindings cannot step from an op. Each index is a walk in C++, so few are taken.
    position = bisect.bisect_left(indices, True, key=lambda n: not block[n].is_before_in_block(op))
    nearest = indices[position + 1 :] if step > 0 else indices[:position][::-1]
    return itertools.filterfalse(_is_inert, (block[n].operation for n in nearest[:_FURTHEST]))


def _is_inert(op: ir.Operation) -> bool:
    return op.name in _TOUCH_NO_ELEMENT or op.name.startswith(_SCALAR)


def changed_by(op: ir.Operation) -> list[ir.Value] | None:
    """The buffers that `op` writes or frees; None if it may be any."""
    if op.name in ("memref.copy", "memref.dealloc"):
        return [op.operands[-1]]
    structured = read_structured(op)
    is_known = op.name == "mublaslt.matmul" or (structured is not None and structured.is_pure)
    return [op.operands[n] for n in destinations(op)] if is_known and not op.results else None


def moved_by(reader: Reader, op: ir.Operation, layout: Layout) -> Node | None:
    """What `op` stores, if it is a fill, a copy or a broadcast."""
    if op.name == "memref.copy":
        source, target = op.operands
        is_plain = is_array(source) and not is_irregular(source)
        is_plain = is_plain and source.type.memory_space == target.type.memory_space
        return reader.operand(source, layout) if is_plain else None
    move = reader.structured(op)
    loops = None if move is None or move.body else move.loops_from(move.indices[-1], layout)
    if move is None or loops is None:
        return None
    operands = reader.operands(move, loops, {})
    nodes = None if operands is None else reader.evaluate(move, operands)
    return nodes[0] if nodes else None


def contents_at(
    reader: Reader, load: Node, now: ir.Operation, depth: int = _MOST_MOVES
) -> Contents | None:
    """What `load` reads just before `now`, in terms of buffers that still hold it then."""
    buffer = load.value if load.kind == "load" and depth else None
    if buffer is None or not any(changed_by(op) == [buffer] for op in users(buffer)):
        return None
    changed = [buffer]
    for op in neighbours(now, -1):
        outputs = changed_by(op)
        if outputs == [buffer] and (node := moved_by(reader, op, load.layout)):
            earlier = contents_at(reader, node, op, depth - 1)
            for found in filter(None, (earlier, Contents(node, ()))):
                if not may_overlap([found.node.value], changed):
                    return Contents(found.node, (op, *found.moves))
        if outputs is None or may_overlap(outputs, [buffer]):
            return None
        changed += outputs
    return None


def wanted_after(
    writer: ir.Operation, buffer: ir.Value, gone: Container[ir.Operation] = ()
) -> list[ir.Operation]:
    """The ops, apart from those `gone`, that may read what `writer` leaves in a temporary."""
    ignored = ("memref.dealloc", "memref.dim")
    others = [op for op in users(buffer) if op != writer and op not in gone]
    others = [op for op in others if op.name not in ignored]
    allocation = defining_op(buffer)
    if allocation is None or not is_local(buffer):
        return others
    if any(op.block != writer.block for op in (allocation, *others)):
        return others
    # Through a view, or a pointer that a callee has kept, any later op could read it.
    if any(changed_by(op) is None and op.is_before_in_block(writer) for op in others):
        return others
    later = sorted((op for op in others if writer.is_before_in_block(op)), key=InOrder)
    return list(itertools.takewhile(lambda op: not _overwrites(op, buffer), later))


def _overwrites(op: ir.Operation, buffer: ir.Value) -> bool:
    """Whether `op` writes all of `buffer`, and reads none of it."""
    if buffer not in (changed_by(op) or ()) or list(op.operands).count(buffer) != 1:
        return False
    structured, number = read_structured(op), list(op.operands).index(buffer)
    if structured is not None:
        return structured.is_elementwise and not structured.reads(number)
    return declared_effects(op, number) == Effect.WRITE
