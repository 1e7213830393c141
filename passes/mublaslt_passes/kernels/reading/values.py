"""Reads MLIR's types, constants and affine expressions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir

from mublaslt_passes.ir.traversal import constant_parts
from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.elements import ELEMENTS, Element
from mublaslt_passes.kernels.algebra.nodes import Node, const


class Unsupported(Exception):
    """No kernel can express the operation, which is then left as it is."""


class Scalar(NamedTuple):
    element: Element
    parts: tuple[Node, ...]

    @property
    def node(self) -> Node:
        return self.parts[0]


def element_of(type: ir.Type) -> Element:
    """The type of a scalar, or of the elements of a tensor or memref."""
    if isinstance(type, ir.RankedTensorType | ir.MemRefType):
        if isinstance(type, ir.RankedTensorType) and type.encoding is not None:
            raise Unsupported
        type = type.element_type
    element = ELEMENTS.get(str(type))
    if element is None:
        raise Unsupported
    return element


def constant(op: ir.Operation | None, element: Element) -> tuple[Node, ...]:
    """The parts of a scalar or splat constant. Anything else has none."""
    return tuple(const(element.computed, part) for part in constant_parts(op)) if op else ()


def affine(expression: ir.AffineExpr, dims: Sequence[Node], symbols: Sequence[Node] = ()) -> Node:
    if isinstance(expression, ir.AffineDimExpr):
        return dims[int(expression.position)]
    if isinstance(expression, ir.AffineConstantExpr):
        return indices.index(expression.value)
    if isinstance(expression, ir.AffineSymbolExpr):
        if expression.position >= len(symbols):
            raise Unsupported
        return symbols[int(expression.position)]
    operands = ir.AffineBinaryExpr(expression)
    left, right = affine(operands.lhs, dims, symbols), affine(operands.rhs, dims, symbols)
    if isinstance(expression, ir.AffineAddExpr):
        return indices.plus(left, right)
    if isinstance(expression, ir.AffineMulExpr):
        return indices.times(left, right)
    divisor = indices.static(right)
    if divisor is None or divisor < 1:
        raise Unsupported
    if isinstance(expression, ir.AffineModExpr):
        return indices.remainder(left, divisor)
    if isinstance(expression, ir.AffineFloorDivExpr):
        return indices.quotient(left, divisor)
    return indices.ceil_quotient(left, divisor)
