"""The kernels beside attention's own: one summarises its masks, and one joins its splits."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.elements import ELEMENTS
from mublaslt_passes.kernels.algebra.nodes import (
    COLUMN,
    ONE,
    ROW,
    STEP,
    TRUE,
    ZERO,
    Node,
    const,
    node,
    ordered,
)
from mublaslt_passes.kernels.attention.generating.problem import Attention, Matrix, Reading
from mublaslt_passes.kernels.attention.scores import ABSENT, FAINT, MIXED, PLAIN
from mublaslt_passes.kernels.kernel import Kernel, Store
from mublaslt_passes.kernels.reading.reductions import carried, fold
from mublaslt_passes.kernels.tensors import Tensor, extents_of


def buffer_of(tensor: Tensor) -> Node:
    return node("buffer", "ptr", (), tensor)


class Summary:
    """A byte for each tile, and for each entry of the batch that has masks of its own."""

    def __init__(self, reading: Reading, tile: tuple[int, int]) -> None:
        attention, used = reading.attention, set(ordered([reading.effect]))
        self._batch = [axis for axis in reading.batch if axis.depends and axis in used]
        sizes, places = (attention.queries, attention.keys), (reading.row, reading.column)
        # One query stands for all if they have the same mask.
        lengths = [tile[0] if reading.row.depends and reading.row in used else 1, tile[1]]
        self._tiles = [indices.ceil_quotient(*pair) for pair in zip(sizes, tile, strict=True)]
        self._tiles[0] = self._tiles[0] if lengths[0] > 1 else ONE
        shape = [*extents_of(self._batch), *self._tiles]
        self.rows, self.columns = indices.product(shape), indices.index(math.prod(lengths))
        *entry, down, across = indices.delinearize(indices.variable(ROW, self.rows), shape)
        within = indices.delinearize(
            indices.variable(COLUMN, self.columns), [indices.index(n) for n in lengths]
        )
        where = [
            indices.plus(indices.times(number, length), inner)
            for number, length, inner in zip((down, across), lengths, within, strict=True)
        ]
        exists = scalars.both(*map(indices.less, where, sizes))
        pairs = zip((*self._batch, *places), (*entry, *where), strict=True)
        known = {axis: place for axis, place in pairs if axis.depends}
        (effect,) = scalars.rewrite([reading.effect], known, lambda n: scalars.guarded(n, exists))
        # One reduction collects the kinds of the tile's scores, as a bit for each.
        bit = scalars.binary("shli", const("i32", 1), effect)
        kinds = node("reduce", "i32", (scalars.select(exists, bit, 0),), "ori")
        self.value = const("i8", MIXED)
        for kind, allowed in ((PLAIN, [PLAIN]), (FAINT, [FAINT, ABSENT]), (ABSENT, [ABSENT])):
            others = scalars.binary("andi", kinds, ~sum(1 << each for each in allowed))
            self.value = scalars.select(
                scalars.compare("eq", others, 0), const("i8", kind), self.value
            )

    def kernel(self, table: Tensor) -> Kernel:
        store = Store(buffer_of(table), indices.variable(ROW, self.rows), self.value, True)
        return Kernel(self.rows, self.columns, (store,), in_place=False)

    def matrix(self, table: Tensor) -> Matrix:
        shape = [*extents_of(self._batch), *self._tiles]
        start = indices.linearize([*self._batch, ZERO, ZERO], shape)
        row_stride = ZERO if self._tiles[0] is ONE else self._tiles[1]
        return Matrix(buffer_of(table), start, row_stride, ONE, ELEMENTS["i8"])


def partial_shape(attention: Attention) -> Sequence[Node]:
    """Each split leaves, for each query, its sums, their largest score and their total weight."""
    ends = indices.index(attention.splits), indices.index(attention.width + 2)
    return attention.entries, ends[0], attention.queries, ends[1]


def partial_matrix(attention: Attention, partials: Tensor) -> Matrix:
    """That of the first split. The others follow it, as further rows."""
    shape = partial_shape(attention)
    start = indices.linearize([attention.entry, ZERO, ZERO, ZERO], shape)
    return Matrix(buffer_of(partials), start, shape[-1], ONE, ELEMENTS["f32"])


def join_kernel(attention: Attention, partials: Tensor) -> Kernel:
    rows, columns = (
        indices.times(attention.entries, attention.queries),
        indices.index(attention.width),
    )
    entry, row = indices.delinearize(
        indices.variable(ROW, rows), [attention.entries, attention.queries]
    )
    column, split = (
        indices.variable(COLUMN, columns),
        indices.variable(STEP, indices.index(attention.splits)),
    )

    def part(place: Node | int) -> Node:
        offset = indices.linearize(
            [entry, split, row, indices.index(place)], partial_shape(attention)
        )
        return node("load", "f32", (buffer_of(partials), offset, TRUE))

    peak, total, sums = (carried("f32", number) for number in range(3))
    larger = scalars.binary("maxnumf", peak, part(attention.width))
    shift = scalars.select(scalars.compare("oeq", larger, -math.inf), const("f32", 0.0), larger)
    old, new = (
        scalars.call("exp", scalars.binary("subf", n, shift)) for n in (peak, part(attention.width))
    )
    updates = [
        scalars.binary(
            "addf", scalars.binary("mulf", so_far, old), scalars.binary("mulf", own, new)
        )
        for so_far, own in ((total, part(attention.width + 1)), (sums, part(column)))
    ]
    zero = const("f32", 0.0)
    _, total, sums = fold(split, [const("f32", -math.inf), zero, zero], [larger, *updates])
    result = scalars.binary("divf", sums, total)
    result = scalars.select(attention.gives_zeros(total), zero, result)
    known = {attention.entry: entry} if attention.entry.depends else {}
    out = attention.out.mapped(lambda value: scalars.rewrite([value], known)[0])
    store = Store(out.buffer, out.offset(row, column), out.element.to_stored(result), False)
    return Kernel(rows, columns, (store,), in_place=False)
