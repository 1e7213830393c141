"""`mublaslt.trsm`, `mublaslt.symm` and `mublaslt.dgmm`. Their meanings are in docs/dialect.md."""

from __future__ import annotations

from typing import Any

from mlir import ir

from mublaslt_dialect.ops.view import ProductOp, builds, create, is_value


class StructuredOp(ProductOp):
    """A product with a structured matrix `a`."""


class TrsmOp(StructuredOp):
    """Solves a triangular system."""

    OPERATION_NAME = "mublaslt.trsm"


class SymmOp(StructuredOp):
    """Multiplies by a symmetric matrix."""

    OPERATION_NAME = "mublaslt.symm"


class DgmmOp(StructuredOp):
    """Multiplies by a diagonal matrix."""

    OPERATION_NAME = "mublaslt.dgmm"


@builds(TrsmOp)
def trsm(a: ir.Value, b: ir.Value, d: ir.Value, **keywords: Any) -> TrsmOp:
    """Builds a `mublaslt.trsm`. A number as `alpha` becomes a constant."""
    return create(TrsmOp, a=a, b=b, d=d, **_with_constants(keywords, d))


@builds(SymmOp)
def symm(a: ir.Value, b: ir.Value, d: ir.Value, **keywords: Any) -> SymmOp:
    """Builds a `mublaslt.symm`. A number as `alpha` or `beta` becomes a constant."""
    return create(SymmOp, a=a, b=b, d=d, **_with_constants(keywords, d))


@builds(DgmmOp)
def dgmm(a: ir.Value, b: ir.Value, d: ir.Value, **keywords: Any) -> DgmmOp:
    """Builds a `mublaslt.dgmm`, whose `a` is the diagonal."""
    return create(DgmmOp, a=a, b=b, d=d, **keywords)


def _with_constants(keywords: dict[str, Any], d: ir.Value) -> dict[str, Any]:
    loc, ip = keywords.get("loc"), keywords.get("ip")
    for name in ("alpha", "beta"):
        if keywords.get(name) is not None and not is_value(keywords[name]):
            element = ir.ShapedType(d.type).element_type
            value = {"value": ir.FloatAttr.get(element, keywords[name], loc=loc)}
            keywords[name] = ir.Operation.create(
                "arith.constant", [element], attributes=value, loc=loc, ip=ip
            )
    return keywords
