"""Turns divisions into products, where one more rounding is harmless and nothing can overflow."""

from __future__ import annotations

from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.nodes import COLUMN, Node, const, float_value
from mublaslt_passes.kernels.softmax import numerator_of_total


def _is_loose_division(value: Node) -> bool:
    return value.op == "divf" and value.attr != scalars.EXACT


def without_division(value: Node) -> Node:
    is_share = _is_loose_division(value) and numerator_of_total(value.args[1]) is value.args[0]
    if is_share and value.depends & COLUMN:
        share = scalars.binary("divf", const(value.type, 1.0), value.args[1])
        return scalars.binary("mulf", value.args[0], share)
    if value.op != "call" or value.attr not in ("erf", "erfc", "tanh"):
        return value
    (argument,) = value.args
    if not _is_loose_division(argument) or argument.args[1].op != "const":
        return value
    divisor = float_value(argument.args[1])
    if not 2.0**-64 < abs(divisor) < 2.0**64:
        return value
    return scalars.call(value.attr, scalars.binary("mulf", argument.args[0], 1 / divisor))
