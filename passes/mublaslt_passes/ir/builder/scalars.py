"""Scalar arithmetic with Python's operators. The type decides which op each one builds."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size, build
from mublaslt_passes.ir.elements import FP8_LARGEST, bits

# The library saturates when it stores these types.
_RANGES = {name: (-limit, limit) for name, limit in FP8_LARGEST.items()} | {"i8": (-128, 127)}


def literal(number: complex, of_type: str = "index") -> Scalar:
    return Scalar(builder.constant(number, ir.Type.parse(of_type)))


class Scalar:
    """The other operands of an operation are brought to this one's type."""

    def __init__(self, value: Size) -> None:
        self.value = builder.as_value(value)

    @property
    def type(self) -> str:
        return str(self.value.type)

    @property
    def _is_integer(self) -> bool:
        return isinstance(self.value.type, ir.IntegerType | ir.IndexType)

    @property
    def _is_complex(self) -> bool:
        return isinstance(self.value.type, ir.ComplexType)

    def _like(self, other: Scalar | complex) -> ir.Value:
        if not isinstance(other, Scalar):
            return builder.constant(other, self.value.type)
        return other.value if other.value.type == self.value.type else other.to(self.type).value

    def apply(self, op: str, *others: Scalar | complex) -> Scalar:
        return Scalar(build(op, self.value.type, self.value, *map(self._like, others)))

    def _arithmetic(self, name: str, other: Scalar | complex) -> Scalar:
        if self._is_complex:
            return self.apply(f"complex.{name}", other)
        return self.apply(f"arith.{name}{'i' if self._is_integer else 'f'}", other)

    def __add__(self, other: Scalar | complex) -> Scalar:
        return self._arithmetic("add", other)

    def __sub__(self, other: Scalar | complex) -> Scalar:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Scalar | complex) -> Scalar:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Scalar | complex) -> Scalar:
        return self._arithmetic("div", other)

    def __floordiv__(self, other: Scalar | int) -> Scalar:
        """Without a sign, like `%` and `>>`."""
        return self.apply("arith.divui", other)

    def __mod__(self, other: Scalar | int) -> Scalar:
        return self.apply("arith.remui", other)

    def __rshift__(self, other: Scalar | int) -> Scalar:
        return self.apply("arith.shrui", other)

    def __and__(self, other: Scalar | int) -> Scalar:
        return self.apply("arith.andi", other)

    def __or__(self, other: Scalar | int) -> Scalar:
        return self.apply("arith.ori", other)

    def __abs__(self) -> Scalar:
        return self.apply("math.absf")

    def at_least(self, other: Scalar | float) -> Scalar:
        return self.apply("arith.maxsi" if self._is_integer else "arith.maximumf", other)

    def at_most(self, other: Scalar | float) -> Scalar:
        return self.apply("arith.minsi" if self._is_integer else "arith.minimumf", other)

    def compare(self, predicate: str, other: Scalar | complex) -> Scalar:
        return Scalar(builder.compare(predicate, self.value, self._like(other)))

    def where(self, condition: Scalar, otherwise: Scalar | complex) -> Scalar:
        operands = condition.value, self.value, self._like(otherwise)
        return Scalar(build("arith.select", self.value.type, *operands))

    def _cast(self, op: str, target: str) -> Scalar:
        return Scalar(build(op, ir.Type.parse(target), self.value))

    def bitcast(self, target: str) -> Scalar:
        return self._cast("arith.bitcast", target)

    def to(self, target: str) -> Scalar:
        """Converts as the library does when it stores a result."""
        own, to_integer = self.type, target.startswith("i")
        if own == target:
            return self
        if target.startswith("complex"):
            return self._to_complex(target)
        if "index" in (own, target):
            return self._cast("arith.index_cast", target if to_integer else "i64").to(target)
        source = self
        if target in _RANGES:
            source = self.to("f32").at_least(_RANGES[target][0]).at_most(_RANGES[target][1])
        elif not (to_integer or self._is_integer) and self.value.type.width == bits(target):
            source = self.to("f32")
        widens = bits(target) > source.value.type.width
        if source._is_integer:
            name = ("extsi" if widens else "trunci") if to_integer else "sitofp"
        elif to_integer:
            name, source = "fptosi", source.apply("math.roundeven")
        else:
            name = "extf" if widens else "truncf"
        return source._cast(f"arith.{name}", target)

    def _to_complex(self, target: str) -> Scalar:
        part = target[8:-1]
        if self._is_complex:
            parts = [self._cast(f"complex.{name}", self.type[8:-1]) for name in ("re", "im")]
        else:
            parts = [self, literal(0, part)]
        values = [each.to(part).value for each in parts]
        return Scalar(build("complex.create", ir.Type.parse(target), *values))
