"""Finds the floats on which a decision rests: a comparison, a whole number or an extreme.

One rounding more or less changes a decision by far more than a rounding. So these values, and
those they are computed from, follow the source to the bit, and all their readers see the same.
"""

from __future__ import annotations

import itertools
from collections.abc import Set

from mlir import ir

from mublaslt_passes.ir.linalg_view import read_linalg
from mublaslt_passes.ir.traversal import defining_op, walk, yielded_in
from mublaslt_passes.ir.types import element_type

# The ops whose results move in steps, whatever uses them.
STEPS = frozenset(
    ("arith.fptosi", "arith.fptoui", "arith.bitcast", "arith.remf", "math.ceil", "math.floor",
     "math.round", "math.roundeven", "math.trunc", "complex.eq", "complex.neq", "tensor.bitcast")
)  # fmt: skip
EXTREMES = frozenset(("arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf"))
_TESTS = {"arith.cmpf", "math.isinf", "math.isnan", "math.isfinite", "math.isnormal"}
# In `x - max(x)` and `x / max(x)` the source may spell `x` twice.
_AGAINST_EXTREME = frozenset(("arith.subf", "arith.divf"))
_CANDIDATES = STEPS | _TESTS | EXTREMES | _AGAINST_EXTREME | {"arith.truncf", "linalg.softmax"}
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


def _decided_on(op: ir.Operation) -> list[ir.Value]:
    name, operands = op.name, list(op.operands)
    if name == "linalg.softmax":
        return operands[:1]
    if name == "arith.truncf":
        return operands if element_type(op.result).width <= 8 else []
    if name in EXTREMES:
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
            if walk(op, EXTREMES):
                return True
        elif _is_float(each) and (op is None or op.name.startswith(_PASSING_ON)):
            values += _sources(each)
    return False


def _is_float(value: ir.Value) -> bool:
    return isinstance(element_type(value), ir.FloatType | ir.ComplexType)


def _sources(value: ir.Value) -> list[ir.Value]:
    op = defining_op(value)
    if op is None:
        return _sources_of_argument(ir.BlockArgument(value))
    if view := read_linalg(op):
        return [] if view.reduces else [view.yielded[ir.OpResult(value).result_number]]
    if op.name.startswith("mublaslt.") or op.name == "linalg.softmax":
        return []
    return [*op.operands, *yielded_in(op)]


def _sources_of_argument(argument: ir.BlockArgument) -> list[ir.Value]:
    op, number = argument.owner.owner.operation, argument.arg_number
    if (view := read_linalg(op)) is None:
        return [] if op.name == "func.func" else [*op.operands, *yielded_in(op)]
    is_carried = number >= view.input_count and view.reduces
    carried = [view.yielded[number - view.input_count]] if is_carried else []
    return [view.operands[number], *carried]


def _reduces(op: ir.Operation) -> bool:
    return (view := read_linalg(op)) is not None and view.reduces
