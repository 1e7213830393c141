"""Writes products of up to sixteen 16-bit rows for NVIDIA's matrix units.

The weights are the instruction's left operand, so they go from memory to registers and are decoded
there. A sum may take its terms in any order, so each thread still loads runs of neighbours.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from importlib import resources

from mublaslt_passes.kernels.algebra.indices import plus, times
from mublaslt_passes.kernels.algebra.nodes import Node
from mublaslt_passes.kernels.device.products import (
    VECTOR_BITS,
    Geometry,
    ProductsEmitter,
    Update,
    dividing,
)
from mublaslt_passes.kernels.products.problem import Products, Segment, placed
from mublaslt_passes.kernels.writer import Code

MATRIX_UNITS_SOURCE = (
    resources.files(__package__).joinpath("products_matrix_units.cuh").read_text(encoding="utf-8")
)

# One instruction takes 8 rows. A group of 4 threads has 2 of its columns, and 4 positions each.
_ROWS, _GROUP, _COLUMNS, _POSITIONS = 8, 4, 2, 4
# A team is one group of each warp, so a block has eight.
_TEAM, _TEAMS = 16, 8
_LONGEST_RUN, _RUN_ACROSS, _COLUMNS_ACROSS = 32, 8, 8
# From here on, blocks of twice the width still fill a device, and read the rows half as often.
_MANY_COLUMNS = 8192


def emit_matrix_products(products: Products, element: str, name: str, strict: bool) -> Code:
    """Both operands of each product are of type `element`, and the depth is a multiple of 16."""
    return _Emitter(products, element, strict).run(name)


class _Emitter(ProductsEmitter):
    def __init__(self, products: Products, element: str, strict: bool) -> None:
        super().__init__(products, strict)
        self._element = element

    def _geometry(self, segment: Segment) -> Geometry:
        products, count = self.products, len(segment.weights)
        if products.layout.along_depth:
            is_wide = sum(each.columns for each in products.segments) >= _MANY_COLUMNS
            columns = 2 * _COLUMNS if is_wide and count == 1 else _COLUMNS
            run = min(VECTOR_BITS // products.weight_bits, _LONGEST_RUN)
        else:
            columns, run = dividing(_COLUMNS_ACROSS, _COLUMNS_ACROSS // count), _RUN_ACROSS
        # The threads of a warp must leave the loop together.
        run = dividing(products.depth // _GROUP, max(run, _POSITIONS))
        blocks = -(-segment.columns // (_TEAMS * columns))
        return Geometry(columns, run, _TEAM, columns * count * products.rows, blocks)

    def _operand(self, value: Node) -> Node:
        """The stored code if there is one, or else an f32 that the kernel has yet to round."""
        if value.op != "decode" or value.attr != self._element:
            return value
        (code,) = value.args
        return code.args[0] if code.op == "encode" and code.attr == self._element else code

    def _multiply(self, segment: Segment, geometry: Geometry, block: Node) -> None:
        products = self.products
        self.line(f"const u32 team = threadIdx.x / {_GROUP} % {_TEAMS};")
        self.line(f"const u32 member = threadIdx.x / 32 * {_GROUP} + threadIdx.x % {_GROUP};")
        team = self._named("team", _TEAMS)
        columns = self._columns(plus(times(block, _TEAMS), team), geometry.columns, segment.columns)
        # A team's number is also that of the row which it loads. Rows past the last repeat it.
        rows = [self._clamped(plus(team, n), products.rows) for n in range(0, products.rows, _ROWS)]
        left, weights = self._operand(products.left), list(map(self._operand, segment.weights))
        is_half = str(self._element == "f16").lower()
        pairs = [f"pair_of<{is_half}>({{{n}}}, {{{n + 1}}})" for n in range(0, 12, 2)]

        def updates(first: Node) -> Iterator[Update]:
            positions = [plus(first, n) for n in range(_POSITIONS)]
            of_rows = [[self._of_rows(left, row, each) for each in positions] for row in rows]
            of_columns = [
                [
                    placed([each], {segment.column: column, products.position: n})[0]
                    for n in positions
                ]
                for each, column in itertools.product(weights, columns)
            ]
            tiles = itertools.product(range(0, len(of_columns), _COLUMNS), of_rows)
            for number, (column, row) in enumerate(tiles):
                statement = f"multiply_fragments<{is_half}>(sums[{number}], {', '.join(pairs)});"
                yield statement.format, [*of_columns[column], *of_columns[column + 1], *row]

        count = len(weights) * geometry.columns // _COLUMNS * len(rows)
        self.line(f"f32 sums[{count}][4] = {{}};")
        self._sweep("member", _TEAM, geometry.run, updates, _POSITIONS)
        sizes = f"{len(weights)}, {geometry.columns}, {products.rows}"
        self.line(f"across_warps<{sizes}>(sums, totals + team * {geometry.sums});")
