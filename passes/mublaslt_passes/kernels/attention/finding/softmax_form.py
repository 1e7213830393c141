"""Recognises a softmax in the expression of one weight, however it is spelled and guarded."""

from __future__ import annotations

import math
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.nodes import TRUE, Node, const, float_value

# A maximum that starts from f32's lowest number differs from the scores' own only in a row of -inf.
_LOWEST = -(2 - 2.0**-23) * 2.0**127
_LOG_OF_BASE = {"exp": 1.0, "exp2": math.log(2)}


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


def is_exponential(value: Node) -> bool:
    return value.op == "call" and value.attr in _LOG_OF_BASE


def softmax_of(weight: Node) -> Softmax | str:
    """Or else what sets the weight apart from one, for the report."""
    weight, guard = _unguarded(weight)
    quotient = _quotient(weight)
    if quotient is None or not is_exponential(power := bare(quotient[0])):
        return "the weights are not an exponential over its sum, as after dropout or a mask"
    total, total_guard = _unguarded(quotient[1])
    score, peak, factor = _shifted(power)
    peak, peak_guard = _unguarded(peak)
    if not _is_peak(peak, score):
        return "the exponent is not a score less the maximum of its row"
    # Applied to the score, it would turn a mask of the lowest number into -inf.
    if factor > 1:
        return "the exponent is scaled up after the maximum is subtracted"
    guards = [each for each in (guard, total_guard, peak_guard) if each]
    # Unless the peak is replaced too, the total of a masked row is NaN and not 0.
    has_finite_peak = bool(peak_guard) or peak.op != "reduce"
    if (
        any(_says_masked(each.condition, score, power) != each.if_true for each in guards)
        or not all(math.isfinite(each.number) for each in guards)
        or (guard and guard.number != 0)
        or (guard and _tests_the_total(guard.condition) and not has_finite_peak)
    ):
        return "the softmax is masked or guarded by more than zeros for the rows of -inf"
    if not _reduces(total, "addf", power):
        return "the divisor is not the sum of the row's exponentials"
    guards_the_total = bool(total_guard and total_guard.number)
    # A program may subtract the maximum before it calls a softmax, which does so again.
    if not guards and (earlier := bare(score)).op == "subf":
        score = earlier.args[0] if _is_peak(bare(earlier.args[1]), earlier.args[0]) else score
    score = score if factor == 1 else scalars.binary("mulf", score, factor)
    return Softmax(score, bool(guard) or (has_finite_peak and guards_the_total), guards_the_total)


def _shifted(power: Node) -> tuple[Node, Node, float]:
    """The x, y and c for which it is `exp((x - y) * c)`."""
    exponent, factor = bare(power.args[0]), _LOG_OF_BASE[power.attr]
    while exponent.op in ("mulf", "divf"):
        is_swapped = exponent.op == "mulf" and exponent.args[0].op == "const"
        term, scale = exponent.args[::-1] if is_swapped else exponent.args
        if scale.op != "const" or not 1e-9 < (number := float_value(scale)) < 1e9:
            break
        exponent, factor = bare(term), factor * (number if exponent.op == "mulf" else 1 / number)
    # log2(e) and log(2) are rounded, and do not quite cancel.
    factor = 1.0 if abs(factor - 1) < 2**-22 else factor
    for x, y in (exponent.args, exponent.args[::-1]) if exponent.op == "addf" else ():
        if bare(y).op == "negf":
            return x, bare(y).args[0], factor
    if exponent.op != "subf":
        return exponent, const(exponent.type, 0.0), factor
    return exponent.args[0], exponent.args[1], factor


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
    # The exponential of a log-softmax.
    if (value.op, value.attr) == ("call", "exp") and (exponent := bare(value.args[0])).op == "subf":
        shifted, logarithm = exponent.args[0], bare(exponent.args[1])
        is_logarithm = (logarithm.op, logarithm.attr) == ("call", "log")
        if is_logarithm and bare(logarithm.args[0]).op == "reduce":
            return scalars.call("exp", shifted), logarithm.args[0]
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
