"""Finds a row's largest or smallest f32 by comparing integers.

The CPU's own instructions lose NaNs and the sign of zero, and making up for that is slow.
"""

from __future__ import annotations

from mublaslt_passes.kernels.algebra.nodes import Node, const, node
from mublaslt_passes.kernels.algebra.scalars import binary, cast, compare, select

_ON_INTEGERS = {"maximumf": ("maxsi", (1 << 31) - 1), "minimumf": ("minsi", -(1 << 31))}


def on_integers(value: Node) -> Node:
    if value.op != "reduce" or value.type != "f32" or value.attr not in _ON_INTEGERS:
        return value
    (term,), (combiner, nan) = value.args, _ON_INTEGERS[value.attr]
    key = select(
        compare("uno", term, term), const("i32", nan), _ordered(cast("bitcast", term, "i32"))
    )
    # An empty row leaves the integers' extreme, which must become the floats'.
    infinity = const("i32", 0x7F800000 if combiner == "minsi" else ~0x7F800000)
    best = binary(combiner, node("reduce", "i32", (key,), combiner), infinity)
    return cast("bitcast", _ordered(best), "f32")


def _ordered(bits: Node) -> Node:
    """Maps a float's bits to an integer in the same order, and back."""
    return binary("xori", bits, binary("shrui", binary("shrsi", bits, 31), 1))
