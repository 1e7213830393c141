"""Takes weights of 16 bits from a table, where each is decoded from a code of up to four bits.

A CPU needs many instructions to round a weight. But a group has only 16 different ones, which are
computed once, as the source says. A shuffle of bytes then looks up a piece of 16 codes at a time.
The codes of a piece belong to one column, so those that lie along the columns are transposed first.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.indices import index, plus, times
from mublaslt_passes.kernels.algebra.nodes import BITS, LANE, ROW, Node, node, ordered
from mublaslt_passes.kernels.host import byte_vectors
from mublaslt_passes.kernels.host.byte_vectors import PIECE, Bytes
from mublaslt_passes.kernels.host.values import ValueWriter
from mublaslt_passes.kernels.products.codes import Code, codes_of
from mublaslt_passes.kernels.products.problem import Products, Segment, placed
from mublaslt_passes.kernels.sweeps import lane_of

# AVX2 shuffles two pieces at once.
_MOST_TOGETHER = 2
# A table for fewer weights costs more than it saves.
_LEAST_GROUP, _LEAST_TRANSPOSED_GROUP = 32, 64


class Column(NamedTuple):
    """One column of one of a segment's products."""

    segment: Segment
    product: int
    number: Node

    @property
    def weights(self) -> Node:
        return self.segment.weights[self.product]


