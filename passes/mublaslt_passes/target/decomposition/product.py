"""Computes the bare product by the cheapest route that the target has and that is exact."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir import elements
from mublaslt_passes.ir.builder.snippet import Array
from mublaslt_passes.target import needs
from mublaslt_passes.target.targets import Capabilities, Signature, Support

# The types that an operand may be widened to, the cheapest first.
_WIDER = (*elements.COMMON_FLOATS, "complex<f64>")
# f32 sums of this many int8 products stay within 2^24, and so are exact.
EXACT_INT8_TERMS = 1024


@dataclass(frozen=True)
class Route:
    signature: Signature
    support: Support
    in_runs: bool = False
    """K is split, since longer sums would be rounded."""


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
        if (sum_type, signature.d) == ("i32", "f32"):
            return Route(signature, support, in_runs=needs_runs(needs.static_k(op)))
        if signature.d == sum_type or "f64" in signature.d:
            return Route(signature, support)
    return None


def _holds(wide: str, narrow: str) -> bool:
    return elements.holds(wide, narrow) or (wide, narrow) == ("complex<f64>", "complex<f32>")


def needs_runs(terms: int | None) -> bool:
    """Whether f32 could round a sum of so many int8 products."""
    return terms is None or terms > EXACT_INT8_TERMS


def with_int8_in_runs(capabilities: Capabilities) -> Capabilities:
    """Adds the plain int8 product, if it is missing and the legalizer can make it of runs."""
    int8, known = Signature("i8", "i8", "i32"), capabilities.signatures
    floats = [known.get(Signature(x, x, "f32")) for x in ("f16", "bf16", "f32")]
    features = [support.features for support in floats if support and support.multiple == 1]
    if int8 in known or not features:
        return capabilities
    added = Support(frozenset({"batch"}) & frozenset().union(*features))
    return replace(capabilities, signatures={**known, int8: added})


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
