"""Computes two 16-bit floats in one word, for the matrix units.

A sum or product of 16-bit floats that is rounded to their type takes one instruction for both. A
code of few bits becomes such a float by being put under the exponent of a power of two.
"""

from __future__ import annotations

from mublaslt_passes.ir import elements
from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import BITS, Node, const, node
from mublaslt_passes.kernels.products.codes import Field, field_of
from mublaslt_passes.kernels.products.roundings import largest_whole

# The bits of 1, which are also the bias of the exponent.
_ONE = {"f16": 0x3C00, "bf16": 0x3F80}
_SIGN = 0x8000


def _twice(code: int) -> Node:
    return const("i32", code << 16 | code)


class Pairs:
    """Makes these nodes, each an i32 with a float in either half:

    pair(low, high)                two f32s, rounded, or two stored floats
    fma_pairs(a, b, c)
    fields(low, high)              bits of two loads; attr: (their shifts, a mask, the bits to flip)
    """

    def __init__(self, element: str) -> None:
        self._element = element
        self._fraction_bits = elements.precision(element) - 1

    def of(self, low: Node, high: Node) -> Node:
        """The two f32s, rounded."""
        if low.op == high.op == "decode" and low.attr == high.attr == self._element:
            (first,), (second,) = low.args, high.args
            if first.op == second.op == "encode" and first.attr == second.attr == self._element:
                return self.of(first.args[0], second.args[0])
            return node("pair", "i32", (first, second))
        is_arithmetic = low.op == high.op and low.op in ("addf", "subf", "mulf")
        if is_arithmetic and all(map(self._holds, (*low.args, *high.args))):
            return self._arithmetic(low.op, *map(self.of, low.args, high.args))
        first_field, second_field = self._field(low), self._field(high)
        if first_field and second_field and first_field[2:] == second_field[2:]:
            return self._codes(first_field, second_field)
        return node("pair", "i32", (low, high))

    def _holds(self, value: Node) -> bool:
        if value.op == "decode":
            return elements.holds(self._element, value.attr)
        return largest_whole(value) <= 2 << self._fraction_bits

    def _arithmetic(self, op: str, a: Node, b: Node) -> Node:
        one = _ONE[self._element]
        # Only a negative zero leaves every product as it is.
        operands = {
            "addf": (b, _twice(one), a),
            "subf": (b, _twice(one | _SIGN), a),
            "mulf": (a, b, _twice(_SIGN)),
        }
        return node("fma_pairs", "i32", operands[op])

    def _field(self, value: Node) -> Field | None:
        if value.op not in ("sitofp", "uitofp"):
            return None
        field, unit = field_of(value.args[0], value.op == "sitofp"), 1 << self._fraction_bits
        fits = field and field.mask < unit and -unit < field.lowest <= 0
        return field if fits else None

    def _codes(self, low: Field, high: Field) -> Node:
        # From this power of two on, the last bit of the fraction counts 1.
        anchor = _ONE[self._element] + (self._fraction_bits << self._fraction_bits)
        attr = (low.shift, high.shift), low.mask, anchor | low.flipped
        fields = node("fields", "i32", (low.load, high.load), attr)
        return self._arithmetic("subf", fields, _twice(anchor - low.lowest))


def are_half_a_word_apart(fields: Node) -> bool:
    """Then one shift and one mask take out both."""
    (low, high), (first, second) = fields.args, fields.attr[0]
    distance = indices.static(indices.minus(high.args[1], low.args[1]))
    return distance is not None and distance * BITS[low.type] + second - first == 16
