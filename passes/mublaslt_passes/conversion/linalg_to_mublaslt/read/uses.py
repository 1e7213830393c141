"""Who reads a tensor's elements, as opposed to its shape."""

from __future__ import annotations

from collections.abc import Iterator

from mlir import ir

from mublaslt_passes.ir.linalg_view import read_structured
from mublaslt_passes.ir.products import may_contract
from mublaslt_passes.ir.traversal import final_uses

from .reader import RESHAPES, Reader


def is_shape_use(user: ir.Operation, number: int) -> bool:
    """Whether operand `number` of `user` could be any tensor of that shape."""
    if user.name == "tensor.dim":
        return True
    if not user.name.startswith("linalg.") or number < len(user.operands) - len(user.results):
        return False
    op = read_structured(user)
    return op is not None and op.is_elementwise and not op.reads(number)


def readers(value: ir.Value) -> list[ir.Operation]:
    """The ops that use the elements of `value`, each once."""
    uses = [(use.owner.operation, use.operand_number) for use in value.uses]
    return list(dict.fromkeys(user for user, number in uses if not is_shape_use(user, number)))


def consumers(reader: Reader, value: ir.Value) -> Iterator[ir.Operation]:
    """The readers of `value`, looking through reshapes, transposes and broadcasts."""

    def handed_on(op: ir.Operation, number: int) -> list[ir.Value] | None:
        if is_shape_use(op, number):
            return []
        return [op.results[0]] if _only_moves(reader, op) else None

    return (op for op, _ in final_uses(value, handed_on))


def is_matmul(op: ir.Operation) -> bool:
    return op.name == "mublaslt.matmul" or may_contract(op)


def _only_moves(reader: Reader, op: ir.Operation) -> bool:
    if op.name in RESHAPES:
        return True
    structured = reader.structured(op) if len(op.results) == 1 else None
    return structured is not None and not structured.body and structured.is_elementwise
