"""What can be known of a memref's contents from its users alone."""

from __future__ import annotations

from collections.abc import Iterable

from mlir import ir

from mublaslt_dialect.interfaces import Effect
from mublaslt_passes.ir.effects import ALLOCATIONS, ANY_EFFECT, accesses, base_of, is_memref
from mublaslt_passes.ir.linalg_view import Structured, read_structured
from mublaslt_passes.ir.traversal import defining_op


def is_local(value: ir.Value) -> bool:
    op = defining_op(value)
    return op is not None and op.name in ALLOCATIONS


def may_overlap(first: Iterable[ir.Value | None], second: Iterable[ir.Value | None]) -> bool:
    """Distinct arguments of a function are taken not to overlap, as in BLAS."""
    ones, others = ([_owner(v) for v in values if is_memref(v)] for values in (first, second))
    return any(one is None or other is None or one == other for one in ones for other in others)


def _owner(value: ir.Value) -> object:
    """Equal for two buffers that may overlap; None for one that may be any."""
    value = base_of(value)
    op = defining_op(value)
    if op is None:
        return value if value.owner.owner.operation.name == "func.func" else None
    if op.name == "memref.get_global":
        return str(op.attributes["name"])
    return value if op.name in ALLOCATIONS or op.name == "gpu.alloc" else None


def sole_writer(value: ir.Value, now: ir.Operation) -> Structured | None:
    """The op that gives a temporary its contents, if its inputs still hold theirs at `now`."""
    writers = _writers(value, now) if is_local(value) else None
    if writers is None or len(writers) != 1:
        return None
    op = read_structured(writers[0])
    if op is None or op.outputs != [value] or op.reads(op.input_count):
        return None
    if op.op.block != value.owner.operation.block or not _precedes_readers(op.op, value):
        return None
    for source in filter(is_memref, op.operands[:-1]):
        others = None if _owner(source) is None else _writers(base_of(source), now)
        if others is None or not all(_precedes(other, op.op) for other in others):
            return None
    return op


def _precedes(first: ir.Operation, second: ir.Operation) -> bool:
    return bool(first.block == second.block and first.is_before_in_block(second))


def _precedes_readers(writer: ir.Operation, value: ir.Value) -> bool:
    ops = [use.owner.operation for use in value.uses]
    return all(op == writer or op.name == "memref.dim" or _precedes(writer, op) for op in ops)


def _writers(buffer: ir.Value, now: ir.Operation) -> list[ir.Operation] | None:
    """The ops that write `buffer`; None if that cannot be told, or it is freed before `now`."""
    found = list(accesses(buffer))
    for op, effects in found:
        if effects == ANY_EFFECT or (Effect.FREE in effects and not _precedes(now, op)):
            return None
    return [op for op, effects in found if Effect.WRITE in effects]
