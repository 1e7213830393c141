"""`mublaslt.attention`."""

from __future__ import annotations

from typing import Any

from mlir import ir

from mublaslt_dialect.ops.matmul_op import _permutation
from mublaslt_dialect.ops.view import Field, has_flag


class AttentionOp(ir.OpView):
    OPERATION_NAME = "mublaslt.attention"
    query = property(lambda s: s.operands[0])
    key = property(lambda s: s.operands[1])
    value = property(lambda s: s.operands[2])
    extras = property(lambda s: list(s.operands)[3:-1])
    out = property(lambda s: list(s.operands)[-1])
    permute_query = Field(_permutation)
    permute_key = Field(_permutation)
    permute_value = Field(_permutation)
    permute_out = Field(_permutation)
    zero_masked_rows = Field(has_flag)


def attention(query, key, value, out, extras=(), **kw: Any):
    attrs = {
        k: ir.UnitAttr.get() if v is True else ir.DenseI64ArrayAttr.get(v)
        for k, v in kw.items()
        if v
    }
    op = ir.Operation.create(
        "mublaslt.attention", [out.type], [query, key, value, *extras, out], attrs, regions=1
    )
    elements = [getattr(x.type, "element_type", x.type) for x in extras]
    op.regions[0].blocks.append(ir.F32Type.get(), *[ir.IndexType.get()] * out.type.rank, *elements)
    return op.opview
