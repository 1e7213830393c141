"""Spells single operations in C. Integers are unsigned, so that overflow is defined."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mublaslt_passes.kernels.algebra.nodes import BITS, Node, float_bits, float_value, is_float
from mublaslt_passes.kernels.algebra.scalars import EXACT

_OPERATORS = {
    "addf": "+", "subf": "-", "mulf": "*", "divf": "/", "addi": "+", "subi": "-", "muli": "*",
    "andi": "&", "ori": "|", "xori": "^", "shli": "<<", "shrui": ">>", "divui": "/", "remui": "%",
}  # fmt: skip
_SIGNED_OPERATORS = {"divsi": "/", "remsi": "%", "shrsi": ">>"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"lt": ">=", "le": ">", "gt": "<=", "ge": "<"}
_SPECIAL_COMPARISONS = {
    "one": "{0} < {1} || {0} > {1}",
    "ueq": "!({0} < {1} || {0} > {1})",
    "une": "{0} != {1}",
    "ord": "{0} == {0} && {1} == {1}",
    "uno": "{0} != {0} || {1} != {1}",
}
_LIBRARY_NAMES = {
    "absf": "fabs", "powf": "pow", "roundeven": "rint",
    "remf": "fmod", "maxnumf": "fmax", "minnumf": "fmin",
}  # fmt: skip


def c_type(type: str) -> str:
    return "bool" if type == "i1" else type.replace("i", "u")


def _signed(name: str, type: str) -> str:
    return f"-(s8){name}" if type == "i1" else f"(s{BITS[type]}){name}"


def literal(constant: Node) -> str:
    type = constant.type
    if type == "i1":
        return "true" if constant.attr else "false"
    if not is_float(type):
        return f"({c_type(type)}){constant.attr % (1 << BITS[type])}ull"
    number = float_value(constant)
    if not math.isfinite(number):
        return f"bits<{type}>((u{BITS[type]}){float_bits(constant):#x}ull)"
    return f"({number!r}{'f' if type == 'f32' else ''})"


def combining(op: str, type: str) -> str:
    """The binary operation as a lambda."""
    name = c_type(type)
    return f"[]({name} a, {name} b) -> {name} {{ return {combine(op, type, 'a', 'b')}; }}"


def combine(op: str, type: str, a: str, b: str) -> str:
    """A binary operation on operands of one type."""
    if op in ("maximumf", "minimumf"):
        return f"{op[:-1]}({a}, {b})"
    if op in _LIBRARY_NAMES:
        return _library_call(op, type, [a, b])
    if op == "divui" and type == "i64":
        return f"divide({a}, {b})"
    if op in _OPERATORS:
        # Narrow integers would be promoted to signed ones.
        return f"{'(u32)' if type in ('i8', 'i16') else ''}{a} {_OPERATORS[op]} {b}"
    x, y = (_signed(a, type), _signed(b, type)) if op.endswith("si") else (a, b)
    if op in _SIGNED_OPERATORS:
        return f"{x} {_SIGNED_OPERATORS[op]} {y}"
    return f"{x} {'>' if op.startswith('max') else '<'} {y} ? {a} : {b}"


def _library_call(name: str, type: str, args: Sequence[str]) -> str:
    return f"{_LIBRARY_NAMES.get(name, name)}{'f' if type == 'f32' else ''}({', '.join(args)})"


def _comparison(predicate: str, type: str, a: str, b: str) -> str:
    relation = predicate[-2:]
    if not is_float(type):
        if predicate.startswith("s"):
            a, b = _signed(a, type), _signed(b, type)
    elif predicate in _SPECIAL_COMPARISONS:
        return _SPECIAL_COMPARISONS[predicate].format(a, b)
    elif predicate.startswith("u"):
        return f"!({a} {_OPPOSITES[relation]} {b})"
    return f"{a} {_RELATIONS[relation]} {b}"


def expression(value: Node, args: Sequence[str], strict: bool) -> str:
    """The operation, before conversion to its own type."""
    type, source, first = value.type, value.args[0].type, args[0]
    match value.op:
        case "select":
            return f"{first} ? {args[1]} : {args[2]}"
        case "cmpf" | "cmpi":
            return _comparison(value.attr, source, *args)
        case "call":
            return _library_call(value.attr, type, args)
        case "muladd":
            return f"{first} * {args[1]} + {args[2]}"
        case "ratio":
            return f"ratio({first}, {args[1]})"
        case "negf":
            return f"-{first}"
        case "encode" | "decode":
            return f"{value.op}_{value.attr}({first})"
        case "bitcast":
            return f"bits<{c_type(type)}>({first})"
        case "extsi" | "sitofp":
            return _signed(first, source)
        case "fptosi":
            return _signed(first, type)
        case "trunci" if type == "i1":
            return f"{first} & 1"
        case "trunci" | "extui" | "extf" | "truncf" | "uitofp" | "fptoui":
            return f"({c_type(type)}){first}"
        case "mulf" if strict or value.attr == EXACT:
            return f"rounded_product({first}, {args[1]})"
    return combine(value.op, type, *args)
