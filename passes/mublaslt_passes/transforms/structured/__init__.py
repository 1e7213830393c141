"""The pass that spells out the triangular, symmetric and diagonal products."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.ops import DgmmOp, SymmOp, TrsmOp
from mublaslt_dialect.ops.structured_ops import StructuredOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder.snippet import Snippet
from mublaslt_passes.ir.traversal import describe_location, walk
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.transforms.structured.multiply import diagonal_multiply, symmetric_multiply
from mublaslt_passes.transforms.structured.solve import triangular_solve

_EXPANSIONS = {
    TrsmOp.OPERATION_NAME: triangular_solve,
    SymmOp.OPERATION_NAME: symmetric_multiply,
    DgmmOp.OPERATION_NAME: diagonal_multiply,
}


class ExpandStructured(ModulePass):
    """Expands `mublaslt.trsm`, `mublaslt.symm` and `mublaslt.dgmm` into linalg and matmuls.

    Dynamic sizes are checked. Run it before the conversion, which can then fold a diagonal into a
    neighbouring contraction.
    """

    name = "mublaslt-expand-structured"

    def run(self, module: ir.Operation) -> None:
        for found in walk(module, _EXPANSIONS):
            op = found.opview
            with ir.InsertionPoint(op), op.location:
                _guard_sizes(op)
                code = Snippet(op.named_operands)
                code.replace(op, [_EXPANSIONS[found.name](op, code)])


def _guard_sizes(op: StructuredOp) -> None:
    where = f"{describe_location(op.location)}: {op.OPERATION_NAME.partition('.')[2]}"
    sizes = builder.sizes_of(op.b)
    for name, operand in op.named_operands.items():
        if name == "b" or not isinstance(operand.type, ir.ShapedType):
            continue
        for axis, size in enumerate(builder.sizes_of(operand)):
            match = int(op.right) if name == "a" else axis
            message = f"{where}: the sizes of axis {axis} of {name} and axis {match} of b disagree"
            builder.require_equal(size, sizes[match], message)
