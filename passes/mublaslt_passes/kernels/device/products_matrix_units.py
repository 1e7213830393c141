"""Writes products of up to sixteen 16-bit rows for NVIDIA's matrix units.

The weights are the instruction's left operand, so they go from memory to registers and are decoded
there. A sum may take its terms in any order, so each thread still loads runs of neighbours.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from importlib import resources

from mublaslt_passes.kernels.algebra.indices import plus, times
from mublaslt_passes.kernels.algebra.nodes import Node, ordered
from mublaslt_passes.kernels.device.pairs import Pairs, are_half_a_word_apart
from mublaslt_passes.kernels.device.products import Geometry, ProductsEmitter
from mublaslt_passes.kernels.device.runs import VECTOR_BITS, Update, dividing
from mublaslt_passes.kernels.products.problem import Products, Segment, placed
from mublaslt_passes.kernels.writer import Code
from mublaslt_passes.target.few_rows import FEW_BITS

MATRIX_UNITS_SOURCE = (
    resources.files(__package__).joinpath("products_matrix_units.cuh").read_text(encoding="utf-8")
)

# One instruction takes 8 rows. A group of 4 threads has 2 of its columns, and 4 positions each.
_ROWS, _GROUP, _COLUMNS, _POSITIONS = 8, 4, 2, 4
# A team is one group of each warp, so a block has eight.
_WARP, _TEAMS = 32, 8
_LONGEST_RUN, _RUN_ACROSS, _COLUMNS_ACROSS = 32, 8, 8
# From here on, blocks of twice the width still fill a device, and read the rows half as often.
_MANY_COLUMNS = 8192
_FEWEST_WARPS, _USUAL_WARPS, _MOST_WARPS, _ENOUGH_WARPS = 4, 8, 16, 2048
_MOST_TOTALS = 6144  # In shared memory.


def emit_matrix_products(products: Products, element: str, name: str, strict: bool) -> Code:
    """Both operands of each product are of type `element`, and the depth is a multiple of 16."""
    return _Emitter(products, element, strict).run(name)


class _Emitter(ProductsEmitter):
    def __init__(self, products: Products, element: str, strict: bool) -> None:
        super().__init__(products, strict)
        self._pairs, self._is_half = Pairs(element), str(element == "f16").lower()

    def write(self, value: Node) -> str:
        if value.op == "fields":
            text = self._fields(value)
        elif value.op == "pair" and all(n.type == "i16" and n in self.places for n in value.args):
            text = self._halves(value)
        elif value.op in ("pair", "fma_pairs"):
            function = "pair_of" if value.op == "pair" else value.op
            text = f"{function}<{self._is_half}>({', '.join(self.names[n] for n in value.args)})"
        else:
            return super().write(value)
        return self.declare("i32", text, False)

    def _halves(self, pair: Node) -> str:
        (low, first), (high, second) = (self.places[half] for half in pair.args)
        if (high, first, second) == (low, 0, 16):
            return low
        selector = (0x32 if first else 0x10) | (0x7600 if second else 0x5400)
        return f"permuted({low}, {high}, {selector:#x})"

    def _fields(self, value: Node) -> str:
        shifts, mask, flipped = value.attr
        places = [self.places.get(load, (self.names[load], 0)) for load in value.args]
        (low, first), (high, second) = (
            (word, start + shift) for (word, start), shift in zip(places, shifts, strict=True)
        )
        both = f"(u32)({low} >> {first})"
        if (high, second) != (low, first + 16):
            both = f"(u16){both} | (u32)({high} >> {second}) << 16"
        return f"and_xor({both}, {mask * 0x10001}u, {flipped * 0x10001}u)"

    def _columns_of_a_team(self, segment: Segment) -> int:
        products, count = self.products, len(segment.weights)
        if not products.layout.along_depth:
            return dividing(_COLUMNS_ACROSS, _COLUMNS_ACROSS // count)
        is_wide = sum(each.columns for each in products.segments) >= _MANY_COLUMNS
        # Only beside codes of few bits are the rows most of what a block reads.
        reads_rows = products.weight_bits <= FEW_BITS and count == 1
        return 2 * _COLUMNS if is_wide and reads_rows else _COLUMNS

    @property
    def _is_mostly_decoding(self) -> bool:
        return self.products.rows <= _ROWS and self.products.weight_bits <= FEW_BITS

    def _geometry(self, segment: Segment) -> Geometry:
        products, run = self.products, _RUN_ACROSS
        if products.layout.along_depth:
            run = min(VECTOR_BITS // products.weight_bits, _LONGEST_RUN)
        # The threads of a warp must leave the loop together.
        run = dividing(products.depth // _GROUP, max(run, _POSITIONS))
        widths = {each: self._columns_of_a_team(each) for each in products.segments}
        sums = {each: n * len(each.weights) * products.rows for each, n in widths.items()}
        blocks = [-(-each.columns // (_TEAMS * widths[each])) for each in products.segments]
        most = min(products.depth // (_GROUP * run), _MOST_TOTALS // (_TEAMS * max(sums.values())))
        usual = _FEWEST_WARPS if products.weight_bits <= FEW_BITS else _USUAL_WARPS
        warps = _FEWEST_WARPS
        while 2 * warps <= min(most, _MOST_WARPS, max(usual, _ENOUGH_WARPS // sum(blocks))):
            warps *= 2
        own = blocks[products.segments.index(segment)]
        return Geometry(widths[segment], run, _GROUP * warps, sums[segment], own, _TEAMS, warps)

    def _declare_shared(self) -> None:
        """Each warp leaves its sums among the totals."""

    def _distance(self, segment: Segment, run: int) -> int:
        """Between the two positions of a pair. A sum may take its terms in any order."""
        start = times(self.products.position, run)

        def is_cheap(distance: int) -> bool:
            places = ({self.products.position: plus(start, n)} for n in (0, distance))
            pair = self._pairs.of(*(placed(segment.weights, each)[0] for each in places))
            return any(n.op == "fields" and are_half_a_word_apart(n) for n in ordered([pair]))

        return next((n for n in (2, 4, 8) if 2 * n <= run and is_cheap(n)), 1)

    def _multiply(self, segment: Segment, geometry: Geometry, block: Node) -> None:
        products = self.products
        self.line(f"const u32 warp = threadIdx.x / {_WARP};")
        self.line(f"const u32 team = threadIdx.x / {_GROUP} % {_TEAMS};")
        self.line(f"const u32 member = warp * {_GROUP} + threadIdx.x % {_GROUP};")
        team = self._named("team", _TEAMS)
        columns = self._columns(plus(times(block, _TEAMS), team), geometry.columns, segment.columns)
        # A team's number is also that of the row which it loads. Rows past the last repeat it.
        rows = [self._clamped(plus(team, n), products.rows) for n in range(0, products.rows, _ROWS)]
        distance = self._distance(segment, geometry.run)
        stride = max(_POSITIONS, 2 * distance)
        lows = [n for n in range(stride) if not n & distance]
        operands = ", ".join(f"{{{n}}}" for n in range(6))

        def of_row(row: Node, position: Node) -> Node:
            return self._of_rows(products.left, row, position)

        def of_column(weights: Node, column: Node, position: Node) -> Node:
            return placed([weights], {segment.column: column, products.position: position})[0]

        def fragment(element: Callable[[Node], Node], starts: Sequence[Node]) -> list[Node]:
            return [self._pairs.of(element(n), element(plus(n, distance))) for n in starts]

        def updates(first: Node) -> Iterator[Update]:
            for early, late in zip(lows[::2], lows[1::2], strict=True):
                starts = plus(first, early), plus(first, late)
                of_rows = [fragment(functools.partial(of_row, row), starts) for row in rows]
                of_columns = [
                    fragment(functools.partial(of_column, *each), starts)
                    for each in itertools.product(segment.weights, columns)
                ]
                tiles = itertools.product(range(0, len(of_columns), _COLUMNS), of_rows)
                for number, (column, row) in enumerate(tiles):
                    statement = f"multiply_fragments<{self._is_half}>(sums[{number}], {operands});"
                    yield statement.format, [*of_columns[column], *of_columns[column + 1], *row]

        count = len(segment.weights) * geometry.columns // _COLUMNS * len(rows)
        self.line(f"f32 sums[{count}][4] = {{}};")
        self._sum(geometry, updates, stride)
        sizes = f"{len(segment.weights)}, {geometry.columns}, {products.rows}"
        self.line(
            f"store_sums<{sizes}>(sums, totals + (warp * {_TEAMS} + team) * {geometry.sums});"
        )
