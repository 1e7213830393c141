"""Finds the floats on which a decision rests: a comparison, a whole number or an extreme.

One rounding more or less changes a decision by far more than a rounding. So these values, and
those they are computed from, follow the source to the bit, and all their readers see the same.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Set

from mlir import ir
from mlir.dialects import linalg

from mublaslt_passes.ir.traversal import defining_op, walk

_DISCONTINUOUS = frozenset(
    ("arith.cmpf", "arith.fptosi", "arith.fptoui", "arith.bitcast", "arith.remf", "math.ceil",
     "math.floor", "math.round", "math.roundeven", "math.trunc", "math.isinf", "math.isnan",
     "math.isfinite", "math.isnormal", "complex.eq", "complex.neq", "tensor.bitcast")
)  # fmt: skip
_EXTREMES = frozenset(("arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf"))
# In `x - max(x)` and `x / max(x)` the source may spell `x` twice.
_AGAINST_EXTREME = frozenset(("arith.subf", "arith.divf"))
_CANDIDATES = _DISCONTINUOUS | _EXTREMES | _AGAINST_EXTREME | {"arith.truncf", "linalg.softmax"}
_PASSING_ON = ("linalg.", "tensor.", "arith.extf", "arith.truncf", "arith.select")
_LONGEST_SEARCH = 32


def decisive_values(function: ir.Operation) -> Set[ir.Value]:
    """Scalars and tensors alike. A matmul or a reduction is computed once, and ends the search."""
    pending = [value for op in walk(function, _CANDIDATES) for value in _decided_on(op)]
    found: set[ir.Value] = set()
    while pending:
        value = pending.pop()
        if value not in found and _is_float(value):
            found.add(value)
            pending += _sources(value)
    return found


def _element(value: ir.Value) -> ir.Type:
    type = value.type
    return type.element_type if isinstance(type, ir.ShapedType) else type


def _decided_on(op: ir.Operation) -> list[ir.Value]:
    name, operands = op.name, list(op.operands)
    if name == "linalg.softmax":
        return operands[:1]
    if name == "arith.truncf":
        return operands if _element(op.result).width <= 8 else []
    if name in _EXTREMES:
        parent = op.parent
        while parent.name == "scf.if":
            parent = parent.parent
        return operands if _reduces(parent) else []
    if name in _AGAINST_EXTREME:
        pairs = zip(operands, operands[::-1], strict=True)
        return [value for value, other in pairs if _is_extreme(other)]
    return operands


def _is_extreme(value: ir.Value) -> bool:
    """Whether it is the result of a reduction to an extreme, perhaps moved or converted."""
    values = [value]
    for each in itertools.islice(values, _LONGEST_SEARCH):
        op = defining_op(each)
        if op is not None and _reduces(op):
            if walk(op, _EXTREMES):
                return True
        elif _is_float(each) and (op is None or op.name.startswith(_PASSING_ON)):
            values += _sources(each)
    return False


def _is_float(value: ir.Value) -> bool:
    return isinstance(_element(value), ir.FloatType | ir.ComplexType)


def _sources(value: ir.Value) -> list[ir.Value]:
    op = defining_op(value)
    if op is None:
        return _sources_of_argument(ir.BlockArgument(value))
    if op.name.startswith("mublaslt.") or op.name == "linalg.softmax" or _reduces(op):
        return []
    if _is_structured(op):
        return [list(_yielded(op))[ir.OpResult(value).result_number]]
    return [*op.operands, *_yielded(op)]


def _sources_of_argument(argument: ir.BlockArgument) -> list[ir.Value]:
    op = argument.owner.owner.operation
    if op.name == "func.func":
        return []
    operands, yielded = list(op.operands), list(_yielded(op))
    if not _is_structured(op):
        return operands + yielded
    number = argument.arg_number
    result = number - (len(operands) - len(yielded))
    is_carried = result >= 0 and _reduces(op)
    return [operands[number], yielded[result]] if is_carried else [operands[number]]


def _yielded(op: ir.Operation) -> Iterator[ir.Value]:
    for block in (block for region in op.regions for block in region.blocks):
        if count := len(block.operations):
            yield from block.operations[count - 1].operands


def _is_structured(op: ir.Operation) -> bool:
    return bool(op.name.startswith("linalg.") and len(op.regions) == 1)


def _reduces(op: ir.Operation) -> bool:
    """Whether it is a structured op with a loop, not of one step, that its result lacks."""
    attributes = linalg.get_indexing_maps(op) if _is_structured(op) else None
    if not attributes:
        return False
    maps = [list(ir.AffineMapAttr(attribute).value.results) for attribute in attributes]
    return any(
        isinstance(expression, ir.AffineDimExpr)
        and expression not in maps[-1]
        and operand.type.shape[axis] != 1
        for operand, expressions in zip(op.operands, maps, strict=True)
        for axis, expression in enumerate(expressions)
    )
