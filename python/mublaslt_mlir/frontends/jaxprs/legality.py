"""Decides which equations stay with XLA, and says why.

The allow-list is of StableHLO's ops, since JAX's primitives change from release to release.
"""

from __future__ import annotations

import re
from collections.abc import Container
from typing import Any

import jax

from .equations import as_function, bodies, is_ref, variables
from .loops import Scan
from .stablehlo import to_stablehlo
from .updates import is_update

IMPORTED = {
    *("dot_general", "reduce", "constant", "iota", "convert"),
    *("add", "subtract", "multiply", "divide", "negate", "abs", "maximum", "minimum"),
    *("exponential", "log", "tanh", "erf", "erfc", "sqrt", "rsqrt", "sine", "cosine"),
    *("power", "log_plus_one", "exponential_minus_one", "sign", "floor", "ceil", "clamp"),
    *("compare", "and", "or", "not", "select", "is_finite"),
    *("broadcast_in_dim", "reshape", "transpose", "slice", "concatenate", "pad", "reverse"),
    *("gather", "dynamic_slice"),
}

# Other spellings of those, in some releases.
_ALIASES = {"square", "logistic", "return"}

_TYPES = {"float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "bool"}


def refusals(like: Any, equations: list[Any], donated: Container[Any] = ()) -> list[str | None]:
    """For each equation of the jaxpr `like`, the reason that XLA has to run it, if any.

    An update is compiled if its result is among `donated`.
    """
    known: dict[object, str | None] = {}
    reasons: list[str | None] = []
    beside_refs = _while_own_refs_live(equations)
    for index, equation in enumerate(equations):
        scan = Scan.of(equation)
        if equation.effects or (any(bodies(equation)) and not scan):
            reasons.append("it has control flow or an effect")
            continue
        if index in beside_refs:
            reasons.append("a Ref that the function makes is in use, and cannot leave XLA")
            continue
        if is_update(equation) and equation.outvars[0] in donated:
            reasons.append(_type_refusal(equation))
            continue
        if scan:
            reasons.append(_scan_refusal(scan))
            continue
        types = tuple(atom.aval for atom in equation.invars)
        key = equation.primitive, types, repr(equation.params)
        if key not in known:
            known[key] = _type_refusal(equation) or _op_refusal(like, equation)
        reasons.append(known[key])
    return reasons


def unrolled_if_refused(equation: Any) -> Any:
    """Lets the products in a scan be compiled, though XLA has to run other ops of its body."""
    scan = Scan.of(equation)
    return scan.unrolled() if scan and scan.is_worth_unrolling and _scan_refusal(scan) else equation


def _scan_refusal(scan: Scan) -> str | None:
    for each, why in zip(scan.equations, refusals(scan.jaxpr, scan.equations), strict=True):
        if why:
            return f"its body holds {each.primitive.name}, and {why}"
    return _type_refusal(scan.equation)


def stablehlo_ops(text: str) -> set[str]:
    return set(re.findall(r"(?<![#!])\b(?:stablehlo|chlo)\.(\w+)", text))


def _while_own_refs_live(equations: list[Any]) -> set[int]:
    """The positions from the making of each Ref to its last use."""
    made = {x: index for index, each in enumerate(equations) for x in each.outvars if is_ref(x)}
    last = {x: index for index, each in enumerate(equations) for x in variables(each.invars)}
    return {index for ref, first in made.items() for index in range(first, last.get(ref, first))}


def _type_refusal(equation: Any) -> str | None:
    for atom in (*equation.invars, *equation.outvars):
        dtype = getattr(atom.aval, "dtype", atom.aval)
        if str(dtype) not in _TYPES:
            return f"it works on {dtype}"
        if 0 in atom.aval.shape:
            return "a tensor is empty"
    are_bools = [atom.aval.dtype == bool for atom in (*equation.outvars, *equation.invars)]
    if equation.primitive.name == "dot_general" and are_bools[0] and not all(are_bools):
        return "XLA has its own rules for a product of numbers with a boolean result"
    return None


def _op_refusal(like: Any, equation: Any) -> str | None:
    inputs = list(dict.fromkeys(variables(equation.invars)))
    function = as_function(like, [equation], inputs, equation.outvars)
    ops = stablehlo_ops(str(to_stablehlo(function, [each.aval for each in inputs])))
    if ops - IMPORTED - _ALIASES:
        return "it is not among the ops that are imported"
    if any(jax.numpy.issubdtype(each.aval.dtype, jax.numpy.integer) for each in equation.outvars):
        floats = any(jax.numpy.issubdtype(each.aval.dtype, jax.numpy.floating) for each in inputs)
        if floats or ops & {"divide", "power"}:
            return "XLA has its own rules for NaN, overflow and division by zero in integers"
    return None
