"""Computes the bare product by the cheapest route that the target has and that is exact."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir import elements
from mublaslt_passes.ir.builder.snippet import Array
from mublaslt_passes.target import needs
from mublaslt_passes.target.targets import Capabilities, Signature, Support

# The types that an operand may be widened to, the cheapest first.
_WIDER = (*elements.COMMON_FLOATS, "complex<f64>")
# f32 sums of this many int8 products stay within 2^24, and so are exact.
_EXACT_INT8_TERMS = 1024


@dataclass(frozen=True)
class Route:
    signature: Signature
    support: Support


def choose_route(
    op: MatmulOp, a: str, b: str, sum_type: str, capabilities: Capabilities
) -> Route | None:
    """A signature for operands of types `a` and `b`, whose sums are as good as `sum_type`."""
    shared = [x for x in dict.fromkeys((a, *_WIDER)) if _holds(x, a) and _holds(x, b)]
    candidates = [Signature(a, b, sum_type)]
    candidates += [Signature(x, x, x if x == "f64" or "complex" in x else "f32") for x in shared]
    for signature in candidates:
        support = capabilities.signatures.get(signature)
        if support is None or not needs.sizes_fit(op, support):
            continue
        if needs.is_batched(op) and "batch" not in support.features:
            continue
        if _sums_well(signature.d, sum_type, needs.static_k(op)):
            return Route(signature, support)
    return None


def _holds(wide: str, narrow: str) -> bool:
    return elements.holds(wide, narrow) or (wide, narrow) == ("complex<f64>", "complex<f32>")


def _sums_well(result: str, sum_type: str, terms: int | None) -> bool:
    if sum_type == "i32" and result == "f32":
        return terms is not None and terms <= _EXACT_INT8_TERMS
    return result == sum_type or "f64" in result


def layouts(a: Array, b: Array, batch: Sequence[str], n: str = "n") -> dict[str, Any]:
    """The keywords that show the arrays to the formula as [batch..., m, k] and [batch..., k, n]."""
    keywords: dict[str, Any] = {}
    for name, axes, matrix in (("a", a.axes, ["m", "k"]), ("b", b.axes, ["k", n])):
        transposed = axes.index(matrix[0]) > axes.index(matrix[1])
        seen = [axis for axis in batch if axis in axes] + matrix[:: -1 if transposed else 1]
        order = [axes.index(axis) for axis in seen]
        keywords[f"transpose_{name}"] = transposed
        keywords[f"permute_{name}"] = None if order == sorted(order) else order
    return keywords
