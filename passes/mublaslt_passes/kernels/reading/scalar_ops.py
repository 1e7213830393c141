"""Turns one scalar operation of `arith`, `math`, `complex` or `affine` into an expression."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mlir import ir

from mublaslt_passes.ir.builder import FLOAT_PREDICATES, INTEGER_PREDICATES
from mublaslt_passes.ir.elements import FORMATS
from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.elements import Element
from mublaslt_passes.kernels.algebra.nodes import BITS, Node, const, float_value, is_float
from mublaslt_passes.kernels.algebra.scalars import (
    binary,
    both,
    call,
    cast,
    compare,
    negate,
    select,
)
from mublaslt_passes.kernels.reading.complex_ops import complex_op
from mublaslt_passes.kernels.reading.integer_ops import integer_op
from mublaslt_passes.kernels.reading.values import Scalar, Unsupported, affine, constant, element_of

_FLOAT_BINARY = frozenset(
    ("addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf", "maxnumf", "minnumf")
)
_FUNCTIONS = frozenset(
    ("absf", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "copysign",
     "cos", "cosh", "erf", "erfc", "exp", "exp2", "expm1", "floor", "fma", "log", "log10", "log1p",
     "log2", "powf", "round", "roundeven", "sin", "sinh", "sqrt", "tan", "tanh", "trunc")
)  # fmt: skip
_CONVERSIONS = frozenset(
    ("extf", "truncf", "sitofp", "uitofp", "fptosi", "fptoui", "extsi", "extui", "trunci",
     "index_cast", "index_castui", "bitcast", "unrealized_conversion_cast")
)  # fmt: skip
_LARGEST_UNROLLED_POWER = 8
_DIALECTS = ("arith", "math", "complex", "affine", "builtin")


def scalar_op(op: ir.Operation, operands: Sequence[Scalar], exact: bool) -> Scalar:
    """`op` may also be on tensors: this is then what it does to each element."""
    dialect, _, name = op.name.partition(".")
    if len(op.results) != 1 or (dialect not in _DIALECTS and op.name != "tensor.bitcast"):
        raise Unsupported
    element = element_of(op.result.type)
    if name == "constant":
        if not (parts := constant(op, element)):
            raise Unsupported
        return Scalar(element, parts)
    if dialect == "complex":
        return Scalar(element, complex_op(name, [operand.parts for operand in operands]))
    if name == "select":
        pairs = zip(operands[1].parts, operands[2].parts, strict=True)
        return Scalar(element, tuple(select(operands[0].node, a, b) for a, b in pairs))
    if dialect == "affine":
        return Scalar(element, (_affine_op(op, name, [x.node for x in operands]),))
    if not operands:
        raise Unsupported
    args = [x.node for x in operands]
    if name in _CONVERSIONS:
        if "roundingmode" in op.attributes and op.attributes["roundingmode"].value != 0:
            raise Unsupported
        result = _convert(name, args[0], operands[0].element, element)
    elif name in ("cmpf", "cmpi"):
        result = _comparison(name, op.attributes["predicate"].value, args[0], args[1])
    elif is_float(args[0].type):
        result = settle(_float_op(name, args, operands[0].element), element, exact)
    else:
        result = integer_op(name, *args)
    return Scalar(element, (result,))


def settle(value: Node, element: Element, exact: bool) -> Node:
    """Rounds a result to its type, unless that has 16 bits and the result need not be exact."""
    return element.rounded(value) if exact or element.stored == "i8" else value


def _affine_op(op: ir.Operation, name: str, args: Sequence[Node]) -> Node:
    if name not in ("apply", "min", "max"):
        raise Unsupported
    map = ir.AffineMapAttr(op.attributes["map"]).value
    result, *others = (affine(e, args[: map.n_dims], args[map.n_dims :]) for e in map.results)
    for other in others:
        result = integer_op(name + "si", result, other)
    # Data could overflow, so it must not be taken apart as index arithmetic is.
    return result if indices.is_bounded(result) else binary("xori", result, 0)


def _comparison(name: str, code: int, a: Node, b: Node) -> Node:
    if name == "cmpi":
        if a.type == "i1":
            a, b = cast("extsi", a, "i8"), cast("extsi", b, "i8")
        return compare(INTEGER_PREDICATES[code], a, b)
    predicate = FLOAT_PREDICATES[code]
    if predicate in ("true", "false"):
        return const("i1", predicate == "true")
    return compare(predicate, a, b)


def _convert(name: str, value: Node, source: Element, target: Element) -> Node:
    type = target.computed
    match name:
        case "unrealized_conversion_cast":
            if is_float(type) or value.type != type:
                raise Unsupported
            return value
        case "bitcast":
            return target.from_stored(cast(name, source.to_stored(value), target.stored))
        case "extf":
            return cast(name, value, type)
        case "truncf":
            return target.rounded(value) if target.is_narrow else cast(name, value, type)
        case "sitofp" | "uitofp":
            if value.type == "i1":
                value = cast("extsi" if name == "sitofp" else "extui", value, "i8")
            if target.is_narrow and BITS[value.type] > 16:
                return target.rounded(cast(name, value, "f64"))
            return target.rounded(cast(name, value, type))
        case "fptosi" | "fptoui":
            # Going through a wide integer wraps as the frameworks do.
            wide = cast(name, value, "i64" if type == "i64" else "i32")
            return cast("trunci", wide, type)
    if BITS[type] < BITS[value.type]:
        return cast("trunci", value, type)
    return cast("extui" if name.endswith("ui") else "extsi", value, type)


def _float_op(name: str, args: Sequence[Node], element: Element) -> Node:
    x, last = args[0], args[-1]
    if name in _FLOAT_BINARY:
        return binary(name, x, last)
    if name == "powf" and last.op == "const" and float_value(last) in (2.0, 3.0):
        return _integer_power(x, indices.index(int(float_value(last))))
    if name in _FUNCTIONS:
        return call(name, *args)
    match name:
        case "negf":
            return negate(x)
        case "rsqrt":
            return binary("divf", const(x.type, 1.0), call("sqrt", x))
        case "fpowi":
            return _integer_power(x, last)
        case "clampf":
            return binary("maximumf", binary("minimumf", x, last), args[1])
        case "isnan":
            return compare("uno", x, x)
        case "isinf" | "isfinite":
            return compare("oeq" if name == "isinf" else "olt", call("absf", x), math.inf)
        case "isnormal":
            bias = FORMATS[element.name].bias
            size = call("absf", x)
            return both(compare("oge", size, 2.0 ** (1 - bias)), compare("olt", size, math.inf))
    raise Unsupported


def _integer_power(base: Node, exponent: Node) -> Node:
    fixed = indices.static(exponent)
    if fixed is None or abs(fixed) > _LARGEST_UNROLLED_POWER:
        power = call("powf", cast("extf", base, "f64"), cast("sitofp", exponent, "f64"))
        return cast("truncf", power, base.type)
    one = const(base.type, 1.0)
    result = base if fixed else one
    for _ in range(abs(fixed) - 1):
        result = binary("mulf", result, base)
    return binary("divf", one, result) if fixed < 0 else result
