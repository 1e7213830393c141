"""Erases the ops whose values no longer have a reader."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shape_of
from mublaslt_passes.ir.linalg_view import read_structured
from mublaslt_passes.ir.products import may_contract
from mublaslt_passes.ir.traversal import defining_op, users

from ..read.aliasing import is_local
from ..read.chain import InOrder
from ..read.contents import wanted_after
from ..read.reader import RESHAPES
from ..read.uses import is_shape_use
from .destinations import fresh_destination
from .sizes import dimension_size

_TRIVIAL = frozenset({"tensor.empty", "tensor.dim", "arith.constant", "tensor.from_elements"})


def identity(op: ir.Operation) -> Hashable:
    """A key for an op with a result or a body. Its own hash changes when its operands do."""
    key: Hashable = op.results[0] if len(op.results) else op.regions[0].blocks[0]
    return key


def sweep(ops: Iterable[ir.Operation], spared: Container[Hashable]) -> None:
    """Erases each of `ops` that nothing reads, and then the producers that only those read."""
    pending = {identity(op): op for op in ops}
    while pending:
        key, op = pending.popitem()
        if key in spared or not _is_dead(op):
            continue
        for result in op.results:
            _redirect_shape_uses(result, pending)
        producers = [defining_op(value) for value in op.operands]
        op.erase()
        pending.update((identity(producer), producer) for producer in producers if producer)


def _is_dead(op: ir.Operation) -> bool:
    uses = (use for result in op.results for use in result.uses)
    if op.name in _TRIVIAL:
        return next(uses, None) is None
    if not len(op.results) or not isinstance(op.results[0].type, ir.RankedTensorType):
        return False
    if not all(is_shape_use(use.owner.operation, use.operand_number) for use in uses):
        return False
    if op.name in RESHAPES or op.name == "tensor.splat":
        return True
    structured = read_structured(op)
    return structured is not None and structured.is_pure


def _redirect_shape_uses(value: ir.Value, pending: dict[Hashable, ir.Operation]) -> None:
    for user, number in [(use.owner.operation, use.operand_number) for use in value.uses]:
        with ir.InsertionPoint(user), user.location:
            dimension = (
                builder.constant_value(user.operands[1]) if user.name == "tensor.dim" else None
            )
            if dimension is not None and 0 <= dimension < len(shape_of(value)):
                size = builder.as_value(dimension_size(value, dimension))
                user.result.replace_all_uses_with(size)
            else:
                user.operands[number] = fresh_destination(value)
                continue
        pending.pop(identity(user), None)
        user.erase()


def sweep_moves(moves: Iterable[ir.Operation]) -> list[ir.Value]:
    """Erases those that store in a temporary what nothing reads, and returns their operands."""
    operands: list[ir.Value] = []
    for op in sorted(moves, key=InOrder, reverse=True):
        if is_local(buffer := op.operands[-1]) and not wanted_after(op, buffer):
            operands += op.operands
            op.erase()
    return operands


def sweep_buffers(buffers: Iterable[ir.Value]) -> None:
    """Erases each temporary of `buffers` that nothing reads, with the ops that write it."""
    pending = dict.fromkeys(filter(is_local, buffers))
    while pending:
        buffer, _ = pending.popitem()
        ops = list(dict.fromkeys(users(buffer)))
        if not all(op.name == "memref.dealloc" or _only_writes(op, buffer) for op in ops):
            continue
        sources = [value for op in ops for value in op.operands if value != buffer]
        for op in (*ops, buffer.owner.operation):
            op.erase()
        pending.update(dict.fromkeys(filter(is_local, sources)))


def _only_writes(op: ir.Operation, buffer: ir.Value) -> bool:
    structured = read_structured(op)
    if structured is None or not (structured.is_pure and structured.is_elementwise):
        return False
    return structured.outputs == [buffer] and not may_contract(op)
