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
    shares = {}
    for value in kernel.nodes:
        if (numerator := _normalised(value)) in peaks:
            shares[value] = _with_careless_peak(value, numerator, peaks[numerator])
    careless = kernel.rewritten(known | shares, kernel.rows, kernel.columns)
    # Where something else needs the exact maximum, one reduction is cheaper than two.
    if any(peak in careless.nodes for peak in peaks.values()):
        return kernel.rewritten(known, kernel.rows, kernel.columns)
    return careless


def _exponential(numerator: Node) -> Node:
    return scalars.call("exp_of_negative", *numerator.args)


def _with_careless_peak(share: Node, numerator: Node, peak: Node) -> Node:
    """The maximum may skip NaN, which the total spreads over the row anyway, and take any zero."""
    known = {peak: node("reduce", peak.type, peak.args, "larger")}
    known[numerator] = scalars.rewrite([_exponential(numerator)], known)[0]
    return scalars.rewrite([share], known)[0]


def _normalised(value: Node) -> Node | None:
    """The numerator, if `value` is it over its own total."""
    quotients = [value.args] if value.op == "divf" else []
    if value.op == "mulf":
        quotients = [
            (term, factor.args[1])
            for term, factor in (value.args, value.args[::-1])
            if factor.op == "divf" and factor.args[0] is const(value.type, 1.0)
        ]
    return next((term for term, total in quotients if numerator_of_total(total) is term), None)
