"""Passes a product's explicit `precision` on to the compiler."""

from __future__ import annotations

from typing import Any

from jax import lax


def made_explicit(equation: Any) -> Any:
    """StableHLO cannot tell DEFAULT from no precision at all. On a GPU it means what HIGH does."""
    precision = equation.params.get("precision")
    if equation.primitive.name != "dot_general" or not isinstance(precision, tuple):
        return equation
    raised = tuple(lax.Precision.HIGH if x == lax.Precision.DEFAULT else x for x in precision)
    return equation.replace(params=equation.params | {"precision": raised})
