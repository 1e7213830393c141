"""The integer operations of `arith` and `math`, made total: none traps or is undefined."""

from __future__ import annotations

from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import BITS, Node, const
from mublaslt_passes.kernels.algebra.scalars import (
    binary,
    both,
    cast,
    compare,
    either,
    invert,
    select,
)
from mublaslt_passes.kernels.reading.values import Unsupported

_PLAIN = frozenset(("addi", "subi", "muli", "andi", "ori", "xori", "maxui", "minui"))
_DIVISIONS = frozenset(("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi"))
_ON_BOOLEANS = {
    "addi": "xori", "subi": "xori", "xori": "xori", "muli": "andi", "andi": "andi", "ori": "ori",
    "maxui": "ori", "minui": "andi", "maxsi": "andi", "minsi": "ori",
}  # fmt: skip


def integer_op(name: str, *args: Node) -> Node:
    a, b = args[0], args[-1]
    if a.type == "i1":
        if name in _ON_BOOLEANS:
            return binary(_ON_BOOLEANS[name], a, b)
        return cast("trunci", integer_op(name, *(cast("extui", x, "i8") for x in args)), "i1")
    if name in _PLAIN:
        return binary(name, a, b)
    if name in _DIVISIONS:
        return _division(name, a, b)
    width = BITS[a.type]
    match name:
        case "maxsi" | "minsi":
            known = compare("sge" if name == "maxsi" else "sle", a, b)
            return select(known, a, b) if known.op == "const" else binary(name, a, b)
        case "shrsi":
            return binary(name, a, binary("minui", b, width - 1))
        case "shli" | "shrui":
            shifted = binary(name, a, binary("andi", b, width - 1))
            return select(compare("ult", b, width), shifted, 0)
        case "absi":
            return binary("maxsi", a, binary("subi", const(a.type, 0), a))
        case "ipowi":
            return _power(a, b)
        case "ctpop":
            return _count_ones(a)
        case "cttz":
            return _count_ones(binary("andi", binary("xori", a, -1), binary("subi", a, 1)))
        case "ctlz":
            for step in range(width.bit_length() - 1):
                a = binary("ori", a, binary("shrui", a, 1 << step))
            return _count_ones(binary("xori", a, -1))
    raise Unsupported


def _division(name: str, a: Node, b: Node) -> Node:
    """Divides by one where the hardware would trap."""
    sizes = all(indices.is_bounded(x) and indices.is_nonnegative(x) for x in (a, b))
    if sizes and not b.depends and not name.startswith("ceil"):
        return indices.remainder(a, b) if name.startswith("rem") else indices.quotient(a, b)
    sign = name[-2:]
    if b.op != "const" or b.attr in (0, -1):
        traps = compare("eq", b, 0)
        if sign == "si":
            lowest = compare("eq", a, 1 << BITS[a.type] - 1)
            traps = either(traps, both(lowest, compare("eq", b, -1)))
        b = select(traps, const(a.type, 1), b)
    if name.startswith(("div", "rem")):
        return binary(name, a, b)
    whole, rest = binary("div" + sign, a, b), binary("rem" + sign, a, b)
    inexact = compare("ne", rest, 0)
    if sign == "si":
        below_zero = compare("slt", binary("xori", a, b), 0)
        inexact = both(inexact, below_zero if name == "floordivsi" else invert(below_zero))
    return binary("subi" if name == "floordivsi" else "addi", whole, cast("extui", inexact, a.type))


def _power(base: Node, exponent: Node) -> Node:
    fixed = indices.static(exponent)
    result, square = const(base.type, 1), base
    for bit in range(BITS[base.type] - 1 if fixed is None or fixed < 0 else fixed.bit_length()):
        is_set = compare("ne", binary("andi", exponent, 1 << bit), 0)
        result = select(is_set, binary("muli", result, square), result)
        square = binary("muli", square, square)
    is_unit = either(compare("eq", base, 1), compare("eq", base, -1))
    return select(either(compare("sge", exponent, 0), is_unit), result, 0)


def _count_ones(value: Node) -> Node:
    width = BITS[value.type]
    for step in range(width.bit_length() - 1):
        span = 1 << step
        mask = ((1 << width) - 1) // ((1 << span) + 1)
        upper = binary("andi", binary("shrui", value, span), mask)
        value = binary("addi", binary("andi", value, mask), upper)
    return value
