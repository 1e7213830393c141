"""`mublaslt.trsm`, `mublaslt.symm` and `mublaslt.dgmm`. Their meanings are in docs/dialect.md."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

from mlir import ir

from mublaslt_dialect.ops.view import Field, create, has_flag, segment_sizes

_SYMM_OPERANDS = ("a", "b", "c", "alpha", "beta", "d")


def _required(op: ir.OpView, name: str) -> ir.Value:
    return cast(StructuredOp, op).named_operands[name]


def _optional(op: ir.OpView, name: str) -> ir.Value | None:
    return cast(StructuredOp, op).named_operands.get(name)


class StructuredOp(ir.OpView):
    """A product with a structured matrix `a`. Its properties are the arguments of its builder."""

    a = Field(_required)
    b = Field(_required)
    d = Field(_required)
    right = Field(has_flag)

    @property
    def named_operands(self) -> dict[str, ir.Value]:
        """The operands that are present, in order."""
        names = ("a", "b", "alpha", "d") if len(self.operands) == 4 else ("a", "b", "d")
        return dict(zip(names, self.operands, strict=True))


class TrsmOp(StructuredOp):
    """Solves a triangular system."""

    OPERATION_NAME = "mublaslt.trsm"

    alpha = Field(_optional)
    upper = Field(has_flag)
    transpose = Field(has_flag)
    unit_diagonal = Field(has_flag)


class SymmOp(StructuredOp):
    """Multiplies by a symmetric matrix."""

    OPERATION_NAME = "mublaslt.symm"

    c = Field(_optional)
    alpha = Field(_optional)
    beta = Field(_optional)
    upper = Field(has_flag)

    @property
    def named_operands(self) -> dict[str, ir.Value]:
        sizes = zip(_SYMM_OPERANDS, segment_sizes(self), strict=True)
        return dict(zip((name for name, size in sizes if size), self.operands, strict=True))


class DgmmOp(StructuredOp):
    """Multiplies by a diagonal matrix."""

    OPERATION_NAME = "mublaslt.dgmm"


def trsm(
    a: ir.Value,
    b: ir.Value,
    d: ir.Value,
    *,
    alpha: ir.Value | float | None = None,
    right: bool = False,
    upper: bool = False,
    transpose: bool = False,
    unit_diagonal: bool = False,
    loc: ir.Location | None = None,
    ip: ir.InsertionPoint | None = None,
) -> TrsmOp:
    """Builds a `mublaslt.trsm`. A number as `alpha` becomes a constant."""
    flags = _flags(d, right=right, upper=upper, transpose=transpose, unit_diagonal=unit_diagonal)
    operands = [a, b, *_factor(alpha, d, loc, ip), d]
    return cast(TrsmOp, _create(TrsmOp.OPERATION_NAME, operands, flags, loc, ip))


def symm(
    a: ir.Value,
    b: ir.Value,
    d: ir.Value,
    *,
    c: ir.Value | None = None,
    alpha: ir.Value | float | None = None,
    beta: ir.Value | float | None = None,
    right: bool = False,
    upper: bool = False,
    loc: ir.Location | None = None,
    ip: ir.InsertionPoint | None = None,
) -> SymmOp:
    """Builds a `mublaslt.symm`. A number as `alpha` or `beta` becomes a constant."""
    factors = [_factor(each, d, loc, ip) for each in (alpha, beta)]
    segments = [[a], [b], [] if c is None else [c], *factors, [d]]
    flags = _flags(d, right=right, upper=upper)
    return cast(SymmOp, create(SymmOp.OPERATION_NAME, segments, [d], flags, loc, ip))


def dgmm(
    a: ir.Value,
    b: ir.Value,
    d: ir.Value,
    *,
    right: bool = False,
    loc: ir.Location | None = None,
    ip: ir.InsertionPoint | None = None,
) -> DgmmOp:
    """Builds a `mublaslt.dgmm`, whose `a` is the diagonal."""
    return cast(DgmmOp, _create(DgmmOp.OPERATION_NAME, [a, b, d], _flags(d, right=right), loc, ip))


def _flags(d: ir.Value, **flags: bool) -> dict[str, ir.Attribute]:
    return {name: ir.UnitAttr.get(d.context) for name, is_set in flags.items() if is_set}


def _factor(
    factor: ir.Value | float | None,
    d: ir.Value,
    loc: ir.Location | None,
    ip: ir.InsertionPoint | None,
) -> list[ir.Value]:
    if factor is None:
        return []
    if isinstance(factor, ir.Value):
        return [factor]
    element = ir.ShapedType(d.type).element_type
    value = {"value": ir.FloatAttr.get(element, factor, loc=loc)}
    constant = ir.Operation.create("arith.constant", [element], attributes=value, loc=loc, ip=ip)
    return [constant.result]


def _create(
    name: str,
    operands: list[ir.Value],
    flags: Mapping[str, ir.Attribute],
    loc: ir.Location | None,
    ip: ir.InsertionPoint | None,
) -> ir.OpView:
    """Builds an op that has no operand segments, and whose last operand is its destination."""
    of_type = operands[-1].type
    results = [of_type] if isinstance(of_type, ir.RankedTensorType) else []
    return ir.Operation.create(name, results, operands, dict(flags), loc=loc, ip=ip).opview
