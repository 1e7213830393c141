"""Drops the roundings that change nothing, such as that of a byte's value to bf16."""

from __future__ import annotations

import math

from mublaslt_passes.ir import elements
from mublaslt_passes.kernels.algebra.narrow_floats import to_f32_for_rounding
from mublaslt_passes.kernels.algebra.nodes import BITS, Node, float_value, is_float, ordered
from mublaslt_passes.kernels.algebra.scalars import cast


def without_exact_rounding(value: Node) -> Node:
    if value.op != "decode" or value.args[0].op != "encode" or value.args[0].attr != value.attr:
        return value
    (source,) = value.args[0].args
    if value.attr not in ("f16", "bf16"):
        return value
    source = _without_f64(source)
    if source.op == "decode":
        return source if elements.holds(value.attr, source.attr) else value
    return source if largest_whole(source) <= 1 << elements.precision(value.attr) else value


def _without_f64(source: Node) -> Node:
    """A wide integer is rounded by way of f64, which one that has few bits does not need."""
    for wide in ordered([source], children=lambda n: () if n.type == "f64" else n.args):
        is_whole = wide.op in ("sitofp", "uitofp") and wide.type == "f64"
        if is_whole and to_f32_for_rounding(wide) is source and largest_whole(wide) <= 1 << 24:
            return cast(wide.op, wide.args[0], "f32")
    return source


def largest_whole(value: Node) -> float:
    """A bound on its magnitude if it is a whole number, and otherwise infinity.

    An integer is read with its sign.
    """
    bounds: dict[Node, float] = {}
    for each in ordered([value], children=lambda n: () if n.op == "load" else n.args):
        bound = _bound(each, [bounds.get(arg, math.inf) for arg in each.args])
        bounds[each] = bound if is_float(each.type) else min(bound, 1 << BITS[each.type] - 1)
    return bounds[value]


def _bound(value: Node, operands: list[float]) -> float:
    match value.op:
        case "const":
            number = float_value(value) if is_float(value.type) else value.attr
            return abs(number) if math.isfinite(number) and number % 1 == 0 else math.inf
        case "sitofp" | "extsi" | "negf":
            return operands[0]
        case "uitofp" | "extui":
            (source,) = value.args
            is_masked = source.op == "andi" and any(map(_is_mask, source.args))
            return operands[0] if is_masked else (1 << BITS[source.type]) - 1
        case "andi":
            return min((n.attr for n in value.args if _is_mask(n)), default=math.inf)
        case "addi" | "subi" | "addf" | "subf":
            return sum(operands)
        case "select":
            return max(operands[1:])
    return math.inf


def _is_mask(value: Node) -> bool:
    return value.op == "const" and value.attr >= 0
