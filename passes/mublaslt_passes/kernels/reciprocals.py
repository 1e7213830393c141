"""Turns divisions into products, where one more rounding is harmless and nothing can overflow."""

from __future__ import annotations

import math

from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.nodes import COLUMN, Node, const, float_value


def without_division(value: Node) -> Node:
    if value.op == "divf" and value.depends & COLUMN and _is_softmax_total(value.args[1]):
        share = scalars.binary("divf", const(value.type, 1.0), value.args[1])
        return scalars.binary("mulf", value.args[0], share)
    if value.op != "call" or value.attr not in ("erf", "erfc", "tanh"):
        return value
    (argument,) = value.args
    if argument.op != "divf" or argument.args[1].op != "const":
        return value
    divisor = float_value(argument.args[1])
    if not 2.0**-64 < abs(divisor) < 2.0**64:
        return value
    return scalars.call(value.attr, scalars.binary("mulf", argument.args[0], 1 / divisor))


def _term(value: Node, combiner: str, neutral: float) -> Node | None:
    """What a row reduction combines, if `value` is one that starts from `neutral`."""
    while value.op == combiner:
        others = [n for n in value.args if n.op != "const" or float_value(n) != neutral]
        if len(others) != 1:
            return None
        (value,) = others
    return value.args[0] if value.op == "reduce" and value.attr == combiner else None


def _is_softmax_total(value: Node) -> bool:
    """A sum of `exp(x - max(x))`, which is 0, or between 1 and the length of the row."""
    term = _term(value, "addf", 0.0)
    return term is not None and is_softmax_numerator(term)


def is_softmax_numerator(value: Node) -> bool:
    """Whether it is `exp(x - max(x))`, whose argument is never positive."""
    if (value.op, value.attr) != ("call", "exp") or value.args[0].op != "subf":
        return False
    score, top = value.args[0].args
    return _term(_unguarded(top), "maximumf", -math.inf) is score


def _unguarded(top: Node) -> Node:
    """Looks through the choice of 0 for a row that is all -inf."""
    if top.op != "select":
        return top
    condition, usual, otherwise = top.args
    is_guard = condition is scalars.compare("une", usual, -math.inf)
    return usual if is_guard and otherwise is const(top.type, 0.0) else top
