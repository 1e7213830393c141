"""Defines tensors that are reductions, and splits those with too little to do in parallel."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.elements import ELEMENTS, Element
from mublaslt_passes.kernels.algebra.nodes import AXIS, COLUMN, ONE, STEP, Node, node
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.scalar_ops import settle
from mublaslt_passes.kernels.tensors import Tensor

_FEW_ROWS = 32
_LONG_ROW = 1 << 17
_ROW_PIECE = 1 << 13
_FEW_COLUMNS = 1 << 16
_LONG_COLUMN = 256
_PIECE_AXIS = -1


def carried(type: str, number: int) -> Node:
    return node("carried", type, (), number)


def fold(
    step: Node, inits: Sequence[Node], updates: Sequence[Node], is_sum: bool = False
) -> list[Node]:
    loop = node("fold", inits[0].type, (step, *inits, *updates), "addf" if is_sum else None)
    return [node("result", init.type, (loop,), number) for number, init in enumerate(inits)]


def flatten(loops: Sequence[Node], flag: int) -> tuple[Node, dict[Node, Node]]:
    """One counter for nested loops, and each of their counters in terms of it."""
    extents = [loop.args[0] for loop in loops]
    counter = indices.variable(flag, indices.product(extents))
    return counter, dict(zip(loops, indices.delinearize(counter, extents), strict=True))


@dataclasses.dataclass(frozen=True)
class Reduction:
    """Combines `terms` over `counter`, in any order. Each part of an element has its own."""

    shape: tuple[Node, ...]
    axes: tuple[Node, ...]
    counter: Node
    combiners: tuple[str, ...]
    terms: tuple[Node, ...]
    covers: frozenset[Tensor]

    def define(self, block: Block, element: Element, inits: Sequence[Node] | None) -> Tensor:
        pairs = list(zip(self.combiners, self.terms, strict=True))
        starts = inits or [scalars.identity(combiner, term.type) for combiner, term in pairs]
        if self.counter.depends & COLUMN:
            totals = [node("reduce", term.type, (term,), combiner) for combiner, term in pairs]
            parts = list(map(scalars.binary, self.combiners, starts, totals)) if inits else totals
        else:
            updates = [
                scalars.binary(combiner, carried(term.type, number), term)
                for number, (combiner, term) in enumerate(pairs)
            ]
            parts = fold(self.counter, starts, updates, is_sum=set(self.combiners) == {"addf"})
        settled = tuple(settle(part, element, block.is_exact(block.op)) for part in parts)
        tensor = Tensor(self.shape, element, axes=self.axes, parts=settled, reduces=self.counter)
        tensor.covers = self.covers
        return block.add(tensor)

    def split(self, block: Block) -> Reduction:
        """What remains after reducing pieces side by side, if that pays."""
        length = self._piece_length()
        if length is None or block.keeps_rows_whole:
            return self
        flag, extent = self.counter.attr[0], self.counter.args[0]
        count = indices.ceil_quotient(extent, length)
        piece = indices.variable(AXIS, count, _PIECE_AXIS)
        inner = indices.variable(flag, indices.index(length))
        position = indices.plus(indices.times(piece, length), inner)
        exists = indices.less(position, extent)
        terms = scalars.rewrite(
            self.terms, {self.counter: position}, lambda n: scalars.guarded(n, exists)
        )
        terms = tuple(
            scalars.select(exists, term, scalars.identity(combiner, term.type))
            for combiner, term in zip(self.combiners, terms, strict=True)
        )

        def with_piece(others: tuple[Node, ...], own: Node) -> tuple[Node, ...]:
            return (*others, own) if flag == COLUMN else (own, *others)

        shape, axes = with_piece(self.shape, count), with_piece(self.axes, piece)
        type = terms[0].type
        element = ELEMENTS[type if len(terms) == 1 else f"complex<{type}>"]
        first = dataclasses.replace(self, shape=shape, axes=axes, counter=inner, terms=terms)
        partial = first.define(block, element, None)
        counter = indices.variable(flag, count)
        totals = partial.at(with_piece(self.axes, counter))
        return dataclasses.replace(self, counter=counter, terms=totals, covers=frozenset([partial]))

    def _piece_length(self) -> int | None:
        results, extent = indices.product(self.shape), self.counter.args[0]
        length = indices.static(extent)
        if self.counter.depends & STEP:
            if indices.estimate(results) >= _FEW_COLUMNS or indices.estimate(extent) < _LONG_COLUMN:
                return None
            return 1 << (math.isqrt(length).bit_length() - 1) if length else 64
        if length is None:
            return _ROW_PIECE if results is ONE else None
        return _ROW_PIECE if length >= _LONG_ROW and indices.estimate(results) < _FEW_ROWS else None
