"""Where a product's weights come from."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir.discardable import FROZEN
from mublaslt_passes.ir.functions import argument_attributes
from mublaslt_passes.ir.tensor_views import VIEWS
from mublaslt_passes.ir.traversal import children, defining_op

_MOVABLE = {*VIEWS, "tensor.empty", "arith.constant", "linalg.transpose", "linalg.generic"}
_MOST_STEPS = 6  # From an argument to a weight.


def ops_to_hoist(op: MatmulOp, first: MatmulOp) -> list[ir.Operation] | None:
    """What must move before `first` for the op's weights to exist there. None if it cannot."""
    found: list[ir.Operation] = []

    def visit(value: ir.Value, depth: int = _MOST_STEPS) -> bool:
        source = defining_op(value)
        if source is None or source in found or source.block != first.operation.block:
            return True
        if source.is_before_in_block(first):
            return True
        can_move = (
            depth > 0
            and _is_movable(source)
            and all(visit(each, depth - 1) for each in source.operands)
        )
        found.append(source)
        return can_move

    weights = [value for value in (op.b, op.bias) if value is not None]
    return found if all(map(visit, weights)) else None


def _is_movable(op: ir.Operation) -> bool:
    """Whether it has no effect, and relies on no check that comes before it."""
    types = [value.type for value in (*op.operands, *op.results)]
    if op.name not in _MOVABLE:
        return False
    if op.name != "arith.constant" and not all(
        isinstance(each, ir.RankedTensorType) and each.has_static_shape for each in types
    ):
        return False
    inside = list(children(op))
    sources = [defining_op(value) for each in inside for value in each.operands]
    return all(each.name.startswith(("arith.", "linalg.yield")) for each in inside) and all(
        source is None or source.block != op.block for source in sources
    )


def never_changes(value: ir.Value, reader: MatmulOp, depth: int = _MOST_STEPS) -> bool:
    function = reader.operation.parent
    if function.name != "func.func":
        return False  # A kernel in a loop or a branch runs each time.
    if (op := defining_op(value)) is not None:
        return (
            depth > 0
            and _is_movable(op)
            and all(never_changes(each, reader, depth - 1) for each in op.operands)
        )
    is_argument = value.owner == function.regions[0].blocks[0]
    return (
        is_argument and FROZEN in argument_attributes(function)[ir.BlockArgument(value).arg_number]
    )
