"""Recognises a softmax in the expression of one weight, however it is spelled and guarded."""

from __future__ import annotations

import math
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.nodes import TRUE, Node, float_value

# A maximum that starts from f32's lowest number differs from the scores' own only in a row of -inf.
_LOWEST = -(2 - 2.0**-23) * 2.0**127


class Softmax(NamedTuple):
    score: Node
    zero_masked_rows: bool
    guards_the_total: bool
    """Whether another number takes the place of a total of 0."""


def is_number(value: Node, number: float) -> bool:
    return value.op == "const" and value.type[0] == "f" and float_value(value) == number


def bare(value: Node) -> Node:
    """Without the steps that only round to 16 bits, or that change nothing."""
    while True:
        if value.op == "decode" and value.args[0].op == "encode" and value.attr in ("f16", "bf16"):
            value = value.args[0].args[0]
        elif value.op in ("mulf", "addf"):
            others = [n for n in value.args if not is_number(n, float(value.op == "mulf"))]
            if len(others) != 1:
                return value
            (value,) = others
        else:
            return value


def softmax_of(weight: Node) -> Softmax | None:
    weight, guard = _unguarded(weight)
    quotient = _quotient(weight)
    if quotient is None:
        return None
    power, (total, total_guard) = bare(quotient[0]), _unguarded(quotient[1])
    if (power.op, power.attr) != ("call", "exp") or (shifted := bare(power.args[0])).op != "subf":
        return None
    score, (peak, peak_guard) = shifted.args[0], _unguarded(shifted.args[1])
    if not _is_peak(peak, score) or not _reduces(total, "addf", power):
        return None
    for each in (guard, total_guard, peak_guard):
        if each and _says_masked(each.condition, score, power) != each.if_true:
            return None
    if (guard and guard.number != 0) or any(
        each and not math.isfinite(each.number) for each in (total_guard, peak_guard)
    ):
        return None
    # Unless the peak is replaced too, the total of a masked row is NaN and not 0.
    has_finite_peak = bool(peak_guard) or peak.op != "reduce"
    guards_the_total = bool(total_guard and total_guard.number)
    if guard and _tests_the_total(guard.condition) and not has_finite_peak:
        return None
    return Softmax(score, bool(guard) or (has_finite_peak and guards_the_total), guards_the_total)


class _Guard(NamedTuple):
    """`number` takes a value's place where `condition` is `if_true`."""

    condition: Node
    if_true: bool
    number: float


def _unguarded(value: Node) -> tuple[Node, _Guard | None]:
    value = bare(value)
    if value.op == "select":
        condition, *choices = value.args
        for place, choice in enumerate(choices):
            if choice.op == "const":
                return bare(choices[1 - place]), _Guard(condition, place == 0, float_value(choice))
    return value, None


def _quotient(value: Node) -> tuple[Node, Node] | None:
    if value.op == "divf":
        return value.args[0], value.args[1]
    for term, factor in (value.args, value.args[::-1]) if value.op == "mulf" else ():
        if (inverse := _without_test_for_infinity(bare(factor))).op == "divf" and is_number(
            inverse.args[0], 1.0
        ):
            return term, inverse.args[1]
    return None


def _without_test_for_infinity(value: Node) -> Node:
    """The conversion spells a factor that it moves `x + (x - x)`, which is NaN as 0 / 0 is."""
    for x, test in (value.args, value.args[::-1]) if value.op == "addf" else ():
        if (difference := bare(test)).op == "subf" and difference.args == (x, x):
            return bare(x)
    return value


def _reduces(value: Node, combiner: str, term: Node) -> bool:
    return (value.op, value.attr) == ("reduce", combiner) and bare(value.args[0]) is bare(term)


def _is_peak(value: Node, score: Node) -> bool:
    while value.op in ("maximumf", "maxnumf"):
        others = [n for n in value.args if n.op != "const" or float_value(n) > _LOWEST]
        if len(others) != 1:
            return False
        value = bare(others[0])
    return _reduces(value, "maximumf", score) or _reduces(value, "maxnumf", score)


def _tests_the_total(condition: Node) -> bool:
    while condition.op == "xori":
        condition = condition.args[0]
    return condition.op == "cmpf" and is_number(condition.args[1], 0.0)


def _says_masked(condition: Node, score: Node, power: Node) -> bool | None:
    """What the condition is exactly where every score of the row is -inf, if it tests that."""
    if condition.op == "xori" and condition.args[1] is TRUE:
        inner = _says_masked(condition.args[0], score, power)
        return None if inner is None else not inner
    if condition.op == "reduce" and condition.attr in ("andi", "ori"):
        every = condition.attr == "andi"
        test = condition.args[0] if every else scalars.invert(condition.args[0])
        if test.op == "xori" and test.args[0].attr == "une":
            test = scalars.compare("oeq", *test.args[0].args)
        holds = (test.op, test.attr) == ("cmpf", "oeq") and bare(test.args[0]) is bare(score)
        return every if holds and is_number(test.args[1], -math.inf) else None
    if condition.op != "cmpf" or condition.attr not in ("oeq", "une"):
        return None
    tested, number = bare(condition.args[0]), condition.args[1]
    # A maximum that skips NaN would call a row of NaN masked.
    is_lowest_peak = _reduces(tested, "maximumf", score) and is_number(number, -math.inf)
    is_zero_total = _reduces(tested, "addf", power) and is_number(number, 0.0)
    return condition.attr == "oeq" if is_lowest_peak or is_zero_total else None
