"""`mublaslt.attention`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mlir import ir

from mublaslt_dialect.ops.view import DefinedOp, builds, create


class AttentionOp(DefinedOp):
    """Two products with a softmax between them."""

    OPERATION_NAME = "mublaslt.attention"


@builds(AttentionOp)
def attention(
    query: ir.Value,
    key: ir.Value,
    value: ir.Value,
    out: ir.Value,
    extras: Sequence[ir.Value] = (),
    **keywords: Any,
) -> AttentionOp:
    """Builds a `mublaslt.attention`, whose block the caller fills and ends with a yield."""
    op = create(AttentionOp, query=query, key=key, value=value, extras=extras, out=out, **keywords)
    with op.context, op.location:
        indices = [ir.IndexType.get()] * op.out.type.rank
        elements = [getattr(extra.type, "element_type", extra.type) for extra in op.extras]
        op.regions[0].blocks.append(ir.F32Type.get(), *indices, *elements)
    return op
