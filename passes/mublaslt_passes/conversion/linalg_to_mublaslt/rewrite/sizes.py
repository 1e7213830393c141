"""Builds the sizes of dynamic dimensions, without keeping alive the tensors that have them."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.interfaces import destinations
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size, shape_of, shaped
from mublaslt_passes.ir.traversal import defining_op

from ..axes import Axis, Run, leaves, static_size


def dimension_size(value: ir.Value, dimension: int) -> Size:
    """Taken from where the size first arose, so that `value` itself is not used."""
    while (static := shape_of(value)[dimension]) is None:
        op = defining_op(value)
        if op is None or not isinstance(value.type, ir.RankedTensorType):
            break
        if (earlier := _same_shape(op, value)) is not None:
            value = earlier
        elif (size := _size_from(op, dimension)) is not None:
            return size
        else:
            break
    return builder.size_of(value, dimension) if static is None else static


def _same_shape(op: ir.Operation, result: ir.Value) -> ir.Value | None:
    if op.name.startswith(("linalg.", "mublaslt.")):
        return op.operands[destinations(op)[ir.OpResult(result).result_number]]
    if op.name == "tensor.cast" or op.name.startswith(("arith.", "math.", "complex.")):
        ranked = [v for v in op.operands if isinstance(v.type, ir.RankedTensorType)]
        return ranked[0] if ranked else None
    return None


def _size_from(op: ir.Operation, dimension: int) -> Size | None:
    operands = list(op.operands)
    if op.name in ("tensor.empty", "tensor.splat"):
        return operands[len(operands) - shape_of(op.result)[dimension:].count(None)]
    if op.name == "tensor.expand_shape":
        return builder.expanded_sizes(op)[dimension]
    if op.name == "tensor.collapse_shape":
        group = builder.reassociation(op)[dimension]
        return builder.product([dimension_size(operands[0], index) for index in group])
    if op.name != "tensor.reshape":
        return None
    shape_op = defining_op(operands[1])
    if shape_op is not None and shape_op.name == "tensor.from_elements":
        return builder.as_index(shape_op.operands[dimension])
    return builder.as_index(builder.element_at(operands[1], dimension))


def shape_sizes(value: ir.Value) -> list[Size]:
    return [dimension_size(value, dimension) for dimension in range(len(shape_of(value)))]


def empty_like(value: ir.Value) -> ir.Value:
    return shaped.empty_of(value.type, shape_sizes(value))


def run_size(run: Run) -> Size:
    static = static_size(run)
    if static is not None:
        return static
    remaining = list(leaves(run))
    whole: list[Axis] = []
    while remaining:
        axis = remaining[0]
        while axis.parent and set(leaves([axis.parent])) <= set(remaining):
            axis = axis.parent
        whole.append(axis)
        remaining = [other for other in remaining if other not in leaves([axis])]
    return builder.product([_axis_size(axis) for axis in whole])


def _axis_size(axis: Axis) -> Size:
    if axis.size is not None:
        return axis.size
    if axis.origin is not None:
        return dimension_size(*axis.origin)
    assert axis.parent is not None
    others = static_size(part for part in axis.parent.parts if part is not axis)
    return builder.arith("divui", _axis_size(axis.parent), others or 1)
