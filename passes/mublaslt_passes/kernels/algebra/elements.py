"""Element types, and how each is stored and computed.

Narrow floats are computed as f32. A complex number is a pair of real parts.
"""

from __future__ import annotations

import dataclasses
import math

from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.narrow_floats import FORMATS
from mublaslt_passes.kernels.algebra.nodes import BITS, Node, const, float_value, node


@dataclasses.dataclass(frozen=True)
class Element:
    name: str  # As MLIR spells it.
    computed: str
    stored: str
    parts: int = 1

    @property
    def is_narrow(self) -> bool:
        return self.name in FORMATS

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
            nearest = FORMATS[self.name].nearest_normal(float_value(value))
            if not math.isnan(nearest):
                return const("f32", nearest)
        return self.from_stored(self.to_stored(value))


def _elements() -> list[Element]:
    found = [Element("i1", "i1", "i8"), Element("index", "i64", "i64")]
    for type in ("i8", "i16", "i32", "i64"):
        found += [Element(sign + type, type, type) for sign in ("", "s", "u")]
    for type in ("f32", "f64"):
        found += [Element(type, type, type), Element(f"complex<{type}>", type, type, 2)]
    return found + [Element(name, "f32", f"i{format.bits}") for name, format in FORMATS.items()]


ELEMENTS = {element.name: element for element in _elements()}
