"""How long each buffer is needed."""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir

from mublaslt_passes.ir.effects import is_memref

_LEAVE_FUNCTION = {"func.return", "cf.br", "cf.cond_br", "cf.switch"}
_LEAVE_REGION = {"scf.yield", "scf.condition", "affine.yield", "memref.alloca_scope.return"}
_LOSE_TRACK = {"memref.dealloc", "memref.extract_aligned_pointer_as_index", "memref.realloc"}


@dataclass(frozen=True)
class Lifetime:
    """A buffer that lives from op `first` of its block to op `last`, which is `last_user`."""

    alloc: ir.Operation
    first: int
    last: int
    last_user: ir.Operation
    aliases: set[ir.Value]  # The buffer, and whatever may be a view of it.


def lifetimes(block: ir.Block) -> list[Lifetime]:
    """Those of the block's own buffers that die inside it, in program order."""
    ops = [op.operation for op in block.operations]
    # Ops hash by their structure, so equal allocs would collide. They use no buffer anyway.
    positions = {op: position for position, op in enumerate(ops) if op.name != "memref.alloc"}
    found = []
    for first, op in enumerate(ops):
        if op.name == "memref.alloc" and (uses := _follow_uses(op, first, positions)):
            last, aliases = uses
            found.append(Lifetime(op, first, last, ops[last], aliases))
    return found


def _follow_uses(
    alloc: ir.Operation, first: int, positions: dict[ir.Operation, int]
) -> tuple[int, set[ir.Value]] | None:
    last = first
    pending, seen = [alloc.result], {alloc.result}
    while pending:
        for use in pending.pop().uses:
            user = use.owner.operation
            if user.name in _LOSE_TRACK or user.name in _LEAVE_FUNCTION:
                return None
            if user.name in _LEAVE_REGION and user in positions:
                return None
            outer: ir.Operation | None = user
            while outer is not None and outer not in positions:
                outer = outer.parent
            if outer is None:
                return None
            last = max(last, positions[outer])
            # Whatever memrefs the op gives, from whatever depth, may be views of this buffer.
            aliases = set(filter(is_memref, outer.results))
            pending += aliases - seen
            seen |= aliases
    return last, seen
