"""Recognises the parts of a softmax among a kernel's expressions."""

from __future__ import annotations

import math

from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.nodes import Node, const, float_value


def peak_of_numerator(value: Node) -> Node | None:
    """The reduction in `exp(x - max(x))`, if `value` is that. Its argument is never positive."""
    if (value.op, value.attr) != ("call", "exp") or value.args[0].op != "subf":
        return None
    score, top = value.args[0].args
    peak = _reduction(_unguarded(top, -math.inf, 0.0), "maximumf", -math.inf)
    return peak if peak and peak.args[0] is score else None


def numerator_of_total(value: Node) -> Node | None:
    """The numerator that `value` sums. The sum is NaN, 0, or between 1 and the row's length."""
    total = _reduction(_unguarded(value, 0.0, 1.0), "addf", 0.0)
    return total.args[0] if total and peak_of_numerator(total.args[0]) else None


def _reduction(value: Node, combiner: str, neutral: float) -> Node | None:
    """The row reduction that `value` is, if it starts from `neutral`."""
    while value.op == combiner:
        others = [n for n in value.args if n.op != "const" or float_value(n) != neutral]
        if len(others) != 1:
            return None
        (value,) = others
    return value if value.op == "reduce" and value.attr == combiner else None


def _unguarded(value: Node, empty: float, instead: float) -> Node:
    """Looks through the choice of `instead` for `empty`, which a row that is all -inf gives."""
    if value.op != "select":
        return value
    condition, usual, otherwise = value.args
    is_guard = condition is scalars.compare("une", usual, empty)
    return usual if is_guard and otherwise is const(value.type, instead) else value
