"""Spends fewer operations on a softmax than its maximum and its exponential would take alone."""

from __future__ import annotations

from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.nodes import Node, const, node
from mublaslt_passes.kernels.kernel import Kernel
from mublaslt_passes.kernels.softmax import numerator_of_total, peak_of_numerator


def with_cheaper_softmax(kernel: Kernel) -> Kernel:
    peaks = {n: peak for n in kernel.nodes if (peak := peak_of_numerator(n))}
    if not peaks:
        return kernel
    known = {n: _exponential(n) for n in peaks}
    quotients = {}
    for value in kernel.nodes:
        if (numerator := _numerator_over_its_total(value)) in peaks:
            quotients[value] = _with_peak_that_skips_nan(value, numerator, peaks[numerator])
    cheapest = kernel.rewritten(known | quotients, kernel.rows, kernel.columns)
    # Where something else needs the exact maximum, one reduction is cheaper than two.
    if any(peak in cheapest.nodes for peak in peaks.values()):
        return kernel.rewritten(known, kernel.rows, kernel.columns)
    return cheapest


def _exponential(numerator: Node) -> Node:
    return scalars.call("exp_of_negative", *numerator.args)


def _with_peak_that_skips_nan(quotient: Node, numerator: Node, peak: Node) -> Node:
    """The maximum may skip NaN, which the total spreads over the row anyway, and take any zero."""
    known = {peak: node("reduce", peak.type, peak.args, "larger")}
    known[numerator] = scalars.rewrite([_exponential(numerator)], known)[0]
    return scalars.rewrite([quotient], known)[0]


def _numerator_over_its_total(value: Node) -> Node | None:
    """The numerator, if `value` is it over its own total."""
    pairs = [value.args] if value.op == "divf" else []
    if value.op == "mulf":
        pairs = [
            (term, factor.args[1])
            for term, factor in (value.args, value.args[::-1])
            if factor.op == "divf" and factor.args[0] is const(value.type, 1.0)
        ]
    return next((term for term, total in pairs if numerator_of_total(total) is term), None)
