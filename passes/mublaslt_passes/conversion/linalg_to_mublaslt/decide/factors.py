"""Gives each factor of the product a place: alpha, or a scale of A or B."""

from __future__ import annotations

import functools
import itertools

from mublaslt_passes.ir import elements
from mublaslt_passes.ir.builder.shaped import is_tensor
from mublaslt_passes.ir.traversal import defining_op

from ..read.expression import Node, loads_in
from ..read.reader import Reader
from ..read.uses import is_matmul
from ..recognise.formula import Formula, Term, is_ordinary
from .geometry import Geometry
from .plan import Input, Plan, RefusalError

_FURTHEST_GATE = 64  # Tensors between a factor and the product that it comes from.


def product_of(reader: Reader, term: Term, of_type: str) -> Node:
    """`term` as one expression of `of_type`."""
    graph = reader.graph
    nodes = [graph.cast(reader.simplified(factor), of_type) for factor in term.factors]
    if term.coefficient != 1 or not nodes:
        nodes.append(graph.constant(term.coefficient, of_type))
    return functools.reduce(lambda left, right: graph.combine("mul", left, right), nodes)


def place_factors(
    plan: Plan, reader: Reader, geometry: Geometry, a: Term, b: Term, after: Term
) -> None:
    """`a` and `b` scale the operands, and `after` scales their product."""
    compute = elements.compute_type(plan.signature.a)
    coefficient = a.coefficient * b.coefficient * after.coefficient
    if coefficient == 1 and not (a.factors or b.factors or after.factors):
        return
    if elements.is_integer(compute) and elements.is_integer(plan.signature.d):
        raise plan.lack("a factor")
    if not is_ordinary(coefficient, compute):
        raise RefusalError(
            "unknown_epilogue", "a factor that is zero, or too large or small to move"
        )
    if not plan.policy.numerics.assumes_finite:
        # The scales of 8-bit data are passed as they are stored, so that such a layer is one call.
        is_quantised = elements.bits(plan.signature.a) == 8
        a, b = (x if is_quantised and not x.divides else nan_if_infinite(reader, x) for x in (a, b))
    homes: dict[str, list[Node]] = {"alpha": [], "scale_a": [], "scale_b": []}
    vectors = set()
    for origin, term in (("scale_a", a), ("scale_b", b), ("alpha", after)):
        for factor in term.factors:
            home, is_vector = _home(plan, reader, geometry, factor, origin)
            homes[home].append(factor)
            vectors |= {home} if is_vector else set()
    _place_scales(plan, reader, geometry, homes, vectors - {"alpha"})
    if not homes["alpha"] and coefficient == 1:
        return
    plan.absorbed.add("alpha")
    of_type = "f32" if elements.is_integer(compute) else compute
    alpha = product_of(reader, Term(coefficient, tuple(homes["alpha"])), of_type)
    if not homes["alpha"]:
        plan.settings["alpha"] = coefficient
    elif not any(map(loads_in, homes["alpha"])):
        plan.host_alpha = alpha
    else:
        plan.settings["alpha_vector"] = "alpha" in vectors
        plan.inputs["alpha"] = Input(alpha, (geometry.n,) if "alpha" in vectors else ())


def refuse_gated_addends(reader: Reader, formula: Formula) -> None:
    """With one row, a gate looks like a scale for each column. But a gate may be infinite."""
    moved = {x for term in formula.addends for x in term.factors if x in formula.alpha.factors}
    if any(reader.axes_of(factor) and _follows_a_product(factor) for factor in moved):
        raise RefusalError("nonuniform_scale", "a gate is not moved across an addend")


def _follows_a_product(node: Node) -> bool:
    values = [load.value for load in loads_in(node)]
    for value in itertools.islice(values, _FURTHEST_GATE):
        if (op := defining_op(value)) is not None:
            if is_matmul(op):
                return True
            values += filter(is_tensor, op.operands)
    return False


def nan_if_infinite(reader: Reader, term: Term) -> Term:
    """An infinite factor of each term gives NaN for a 0 or for mixed signs, which the sum hides."""
    combine = reader.graph.combine
    guarded = (combine("add", x, combine("sub", x, x)) for x in term.factors)
    return term._replace(factors=tuple(guarded))


def _home(
    plan: Plan, reader: Reader, geometry: Geometry, factor: Node, origin: str
) -> tuple[str, bool]:
    """Where `factor` goes, and whether it is a vector there."""
    varies = reader.axes_of(factor)
    if varies is None:
        raise RefusalError("nonuniform_scale")
    # The factor may turn out to be 0. A device's library then skips the product, NaN and all.
    may_be_alpha = not plan.policy.capabilities.device_memory or plan.policy.numerics.assumes_finite
    if not varies:
        in_memory = bool(loads_in(factor))
        prefers_alpha = may_be_alpha and origin == "alpha" and plan.has("device_alpha")
        if in_memory and plan.has("scale_ab") and not prefers_alpha:
            return ("scale_a" if origin == "alpha" else origin), False
        if not may_be_alpha:
            raise RefusalError("runtime_alpha")
        if in_memory:
            plan.need("device_alpha")
        return "alpha", False
    if varies <= set(geometry.n):
        is_quantised = elements.bits(plan.signature.a) == 8
        if plan.has("scale_vector") and (
            is_quantised or not (plan.has("alpha_vector") and may_be_alpha)
        ):
            return "scale_b", True
        plan.need("alpha_vector")
        if not may_be_alpha:
            raise RefusalError("runtime_alpha")
        return "alpha", True
    if varies <= set(geometry.m):
        plan.need("scale_vector")
        return "scale_a", True
    raise RefusalError("nonuniform_scale", "the factor is not one number a row or a column")


def _place_scales(
    plan: Plan, reader: Reader, geometry: Geometry, homes: dict[str, list[Node]], vectors: set[str]
) -> None:
    for name, run in (("scale_a", geometry.m), ("scale_b", geometry.n)):
        if homes[name]:
            plan.absorbed.add(name)
        # The libraries take two vectors or two scalars.
        if homes[name] or vectors:
            scale = product_of(reader, Term(1.0, tuple(homes[name])), "f32")
            plan.inputs[name] = Input(scale, (run,) if vectors else ())
            plan.settings[f"{name}_mode"] = "vector" if vectors else "scalar"
