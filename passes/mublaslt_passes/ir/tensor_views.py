"""Follows a tensor through its reshapes and slices."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir.traversal import defining_op, final_uses, users

VIEWS = {"tensor.collapse_shape", "tensor.expand_shape", "tensor.cast", "tensor.extract_slice"}


def identity(value: ir.Value) -> tuple[object, ...]:
    """Equal for two spellings of one view."""
    op = defining_op(value)
    if op is None or op.name not in VIEWS:
        return "", value
    attributes = tuple(op.attributes[name] for name in op.attributes)
    return op.name, value.type, attributes, *map(identity, op.operands)


def origin(value: ir.Value) -> ir.Value:
    """The tensor of which it is a view, or itself."""
    while (op := defining_op(value)) is not None and op.name in VIEWS:
        value = op.operands[0]
    return value


def count_readers(value: ir.Value) -> int:
    """Its uses and those of its views, other than to make a view."""
    return sum(1 for _ in final_uses(value, lambda op, _: op.results if op.name in VIEWS else None))


def escapes(value: ir.Value) -> bool:
    """Whether a part of a wider result would have to be copied to stand for `value`."""
    return any(
        escapes(op.result)
        if op.name in VIEWS
        else not op.name.startswith(("linalg.", "tensor.", "mublaslt.", "arith.", "math."))
        for op in users(value)
    )
