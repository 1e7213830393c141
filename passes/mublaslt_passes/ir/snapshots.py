"""Keeps a tensor that is computed from a memref from seeing later writes to that memref.

Fusion computes a tensor where it is used, which may be after such a write.
"""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.interfaces import Effect
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.effects import accesses, base_of
from mublaslt_passes.ir.traversal import final_uses, walk

_TO_TENSOR = "bufferization.to_tensor"


def snapshot(buffer: ir.Value, of_type: ir.Type) -> ir.Value:
    """A tensor of what `buffer` holds now."""
    copy = shaped.buffer_like(buffer)
    builder.do("memref.copy", buffer, copy)
    return builder.build(_TO_TENSOR, of_type, copy, restrict=True, writable=True)


def snapshot_overwritten_tensors(module: ir.Operation) -> None:
    """The tensor itself stays a view, since torch-mlir makes it first and fills the memref then."""
    for view in walk(module, {_TO_TENSOR}):
        writes = _writes(view) if shaped.is_tensor(view.result) else []
        for user, number in [(use.owner.operation, use.operand_number) for use in view.result.uses]:
            reader = _beside(view, user)
            if reader is not None and any(_outlives(reader, write) for write in writes):
                with ir.InsertionPoint(reader), view.location:
                    user.operands[number] = snapshot(view.operands[0], view.result.type)


def _writes(view: ir.Operation) -> list[ir.Operation]:
    return [
        op
        for op, effect in accesses(base_of(view.operands[0]))
        if effect & (Effect.WRITE | Effect.FREE) and op.name != _TO_TENSOR
    ]


def _outlives(reader: ir.Operation, write: ir.Operation) -> bool:
    """Whether `write` comes between `reader` and a use of a tensor that is computed from it."""
    limit = _beside(reader, write)
    if limit is None or not reader.is_before_in_block(limit):
        return False

    def computed(user: ir.Operation, _: int) -> list[ir.Value] | None:
        op = _beside(reader, user)
        if op is None or not op.is_before_in_block(limit):
            return None
        return list(filter(shaped.is_tensor, op.results))

    results = filter(shaped.is_tensor, reader.results)
    return any(user != write for each in results for user, _ in final_uses(each, computed))


def _beside(anchor: ir.Operation, op: ir.Operation) -> ir.Operation | None:
    """The op of the anchor's block that is `op` or holds it, if there is one."""
    while op.block != anchor.block:
        op = op.parent
        if op.parent is None:
            return None
    return op
