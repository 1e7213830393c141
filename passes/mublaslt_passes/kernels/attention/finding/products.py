"""Reads a block with its products, in linalg or as `mublaslt.matmul`, as expressions too."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, cast

from mlir import ir

from mublaslt_dialect.definitions import FORWARD, GATED
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import COLUMN, ONE, ZERO, Node, node, ordered
from mublaslt_passes.kernels.attention.finding.softmax_form import bare
from mublaslt_passes.kernels.attention.views import is_plain_read
from mublaslt_passes.kernels.reading.reader import Reader
from mublaslt_passes.kernels.reading.values import Unsupported, element_of
from mublaslt_passes.kernels.tensors import Tensor, axes_of
from mublaslt_passes.target.activations import Gate

FLOATS = ("f32", "f16", "bf16")
_READABLE = {"a", "b", "c", "bias", "alpha", "beta", "scale_a", "scale_b", "d"}


class Product(NamedTuple):
    """A sum of `left * right`, somewhere in an expression."""

    total: Node
    left: Node
    right: Node


def product_in(expression: Node) -> Product | None:
    totals = [n for n in ordered([expression]) if n.op == "reduce"]
    if len(totals) != 1 or totals[0].attr != "addf":
        return None
    term = bare(totals[0].args[0])
    if term.op != "mulf" or not all(is_plain_read(n) and n.depends & COLUMN for n in term.args):
        return None
    return Product(totals[0], *term.args)


def is_product(tensor: Tensor) -> bool:
    return tensor.reduces is not None and product_in(tensor.parts[0]) is not None


class ProductReader(Reader):
    keeps_rows_whole = True

    def _read(self, op: ir.Operation) -> None:
        if op.name == MatmulOp.OPERATION_NAME and _is_readable(op.opview):
            self._bind([self._matmul(op.opview)])
        else:
            super()._read(op)

    def _matmul(self, op: MatmulOp) -> Tensor:
        shape = self.shape(self.tensor(op.d))
        *batch, row, column = _permuted(axes_of(shape), op.permute_d)
        depths = _permuted(self.shape(self.tensor(op.a)), op.permute_a)
        counter = indices.variable(COLUMN, depths[-2 if op.transpose_a else -1])
        if counter is ZERO:
            raise Unsupported

        stored = element_of(op.d.type)
        # f64 is read too, so that the report can say why it is not fused.
        types = ("f64",) if stored.name == "f64" else FLOATS

        def element(value: ir.Value, where: Sequence[Node], order: Sequence[int] | None) -> Node:
            tensor = self.tensor(value)
            if tensor.element.name not in types:
                raise Unsupported
            places = [ZERO] * len(tensor.shape)
            for axis, place in zip(
                order or range(len(places)), where[-len(places) :], strict=False
            ):
                if tensor.shape[axis] is not ONE:
                    size = place.args[0] if place.depends else ONE
                    self.require_equal(tensor.shape[axis], size, "the sizes disagree")
                    places[axis] = place
            return tensor.at(places)[0]

        def scaled(value: Node, factor: ir.Value | complex | None, along: Node | None) -> Node:
            if factor is None:
                return value
            if not isinstance(factor, ir.Value):
                return scalars.binary("mulf", value, factor.real)
            if isinstance(factor.type, ir.ShapedType):
                where = batch if along is None else [*batch, along]
                return scalars.binary("mulf", value, element(factor, where, None))
            if str(factor.type) not in types:
                raise Unsupported
            return scalars.binary("mulf", value, self.scalar(factor).node)

        a = element(op.a, [*batch, *(row, counter)[:: -1 if op.transpose_a else 1]], op.permute_a)
        b = element(
            op.b, [*batch, *(counter, column)[:: -1 if op.transpose_b else 1]], op.permute_b
        )
        value = node("reduce", a.type, (scalars.binary("mulf", a, b),), "addf")
        value = scaled(value, op.scale_a, row if op.scale_a_mode == "vector" else None)
        value = scaled(value, op.scale_b, column if op.scale_b_mode == "vector" else None)
        value = scaled(value, op.alpha, column if op.alpha_vector else None)
        if op.c is not None and op.beta != 0:
            addend = element(op.c, [*batch, row, column], op.permute_c)
            addend = scaled(addend, op.beta, column if op.beta_vector else None)
            value = scalars.binary("addf", value, addend)
        if op.bias is not None:
            value = scalars.binary("addf", value, element(op.bias, [*batch, column], None))
        value = _activated(value, op.epilogue.activation)
        result = self.define(shape, [stored.rounded(value)])
        result.reduces = counter
        return result


def _is_readable(op: MatmulOp) -> bool:
    return (
        len(op.results) == 1
        and str(op.d.type.element_type) in (*FLOATS, "f64")
        and set(op.named_operands) <= _READABLE
        and op.epilogue.activation in (None, *FORWARD)
        and {op.scale_a_mode, op.scale_b_mode} <= {"scalar", "vector"}
        and op.fill_mode == "full"
        and not op.emulation
    )


@dataclasses.dataclass(frozen=True)
class _Real:
    """Gives a node the operators that a `Gate` uses."""

    node: Node

    def __add__(self, other: _Real | float) -> _Real:
        return self._with("addf", other)

    def __mul__(self, other: _Real | float) -> _Real:
        return self._with("mulf", other)

    def _with(self, op: str, other: _Real | float) -> _Real:
        operand = other.node if isinstance(other, _Real) else other
        return _Real(scalars.binary(op, self.node, operand))


def _activated(x: Node, activation: str | None) -> Node:
    if activation is None:
        return x
    if activation not in GATED:
        return scalars.binary("maximumf", x, 0.0)
    row = FORWARD[activation]
    gate = Gate(row, row.scales[0], lambda name, real: _Real(scalars.call(name, real.node)))
    return cast(Node, gate.value(_Real(x)).node)


def _permuted(items: Sequence[Node], order: Sequence[int] | None) -> list[Node]:
    return [items[axis] for axis in order or range(len(items))]
