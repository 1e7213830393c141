"""Checks the indices of scatters ahead of all other work.

A call on a device waits for its last check. One in the last layer would make it wait for them all.
"""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.discardable import EARLY, SKIPS_OUTSIDE
from mublaslt_passes.ir.effects import is_memref
from mublaslt_passes.ir.products import may_contract
from mublaslt_passes.ir.traversal import defining_op, describe_location, walk
from mublaslt_passes.module_pass import ModulePass

_MOVABLE = ("arith.", "math.", "affine.apply", "tensor.", "linalg.")
_UPDATES = ("tensor.scatter", "tensor.insert_slice", "tensor.insert")
_MOST_MOVED = 64


class GuardScatters(ModulePass):
    """Checks the indices of each `tensor.scatter` in an op of its own, as early as it can.

    Scatters that have the same indices and limits share one check. A check that is already
    marked `mublaslt.early` moves in the same way.
    """

    name = "mublaslt-guard-scatters"

    def run(self, module: ir.Operation) -> None:
        checked = set()
        marks: dict[ir.Block, ir.Operation] = {}

        def move_early(check: ir.Operation) -> None:
            if check.block not in marks:
                with ir.InsertionPoint.at_block_begin(check.block), check.location:
                    marks[check.block] = builder.constant(0).owner.operation
            _move_before(marks[check.block], check)

        for op in [each for each in walk(module, {"linalg.generic"}) if EARLY in each.attributes]:
            move_early(op)
        for op in walk(module, {"tensor.scatter"}):
            if SKIPS_OUTSIDE in op.attributes:
                continue
            op.attributes[SKIPS_OUTSIDE] = ir.UnitAttr.get()
            whole, table = _first_state(op.operands[1]), op.operands[2]
            axes, shape = list(op.attributes["scatter_dims"]), builder.shape_of(whole)
            key = op.block, table, *(shape[axis] or (whole, axis) for axis in axes)
            if key in checked:
                continue
            checked.add(key)
            with ir.InsertionPoint(op), op.location:
                move_early(_check(op, whole, axes))
        for mark in marks.values():
            mark.erase()


def _first_state(tensor: ir.Value) -> ir.Value:
    while (op := defining_op(tensor)) and op.name in _UPDATES:
        tensor = op.operands[1]
    return tensor


def _check(scatter: ir.Operation, whole: ir.Value, axes: list[int]) -> ir.Operation:
    table = scatter.operands[2]
    limits = [builder.as_value(builder.size_of(whole, axis)) for axis in axes]
    sizes = builder.sizes_of(table)[:-1]
    loops = [ir.AffineDimExpr.get(loop) for loop in range(len(sizes))]
    coordinates = (ir.AffineConstantExpr.get(number) for number in range(len(axes)))
    maps = [ir.AffineMap.get(len(loops), 0, [*loops, last]) for last in coordinates]
    verdicts = shaped.empty(sizes, ir.IntegerType.get_signless(1))
    maps.append(ir.AffineMap.get_identity(len(loops)))
    check = shaped.generic([table] * len(axes), [verdicts], maps)
    check.attributes[EARLY] = ir.UnitAttr.get()
    body, where = check.regions[0].blocks[0], describe_location(scatter.location)
    with ir.InsertionPoint(body):
        for axis, index, limit in zip(axes, body.arguments, limits, strict=False):
            inside = builder.compare("ult", builder.as_index(index), limit)
            builder.require(inside, f"{where}: scatter: an index is out of range on axis {axis}")
        builder.do("linalg.yield", inside)
    return check.operation


def _move_before(mark: ir.Operation, check: ir.Operation) -> None:
    """Moves the check with all that it needs, unless that is much work, or touches memory."""
    needed, pending = [check], [check]
    while pending:
        for value in (each for inner in walk(pending.pop()) for each in inner.operands):
            op = defining_op(value)
            if is_memref(value):
                return
            if op is None or op.block != mark.block or op in needed or op.is_before_in_block(mark):
                continue
            if len(needed) > _MOST_MOVED or may_contract(op) or not op.name.startswith(_MOVABLE):
                return
            needed.append(op)
            pending.append(op)
    for op in sorted(needed, key=lambda op: sum(x.is_before_in_block(op) for x in needed)):
        op.move_before(mark)
