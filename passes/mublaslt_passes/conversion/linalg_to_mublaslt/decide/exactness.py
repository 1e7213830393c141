"""Keeps the source's roundings where a last bit decides an integer or a comparison."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir import elements

from ..read.chain import Chain
from ..read.decisions import Decisions, Reach
from ..recognise.formula import Formula, Term
from .plan import Plan, RefusalError


def must_stay(factor: Term, result: ir.Value, decisions: Decisions) -> bool:
    """Whether the library may not apply `factor`, given who reads the call's `result`.

    It applies a factor to partial sums, or joins it with an addition, and so rounds differently.
    """
    reach = Reach.FAR if factor.divides else Reach.NEAR
    return not factor.is_exact and decisions.depend_on(result, reach)


def check_exactness(plan: Plan, formula: Formula, chain: Chain, decisions: Decisions) -> None:
    """Refuses an epilogue that could move a value across the step of one of its readers."""
    if plan.end is chain.root:
        return
    stored = [chain.place_of(node).value for node in (plan.end, plan.aux, plan.stands_in) if node]
    factors = [formula.alpha, formula.scale_d] if formula.scale_d.divides else [formula.alpha]
    if any(must_stay(factor, value, decisions) for factor in factors for value in stored):
        raise RefusalError("exact_value", "the library would round the factor's product otherwise")
    floats = {node.type for node in chain.interior(plan.end) if elements.is_float(node.type)}
    skipped = sorted(name for name in floats if not elements.holds(name, plan.end.type))
    if skipped and not formula.unscaled and decisions.depend_on(stored[0], Reach.NEAR):
        raise RefusalError("exact_value", f"the result would not be rounded to {skipped[0]}")
