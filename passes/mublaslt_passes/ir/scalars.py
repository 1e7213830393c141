"""Scalar arithmetic as text, for the bodies of generics."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass

# The largest values. The library saturates when it stores these types.
_SATURATING = {"f8E4M3FN": (-448, 448), "f8E5M2": (-57344, 57344), "i8": (-128, 127)}


class Body:
    def __init__(self, names: Iterator[str]) -> None:
        self._names = names
        self.lines: list[str] = []

    def emit(self, text: str, of_type: str) -> Scalar:
        name = next(self._names)
        self.lines.append(f"{name} = {text}")
        return Scalar(self, name, of_type)

    def number(self, value: complex, of_type: str) -> Scalar:
        if of_type.startswith("complex"):
            real, imaginary = (_literal(part, of_type[8:-1]) for part in (value.real, value.imag))
            return self.emit(f"complex.constant [{real}, {imaginary}] : {of_type}", of_type)
        return self.emit(f"arith.constant {_literal(value.real, of_type)}", of_type)


@dataclass(frozen=True)
class Scalar:
    body: Body
    name: str
    type: str

    def apply(self, op: str, *others: Scalar | complex, result: str = "") -> Scalar:
        """The others are brought to this scalar's type."""
        names = ", ".join(self._like(each).name for each in (self, *others))
        return self.body.emit(f"{op} {names} : {self.type}", result or self.type)

    def _like(self, other: Scalar | complex) -> Scalar:
        return (
            other.to(self.type) if isinstance(other, Scalar) else self.body.number(other, self.type)
        )

    def _arithmetic(self, name: str, other: Scalar | complex) -> Scalar:
        if self.type.startswith("complex"):
            return self.apply(f"complex.{name}", other)
        return self.apply(f"arith.{name}{'i' if self.type.startswith('i') else 'f'}", other)

    def __add__(self, other: Scalar | complex) -> Scalar:
        return self._arithmetic("add", other)

    def __mul__(self, other: Scalar | complex) -> Scalar:
        return self._arithmetic("mul", other)

    def compare(self, predicate: str, other: Scalar | complex) -> Scalar:
        if self.type.startswith("complex"):
            return self.apply(
                f"complex.{'eq' if predicate == 'oeq' else 'neq'}", other, result="i1"
            )
        op = "arith.cmpi" if self.type.startswith("i") else "arith.cmpf"
        return self.apply(f"{op} {predicate},", other, result="i1")

    def where(self, condition: Scalar, otherwise: Scalar | complex) -> Scalar:
        return self.apply(f"arith.select {condition.name},", otherwise)

    def to(self, target: str) -> Scalar:
        if self.type == target:
            return self
        if target.startswith("complex"):
            return self._to_complex(target)
        source = self
        if target in _SATURATING:
            low, high = _SATURATING[target]
            source = self.to("f32").apply("arith.maximumf", low).apply("arith.minimumf", high)
        elif _bits(self.type) == _bits(target) and "f" in self.type and "f" in target:
            source = self.to("f32")
        if target.startswith("i") and not source.type.startswith("i"):
            source = source.apply("math.roundeven")
        return self.body.emit(
            f"{_cast(source.type, target)} {source.name} : {source.type} to {target}", target
        )

    def _to_complex(self, target: str) -> Scalar:
        part = target[8:-1]
        if self.type.startswith("complex"):
            parts = [self.apply(f"complex.{x}", result=self.type[8:-1]) for x in ("re", "im")]
        else:
            parts = [self, self.body.number(0, part)]
        names = ", ".join(each.to(part).name for each in parts)
        return self.body.emit(f"complex.create {names} : {target}", target)


def _bits(of_type: str) -> int:
    return 8 if of_type.startswith("f8") else int(of_type.lstrip("bfi"))


def _cast(source: str, target: str) -> str:
    wider = _bits(target) > _bits(source)
    if source.startswith("i"):
        return ("arith.extsi" if wider else "arith.trunci") if target[0] == "i" else "arith.sitofp"
    return "arith.fptosi" if target[0] == "i" else ("arith.extf" if wider else "arith.truncf")


def _literal(value: float, of_type: str) -> str:
    if of_type.startswith("i"):
        return f"{int(value)} : {of_type}"
    if not math.isfinite(value):
        return f"0x{struct.pack('>d' if of_type == 'f64' else '>f', value).hex()} : {of_type}"
    return f"{value:.17e} : {of_type}"
