"""Transposes tiles onto the stack, so that a kernel reads every operand along its rows."""

from __future__ import annotations

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import COLUMN, LANE, ROW, TRUE, Node, node, ordered
from mublaslt_passes.kernels.host.values import ValueWriter
from mublaslt_passes.kernels.kernel import Kernel
from mublaslt_passes.kernels.sweeps import lane_of

TILE_ROWS, TILE_COLUMNS = 32, 64
SQUARE = 8  # The side of what is transposed in registers.
_MOST_STAGED = 4


class Tiles:
    """Stages the loads whose neighbours in memory belong to neighbouring rows."""

    def __init__(self, kernel: Kernel, writer: ValueWriter) -> None:
        self._kernel, self._writer = kernel, writer
        width = writer.width
        self._band = indices.variable(ROW, indices.ceil_quotient(kernel.rows, width), 2)
        self._rows = indices.plus(indices.times(self._band, width), lane_of(width))
        self._starts: dict[Node, Node] = {}
        loads = [n for n in kernel.nodes if n.op == "load" and n.depends & COLUMN]
        if not kernel.transposes or kernel.by_rows or kernel.folds or width != SQUARE:
            loads = []
        for load in loads:
            _, offset, guard = load.args
            if guard is not TRUE or any(n.op == "load" for n in ordered([offset])):
                continue
            start = indices.minus(
                scalars.rewrite([offset], {kernel.row: self._rows})[0], lane_of(width)
            )
            if not start.depends & LANE and len(self._starts) < _MOST_STAGED:
                self._starts[load] = start
        self._stages: dict[Node, str] = {}

    def reading_stages(self) -> Kernel:
        kernel = self._kernel
        known = {load: node("saved", load.type, (kernel.column,), load) for load in self._starts}
        return kernel.rewritten(known, kernel.rows, kernel.columns)

    def allocate(self) -> None:
        for load in self._starts:
            stage = self._writer.alloca(TILE_ROWS * TILE_COLUMNS, load.type)
            self._stages[load] = self._writer.emit(stage)

    def stage(self, top: Node, left: Node) -> None:
        """Fills the stages from the tile whose corner is at row `top` and column `left`."""
        if not self._starts:
            return
        kernel, writer, width = self._kernel, self._writer, self._writer.width

        def squares(first: Node, length: int, size: Node) -> tuple[str, str]:
            end = scalars.binary("minsi", indices.plus(first, length), size)
            bounds = indices.quotient(first, width), indices.ceil_quotient(end, width)
            return writer.name(bounds[0]), writer.name(bounds[1])

        strip = indices.variable(COLUMN, indices.ceil_quotient(kernel.columns, width), 2)
        across = squares(left, TILE_COLUMNS, kernel.columns)
        down = squares(top, TILE_ROWS, kernel.rows)
        with writer.loop(writer.loop_header("%strip", across, [], [])[0]):
            writer.bind(strip, "%strip")
            with writer.loop(writer.loop_header("%band", down, [], [])[0]):
                writer.bind(self._band, "%band")
                row, column = indices.times(self._band, width), indices.times(strip, width)
                corner = _place(indices.minus(row, top), indices.minus(column, left))
                for load in self._starts:
                    self._square(load, column, corner)

    def _square(self, load: Node, first: Node, corner: Node) -> None:
        kernel, writer, width = self._kernel, self._writer, self._writer.width
        vectors = []
        for step in range(width):
            column = indices.plus(first, step)
            (start,) = scalars.rewrite([self._starts[load]], {kernel.column: column})
            exists = scalars.both(
                indices.less(column, kernel.columns), indices.less(self._rows, kernel.rows)
            )
            args = (load.args[0], start, exists, lane_of(width))
            vectors.append(writer.name(node("packed", load.type, args)))
        # Interleaving the two halves, once for each bit of the width, is a transposition.
        type, half = writer.typed(load.type, True), width // 2
        orders = [[n + lane // 2 + lane % 2 * width for lane in range(width)] for n in (0, half)]
        for _ in range(width.bit_length() - 1):
            vectors = [
                writer.emit(f"vector.shuffle {a}, {b} {order} : {type}, {type}")
                for a, b in zip(vectors[:half], vectors[half:], strict=True)
                for order in orders
            ]
        for step, vector in enumerate(vectors):
            offset = writer.name(indices.plus(corner, step * TILE_COLUMNS))
            address = writer.address(self._stages[load], offset, load.type)
            writer.store_named(address, vector, load.type, True)

    def enter_row(self, top: Node, left: Node) -> None:
        """Points each `saved` node at where the current row's column 0 would be."""
        writer = self._writer
        for load, stage in self._stages.items():
            offset = _place(indices.minus(self._kernel.row, top), indices.times(left, -1))
            writer.slots[load] = writer.address(stage, writer.name(offset), load.type)


def _place(row: Node, column: Node) -> Node:
    return indices.plus(indices.times(row, TILE_COLUMNS), column)
