"""Writes shuffles of bytes, in forms for which any CPU with vectors has one instruction."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.host.values import ValueWriter

PIECE = 16
"""The bytes that one shuffle reaches, on x86 and on Arm. Longer vectors shuffle each piece."""


class Bytes(NamedTuple):
    """A vector that has been written."""

    name: str
    size: int

    @property
    def type(self) -> str:
        return f"vector<{self.size}xi8>"


def load(writer: ValueWriter, address: str, size: int) -> Bytes:
    with writer.lanes(size):
        return Bytes(writer.load(address, "i8", True), size)


def store(writer: ValueWriter, address: str, vector: Bytes) -> None:
    with writer.lanes(vector.size):
        writer.store_named(address, vector.name, "i8", True)


def shuffled(writer: ValueWriter, a: Bytes, b: Bytes, order: Iterable[int]) -> Bytes:
    places = list(order)
    text = f"vector.shuffle {a.name}, {b.name} {places} : {a.type}, {b.type}"
    return Bytes(writer.emit(text), len(places))


def joined(writer: ValueWriter, parts: Sequence[Bytes]) -> Bytes:
    """Their number is a power of two."""
    if len(parts) == 1:
        return parts[0]
    a, b = joined(writer, parts[: len(parts) // 2]), joined(writer, parts[len(parts) // 2 :])
    return shuffled(writer, a, b, range(2 * a.size))


def interleavings(size: int, element: int = 1) -> list[list[int]]:
    """The two orders that pair the elements of two vectors, with none leaving its piece."""
    return [
        [
            side + first + n
            for first in range(0, size, element)
            if first % PIECE // (PIECE // 2) == half
            for side in (0, size)
            for n in range(element)
        ]
        for half in (0, 1)
    ]


def transposed(writer: ValueWriter, rows: Sequence[Bytes]) -> Sequence[Bytes]:
    """Transposes the square in each piece, which has as many elements as there are rows."""
    orders, half = interleavings(rows[0].size, PIECE // len(rows)), len(rows) // 2
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [shuffled(writer, a, b, order) for a, b in pairs for order in orders]
    return rows


def looked_up(writer: ValueWriter, tables: Sequence[Bytes], codes: Bytes) -> list[Bytes]:
    """Each table's entries for the four low bits of the codes. A table is one piece."""
    with writer.lanes(codes.size):
        mask = writer.constant("i8", PIECE - 1, True)
        low = writer.combine("andi", _fenced(writer, codes).name, mask, "i8", True)
    places = [
        writer.emit(f"vector.extract {low}[{n}] : i8 from {codes.type}") for n in range(codes.size)
    ]
    found = []
    for table in (_fenced(writer, each) for each in tables):
        texts = (f"llvm.extractelement {table.name}[{n} : i8] : {table.type}" for n in places)
        entries = ", ".join(map(writer.emit, texts))
        vector = writer.emit(f"vector.from_elements {entries} : {codes.type}")
        found.append(_fenced(writer, Bytes(vector, codes.size)))
    return found


def _fenced(writer: ValueWriter, vector: Bytes) -> Bytes:
    """LLVM sees that a lookup is one shuffle only if it cannot merge it with its neighbours."""
    floats = f"vector<{vector.size // 4}xf32>"
    name = writer.emit(f"vector.bitcast {vector.name} : {vector.type} to {floats}")
    name = writer.emit(
        f'llvm.call_intrinsic "llvm.arithmetic.fence"({name}) : ({floats}) -> {floats}'
    )
    return Bytes(writer.emit(f"vector.bitcast {name} : {floats} to {vector.type}"), vector.size)
