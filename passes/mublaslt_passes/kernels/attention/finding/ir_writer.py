"""Builds expressions as ops of `arith` and `math`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.kernels.algebra.elements import ELEMENTS
from mublaslt_passes.kernels.algebra.nodes import Node, float_value, is_float, ordered
from mublaslt_passes.kernels.attention.scores import is_rounding
from mublaslt_passes.kernels.attention.views import is_plain_read, tensor_of
from mublaslt_passes.kernels.lowering import Lowering

# A `gather` is a read at any indices, which fails the call if they are out of range.
LEAVES = ("variable", "carried", "read", "gather", "scalar", "size")


def leaves_of(value: Node) -> list[Node]:
    found = ordered([value], children=lambda n: () if n.op in LEAVES else n.args)
    return [n for n in found if n.op in LEAVES]


def is_writable(value: Node) -> bool:
    """Whether `IrWriter` can build this one step."""
    if value.op == "read":
        return is_plain_read(value) and tensor_of(value).value is not None
    if value.op == "scalar":
        return not isinstance(value.attr[0].type, ir.ComplexType)
    return value.op not in ("check", "after", "fold", "result", "reduce")


class IrWriter:
    """`leaf` gives the value of an index, a size, a scalar or a read, in its own type."""

    def __init__(self, leaf: Callable[[Node], ir.Value]) -> None:
        self._leaf = leaf
        self._lower = Lowering(leaves=LEAVES)
        self._values: dict[Node, ir.Value] = {}

    def value(self, expression: Node, of_type: ir.Type | None = None) -> ir.Value:
        lowered = self._lower(expression)
        for each in ordered([lowered], self._values, _operands):
            self._values[each] = self._build(each, [self._values[n] for n in _operands(each)])
        return _converted(self._values[lowered], of_type or self._values[lowered].type)

    def _build(self, value: Node, args: Sequence[ir.Value]) -> ir.Value:
        of_type = ir.Type.parse(value.type)
        if value.op == "scalar":
            return _as_bits(self._leaf(value), of_type)
        if value.op in LEAVES:
            return _converted(self._leaf(value), of_type)
        if is_rounding(value):
            return _converted(_converted(args[0], ir.Type.parse(value.attr)), of_type)
        match value.op:
            case "const":
                return builder.constant(
                    float_value(value) if is_float(value.type) else value.attr, of_type
                )
            case "cmpi" | "cmpf":
                return builder.compare(value.attr, *args)
            case "call":
                return builder.build(f"math.{value.attr}", of_type, *args)
            case "encode":
                narrow = _converted(args[0], ir.Type.parse(value.attr))
                return builder.build("arith.bitcast", of_type, narrow)
            case "decode":
                narrow = builder.build("arith.bitcast", ir.Type.parse(value.attr), args[0])
                return _converted(narrow, of_type)
        return builder.build(f"arith.{value.op}", of_type, *args)


def _operands(value: Node) -> Sequence[Node]:
    if value.op in LEAVES:
        return ()
    return value.args[0].args if is_rounding(value) else value.args


def _converted(value: ir.Value, of_type: ir.Type) -> ir.Value:
    if value.type == of_type:
        return value
    if isinstance(of_type, ir.FloatType):
        name = "arith.extf" if of_type.width > value.type.width else "arith.truncf"
    elif isinstance(value.type, ir.IndexType) or isinstance(of_type, ir.IndexType):
        name = "arith.index_cast"
    else:
        name = "builtin.unrealized_conversion_cast"  # It drops a sign.
    return builder.build(name, of_type, value)


def _as_bits(value: ir.Value, of_type: ir.Type) -> ir.Value:
    """A `scalar` node stands for the value as it would be stored."""
    if str(value.type) == "i1":
        return builder.build("arith.extui", of_type, value)
    if ELEMENTS[str(value.type)].is_narrow:
        return builder.build("arith.bitcast", of_type, value)
    return _converted(value, of_type)
