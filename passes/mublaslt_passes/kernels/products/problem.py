"""One launch of products that share their rows, as the expressions that it is written from."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import (
    BITS,
    COLUMN,
    LANE,
    ROW,
    TRUE,
    Node,
    node,
    ordered,
)
from mublaslt_passes.kernels.costs import size_in_bytes
from mublaslt_passes.kernels.kernel import Store
from mublaslt_passes.kernels.sweeps import lane_of

_PHASES = (1, 2, 4, 8)
_TRIAL_WIDTH = 16


def row_of(rows: int) -> Node:
    return indices.variable(ROW, indices.index(rows), 1)


def column_of(columns: int) -> Node:
    return indices.variable(ROW, indices.index(columns), 2)


def position_of(depth: int) -> Node:
    return indices.variable(COLUMN, indices.index(depth))


def total_of(number: int, row: Node, column: Node) -> Node:
    """The sum of a segment's product of that number."""
    return node("total", "f32", (row, column), number)


def statistic_of(number: int, row: Node) -> Node:
    return node("statistic", "f32", (row,), number)


class Layout(NamedTuple):
    """How weights lie in memory."""

    along_depth: bool  # Neighbours in memory belong to one sum, and not to neighbouring columns.
    phases: int  # How many such neighbours share one stored element.


class Statistic(NamedTuple):
    """A reduction along each row, such as a norm's. Its term may read the earlier ones."""

    combiner: str
    term: Node


class Stream(NamedTuple):
    """A stored tensor that the weights come from, and of which a launch reads all."""

    buffer: Node
    bytes: int


class Segment(NamedTuple):
    """The products that have the same columns, and what is stored from their totals."""

    columns: int
    weights: tuple[Node, ...]
    stores: tuple[Store, ...]
    streams: tuple[Stream, ...]

    @property
    def column(self) -> Node:
        return column_of(self.columns)


@dataclasses.dataclass(frozen=True)
class Products:
    """Each total is the sum over `position` of `left` times one of a segment's `weights`."""

    rows: int
    depth: int
    layout: Layout
    weight_bits: int  # Of one weight in memory.
    statistics: tuple[Statistic, ...]
    left: Node
    segments: tuple[Segment, ...]
    words: tuple[Node, ...] = ()

    @property
    def row(self) -> Node:
        return row_of(self.rows)

    @property
    def position(self) -> Node:
        return position_of(self.depth)

    @property
    def stores(self) -> tuple[Store, ...]:
        return tuple(store for segment in self.segments for store in segment.stores)

    @property
    def roots(self) -> list[Node]:
        weights = [each for segment in self.segments for each in segment.weights]
        stored = [each for store in self.stores for each in store[:3]]
        return [*(each.term for each in self.statistics), self.left, *weights, *stored]

    def mapped(self, change: Callable[[Node], Node]) -> Products:
        def store(old: Store) -> Store:
            return Store(change(old.buffer), change(old.offset), change(old.value), old.per_row)

        def segment(old: Segment) -> Segment:
            weights, stores = tuple(map(change, old.weights)), tuple(map(store, old.stores))
            streams = tuple(Stream(change(each.buffer), each.bytes) for each in old.streams)
            return Segment(old.columns, weights, stores, streams)

        return dataclasses.replace(
            self,
            statistics=tuple(s._replace(term=change(s.term)) for s in self.statistics),
            left=change(self.left),
            segments=tuple(map(segment, self.segments)),
        )


def placed(
    roots: Sequence[Node],
    places: dict[Node, Node],
    live: Node = TRUE,
    scratch: Callable[[Node], Node] | None = None,
) -> tuple[Node, ...]:
    """`roots` with each variable at its place, which may have lanes. Only `live` ones are read.

    `scratch` gives the load that stands for a total or a statistic.
    """

    def finish(value: Node) -> Node:
        if scratch and value.op in ("total", "statistic"):
            value = scratch(value)
        if value.op != "load" or not value.depends & LANE:
            return value
        buffer, offset, guard = scalars.guarded(value, live).args
        (lane,) = (n for n in ordered([value]) if n.op == "variable" and n.depends & LANE)
        start = indices.minus(offset, lane)
        if start.depends & LANE:
            return node("load", value.type, (buffer, offset, guard))
        return node("packed", value.type, (buffer, start, guard, lane))

    return scalars.rewrite(roots, {old: new for old, new in places.items() if old.depends}, finish)


def layout_of(weights: Node, column: Node, position: Node) -> Layout:
    """The one in which vectors gather least. The buffers must still name their tensors."""

    def gathered(layout: Layout) -> int:
        axis = position if layout.along_depth else column
        first = indices.times(indices.variable(ROW, axis.args[0], 3), _TRIAL_WIDTH)
        place = indices.times(indices.plus(first, lane_of(_TRIAL_WIDTH)), layout.phases)
        loads = [n for n in ordered(placed([weights], {axis: place})) if n.op == "load"]
        return sum(size_in_bytes(n.args[0].attr) for n in loads if n.depends & LANE)

    return min((Layout(along, n) for n in _PHASES for along in (True, False)), key=gathered)


def bits_of(weights: Node, count: int) -> int:
    """What each of `count` weights takes of the largest tensor that they are loaded from."""
    loads = [n for n in ordered([weights]) if n.op == "load"]
    if not loads:
        return 32
    largest = max(loads, key=lambda load: size_in_bytes(load.args[0].attr))
    return max(1, min(BITS[largest.type], 8 * size_in_bytes(largest.args[0].attr) // count))


def streams_of(weights: Sequence[Node], count: int) -> tuple[Stream, ...]:
    """Each of `weights` has `count` elements. A larger tensor is read only in part."""
    buffers = (n for n in ordered(weights) if n.op == "buffer")
    whole = (n for n in buffers if indices.estimate(n.attr.size) <= count * len(weights))
    return tuple(Stream(buffer, size_in_bytes(buffer.attr)) for buffer in whole)