class Lookups:
    """Takes a `unit` of positions at a time, in pieces whose positions are `phases` apart.

    A stored element has `size` bytes.
    """

    def __init__(self, writer: ValueWriter, products: Products, format: str, size: int) -> None:
        self._writer, self._products, self._format, self._size = writer, products, format, size
        self._codes: dict[Node, Code] = {}
        along_depth, packed = products.layout
        # Whether a stored element holds neighbouring columns, which then make a wider strip.
        self._by_columns = not along_depth and packed > 1
        if not along_depth and not self._by_columns:
            packed = math.gcd(8 * size // products.weight_bits, 8 * size)
        in_byte = max(1, packed // size)
        self.phases, self.strip = (1, PIECE * in_byte) if self._by_columns else (in_byte, PIECE)
        self._together = 4 * writer.width // PIECE  # The pieces in one vector.
        self.unit = self._together * PIECE * self.phases
        self._starts = [
            first + phase
            for phase in range(self.phases)
            for first in range(0, self.unit, PIECE * self.phases)
        ]

    @staticmethod
    def of(writer: ValueWriter, products: Products) -> Lookups | None:
        """None unless every weight is rounded to 16 bits, and each piece of them has one table."""
        every = [weights for segment in products.segments for weights in segment.weights]
        formats = {n.attr if n.op == "decode" and n.args[0].op == "encode" else None for n in every}
        if formats not in ({"bf16"}, {"f16"}):
            return None
        ways = (Lookups(writer, products, every[0].attr, size) for size in (1, 2, 4))
        return next((way for way in ways if way._find_codes()), None)

    def _find_codes(self) -> bool:
        products, (along_depth, packed) = self._products, self._products.layout
        units, tail = divmod(products.depth, self.unit)
        if not units or ((along_depth or packed > 1) and packed < self._size):
            return False
        first = times(indices.variable(ROW, index(units), 3), self.unit)
        for segment in products.segments:
            strips, rest = divmod(segment.columns, self.strip)
            if not along_depth and (tail or rest):
                return False
            left = times(indices.variable(ROW, index(max(strips, 1)), 4), self.strip)
            for product, weights in enumerate(segment.weights):
                column = Column(segment, product, segment.column if along_depth else left)
                codes = (n for n in codes_of(weights, PIECE) if self._decides(n, weights))
                if (code := next(codes, None)) is None:
                    return False
                self._codes[weights] = code
                if not all(map(self._reads_whole_vectors, self._all_codes(column, first))):
                    return False
        return True

    def _decides(self, code: Code, weights: Node) -> bool:
        """Whether enough weights differ in nothing else, and no load depends on it."""
        if any(code.value in ordered(n.args) for n in ordered([weights]) if n.op == "load"):
            return False
        unknown = node("scalar", code.value.type)
        others = scalars.rewrite([weights], {code.value: unknown})
        products = self._products
        least = _LEAST_GROUP if products.layout.along_depth else _LEAST_TRANSPOSED_GROUP
        group = max(least, PIECE * self.phases)
        first = times(indices.variable(ROW, index(products.depth), 3), group)
        place = {products.position: plus(first, lane_of(group))}
        return not placed(others, place)[0].depends & LANE

    def _reads_whole_vectors(self, codes: Node) -> bool:
        loads = [n for n in ordered([codes]) if n.op in ("load", "packed") and n.depends & LANE]
        return bool(loads) and all(
            n.op == "packed" and n.type == codes.type and not n.args[2].depends & LANE
            for n in loads
        )

    def _all_codes(self, column: Column, first: Node) -> Iterator[Node]:
        for start in (plus(first, each) for each in self._starts):
            if self._products.layout.along_depth:
                yield self._along_depth(column, start)
            else:
                yield from (row for _, rows in self._squares(column, start) for row in rows)

    def _merged(self, column: Column, places: Sequence[tuple[Node, Node]]) -> Node:
        """Stored elements with a code in each byte, from that byte's columns and positions.

        LLVM makes one shift and one mask of this, if the codes lie in the same order.
        """
        code, parts = self._codes[column.weights].value, []
        for byte, (columns, positions) in enumerate(places):
            known = {column.segment.column: columns, self._products.position: positions}
            part = _resized(placed([code], known)[0], f"i{8 * self._size}")
            if len(places) > 1:
                part = scalars.binary("shli", scalars.binary("andi", part, PIECE - 1), 8 * byte)
            parts.append(part)
        return functools.reduce(functools.partial(scalars.binary, "ori"), parts)

    def _spread(self, first: Node, step: int) -> list[Node]:
        """For each byte of an element, its places in a piece whose places are `step` apart."""
        lanes = times(lane_of(PIECE // self._size), self._size * step)
        return [plus(lanes, plus(first, byte * step)) for byte in range(self._size)]

    def _along_depth(self, column: Column, first: Node) -> Node:
        return self._merged(column, [(column.number, n) for n in self._spread(first, self.phases)])

    def _squares(self, strip: Column, first: Node) -> Iterator[tuple[range, list[Node]]]:
        """Some columns of a strip, and the rows whose transposition is a piece for each."""
        positions = [plus(first, n * self.phases) for n in range(PIECE)]
        if self._by_columns:
            step = self.strip // PIECE
            for phase in range(step):
                columns = self._spread(plus(strip.number, phase), step)
                rows = [self._merged(strip, [(n, at) for n in columns]) for at in positions]
                yield range(phase, self.strip, step), rows
            return
        side = PIECE // self._size
        for left in range(0, self.strip, side):
            places = [(plus(plus(strip.number, left), lane_of(side)), at) for at in positions]
            starts = range(0, PIECE, self._size)
            rows = [self._merged(strip, places[n : n + self._size]) for n in starts]
            yield range(left, left + side), rows

    def _written(self, codes: Node) -> Bytes:
        writer = self._writer
        with writer.lanes(PIECE // self._size):
            vector = f"{writer.name(codes)} : {writer.typed(codes.type, True)}"
        return Bytes(writer.emit(f"vector.bitcast {vector} to vector<{PIECE}xi8>"), PIECE)

    def _batches(self, first: Node) -> list[list[Node]]:
        """For each vector of a unit, the first positions of its pieces."""
        starts = [plus(first, each) for each in self._starts]
        return [starts[n : n + self._together] for n in range(0, len(starts), self._together)]

    def stored_codes(self, column: Column, first: Node) -> list[Bytes]:
        """The vectors of a unit, where the codes lie along the depth."""
        return [
            byte_vectors.joined(
                self._writer, [self._written(self._along_depth(column, n)) for n in batch]
            )
            for batch in self._batches(first)
        ]

    def transposed_codes(self, strip: Column, first: Node) -> Iterator[tuple[int, int, Bytes]]:
        """The vectors of a unit for a strip of columns, each after its column and its number."""
        for number, batch in enumerate(self._batches(first)):
            for squares in zip(*(self._squares(strip, n) for n in batch), strict=True):
                rows = [
                    byte_vectors.joined(self._writer, list(map(self._written, pieces)))
                    for pieces in zip(*(rows for _, rows in squares), strict=True)
                ]
                columns = zip(
                    squares[0][0], byte_vectors.transposed(self._writer, rows), strict=True
                )
                yield from ((column, number, vector) for column, vector in columns)

    @property
    def order(self) -> list[int]:
        """The positions within a unit, as they come in the lanes of `weights`."""
        halves = [order[::2] for order in byte_vectors.interleavings(self._together * PIECE)]
        if self._format == "bf16":
            halves = [half[::2] + half[1::2] for half in halves]
        codes = [code for half in halves for code in half]
        return [code * self.phases + phase for phase in range(self.phases) for code in codes]

    def weights(self, column: Column, first: Node, codes: Sequence[Bytes]) -> Iterator[str]:
        """Writes the vectors of f32 for one unit's codes."""
        for batch, vector in zip(self._batches(first), codes, strict=True):
            low, high = self._look_up([self._table(column, n) for n in batch], vector)
            for order in byte_vectors.interleavings(vector.size):
                yield from self._decoded(byte_vectors.shuffled(self._writer, low, high, order))

    def _table(self, column: Column, position: Node) -> Node:
        """The bits of 16 weights. An entry is for the code that has the same four low bits."""
        code, lowest = self._codes[column.weights]
        above = scalars.binary("subi", _resized(lane_of(PIECE), code.type), lowest)
        entry = scalars.binary("addi", scalars.binary("andi", above, PIECE - 1), lowest)
        places = {column.segment.column: column.number, self._products.position: position}
        return placed(column.weights.args, {code: entry, **places})[0]

    def _look_up(self, tables: Sequence[Node], codes: Bytes) -> list[Bytes]:
        """The low and the high bytes of the weights. Each piece has one of `tables`."""
        writer = self._writer
        if len(tables) > _MOST_TOGETHER or len(set(tables)) > 1:
            half, size = len(tables) // 2, codes.size // 2
            found = [
                self._look_up(own, byte_vectors.shuffled(writer, codes, codes, range(n, n + size)))
                for own, n in ((tables[:half], 0), (tables[half:], size))
            ]
            return [byte_vectors.joined(writer, parts) for parts in zip(*found, strict=True)]
        with writer.lanes(PIECE):
            halves = tables[0], scalars.binary("shrui", tables[0], 8)
            names = [writer.name(_resized(half, "i8")) for half in halves]
        return byte_vectors.looked_up(writer, [Bytes(name, PIECE) for name in names], codes)

    def _decoded(self, pairs: Bytes) -> Iterator[str]:
        writer, width = self._writer, self._writer.width
        cast, floats = f"vector.bitcast {pairs.name} : {pairs.type} to", writer.typed("f32", True)
        if self._format == "f16":
            type = f"vector<{2 * width}xf16>"
            both = writer.emit(f"{cast} {type}")
            for order in (list(range(first, first + width)) for first in (0, width)):
                half = writer.emit(f"vector.shuffle {both}, {both} {order} : {type}, {type}")
                yield writer.emit(f"arith.extf {half} : {writer.typed('f16', True)} to {floats}")
            return
        words = writer.emit(f"{cast} {writer.typed('i32', True)}")
        for op, operand in (("shli", 16), ("andi", -1 << 16)):
            bits = writer.combine(op, words, writer.constant("i32", operand, True), "i32", True)
            yield writer.emit(f"arith.bitcast {bits} : {writer.typed('i32', True)} to {floats}")


def _resized(value: Node, type: str) -> Node:
    return scalars.cast("trunci" if BITS[value.type] > BITS[type] else "extui", value, type)
