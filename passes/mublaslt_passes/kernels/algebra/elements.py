"""Element types, and how each is stored and computed.

Narrow floats are computed as f32. A complex number is a pair of real parts.
"""

from __future__ import annotations

import dataclasses
import math

from mublaslt_passes.ir import elements
from mublaslt_passes.kernels.algebra import narrow_floats, scalars
from mublaslt_passes.kernels.algebra.nodes import BITS, Node, const, float_value, node


@dataclasses.dataclass(frozen=True)
class Element:
    name: str  # As MLIR spells it.
    computed: str
    stored: str
    parts: int = 1

    @property
    def is_narrow(self) -> bool:
        return self.computed == "f32" and self.stored != "f32"

    @property
    def bytes(self) -> int:
        return self.parts * BITS[self.stored] // 8

    def from_stored(self, bits: Node) -> Node:
        if self.is_narrow:
            return node("decode", "f32", (bits,), self.name)
        return scalars.compare("ne", bits, 0) if self.computed == "i1" else bits

    def to_stored(self, value: Node) -> Node:
        if self.is_narrow:
            return scalars.encode(value, self.name, self.stored)
        return scalars.cast("extui", value, "i8") if self.computed == "i1" else value

    def rounded(self, value: Node) -> Node:
        """The nearest value that this type can hold."""
        if not self.is_narrow:
            return value
        if value.op == "const":
            nearest = elements.FORMATS[self.name].nearest_normal(float_value(value))
            if not math.isnan(nearest):
                return const("f32", nearest)
        if value.type == "f64":
            return self.rounded(narrow_floats.to_f32_for_rounding(value))
        return self.from_stored(self.to_stored(value))


def _element(name: str) -> Element:
    listed = elements.ELEMENTS[elements.ALIASES.get(name, name)]
    if elements.is_complex(name):
        return Element(name, f"f{listed.bits // 2}", f"f{listed.bits // 2}", parts=2)
    if listed.format and listed.bits >= 32:
        return Element(name, name, name)
    word = f"i{listed.bits}"
    return Element(name, "f32" if listed.format else "i1" if name == "i1" else word, word)


ELEMENTS = {name: _element(name) for name in (*elements.ELEMENTS, *elements.ALIASES)}
