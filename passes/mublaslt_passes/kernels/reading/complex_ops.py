"""The operations of the `complex` dialect, on real and imaginary parts."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mublaslt_passes.kernels.algebra.nodes import Node, const
from mublaslt_passes.kernels.algebra.scalars import (
    binary,
    both,
    call,
    compare,
    either,
    invert,
    negate,
    select,
)
from mublaslt_passes.kernels.reading.values import Unsupported

Parts = tuple[Node, ...]


def complex_op(name: str, operands: Sequence[Parts]) -> Parts:
    if name == "create":
        return (*operands[0], *operands[1])
    if name == "bitcast" or any(len(parts) != 2 for parts in operands):
        raise Unsupported
    (a, b), (c, d) = operands[0], operands[-1]
    match name:
        case "re" | "im":
            return (a if name == "re" else b,)
        case "add" | "sub":
            return binary(name + "f", a, c), binary(name + "f", b, d)
        case "neg" | "conj":
            return negate(a) if name == "neg" else a, negate(b)
        case "mul":
            real = binary("subf", binary("mulf", a, c), binary("mulf", b, d))
            return real, binary("addf", binary("mulf", a, d), binary("mulf", b, c))
        case "div":
            return _divide(a, b, c, d)
        case "eq" | "neq":
            equal = both(compare("oeq", a, c), compare("oeq", b, d))
            return (equal if name == "eq" else invert(equal),)
        case "abs":
            return (_magnitude(a, b),)
        case "angle":
            return (call("atan2", b, a),)
        case "exp":
            scale = call("exp", a)
            imaginary = select(compare("oeq", b, 0.0), b, binary("mulf", scale, call("sin", b)))
            return binary("mulf", scale, call("cos", b)), imaginary
        case "log":
            return call("log", _magnitude(a, b)), call("atan2", b, a)
    raise Unsupported


def _divide(a: Node, b: Node, c: Node, d: Node) -> Parts:
    """Scales by the divisor's larger part first, so that no square overflows."""
    wide = compare("oge", call("absf", c), call("absf", d))
    large, small = select(wide, c, d), select(wide, d, c)
    first, second = select(wide, a, b), select(wide, b, a)
    ratio = select(compare("oeq", small, 0.0), small, binary("divf", small, large))
    scale = binary("addf", large, binary("mulf", small, ratio))
    real = binary("divf", binary("addf", first, binary("mulf", second, ratio)), scale)
    imaginary = binary("divf", binary("subf", second, binary("mulf", first, ratio)), scale)
    return real, select(wide, imaginary, negate(imaginary))


def _magnitude(a: Node, b: Node) -> Node:
    x, y = call("absf", a), call("absf", b)
    large, small = binary("maximumf", x, y), binary("minimumf", x, y)
    ratio = binary("divf", small, large)
    size = binary("mulf", large, call("sqrt", binary("addf", binary("mulf", ratio, ratio), 1.0)))
    infinite = either(compare("oeq", x, math.inf), compare("oeq", y, math.inf))
    size = select(compare("oeq", large, 0.0), large, size)
    return select(infinite, const(a.type, math.inf), size)
