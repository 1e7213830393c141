"""What the CPU's attention kernels share: their loops, their operands and the skipping of tiles."""

from __future__ import annotations

import contextlib
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import COLUMN, LANE, ONE, TRUE, ZERO, Node, const, node
from mublaslt_passes.kernels.attention.generating.problem import Attention, Matrix, Plan
from mublaslt_passes.kernels.attention.scores import FAINT, MIXED, PLAIN
from mublaslt_passes.kernels.host.values import ValueWriter
from mublaslt_passes.kernels.sweeps import lane_of


def interleaving(lanes: int, run: int, span: int, half: int) -> list[int]:
    """The shuffle that takes runs from two vectors in turn, out of that half of each span."""
    return [
        start + half * span // 2 + offset + n + source
        for start in range(0, lanes, span)
        for offset in range(0, span // 2, run)
        for source in (0, lanes)
        for n in range(run)
    ]


class AttentionWriter(ValueWriter):
    def __init__(self, attention: Attention, plan: Plan, lanes: int) -> None:
        super().__init__(lanes)
        self.attention, self.plan, self.lane = attention, plan, lane_of(lanes)
        self._variables = 0

    @abstractmethod
    def _tile(self, first: Node, left: Node, count: Node, is_plain: Node | None) -> None:
        """Adds `count` keys from `left` on to the sums of the queries from `first` on."""

    @abstractmethod
    def _has_weak_query(self, first: Node) -> Node:
        """True in some lane if a query of the tile has seen nothing above the faint keys."""

    def _allocate(self, lengths: Mapping[str, int]) -> None:
        self.begin()
        for name, length in lengths.items():
            self.line(f"%{name} = {self.alloca(length, 'f32')}")
        self.evaluate(self.attention.words)

    @contextlib.contextmanager
    def _items(self, parts: Node) -> Iterator[Node]:
        """The kernel's outer loop. An item is one of an entry's parts, whose number it gives."""
        attention = self.attention
        item = self._variable(indices.times(attention.entries, parts))
        with self.loop(self.loop_header("%item", ("%begin", "%end"), [], [])[0]):
            self.bind(item, "%item")
            entry, part = indices.delinearize(item, [attention.entries, parts])
            self.bind(attention.entry, self.name(entry))
            yield part
        self.line(f"return {self.load('%status', 'i32', False)} : i32")

    def _variable(self, extent: Node) -> Node:
        self._variables += 1
        return indices.variable(COLUMN, extent, 10 + self._variables)

    def _named(self, extent: Node, value: Node) -> Node:
        """A variable for `value`, which is below `extent`, so that index arithmetic can use it."""
        variable = self._variable(extent)
        self.bind(variable, self.name(value))
        return variable

    @contextlib.contextmanager
    def _counting(self, extent: int | Node, end: Node | None = None) -> Iterator[Node]:
        counter, name = self._variable(indices.index(extent)), self.fresh("%k")
        bounds = self.constant("i64", 0), self.name(indices.index(extent) if end is None else end)
        with self.loop(self.loop_header(name, bounds, [], [])[0]):
            self.bind(counter, name)
            yield counter

    def _carrying(
        self,
        extent: int,
        end: Node,
        inits: Sequence[str],
        step: Callable[[Node, list[str]], list[str]],
    ) -> list[str]:
        counter, name = self._variable(indices.index(extent)), self.fresh("%k")
        types = [self.typed("f32", True)] * len(inits)
        bounds = self.constant("i64", 0), self.name(end)
        header, results, carried = self.loop_header(name, bounds, inits, types)
        with self.loop(header):
            self.bind(counter, name)
            self.end_loop(step(counter, carried), types)
        return [f"{results}#{number}" for number in range(len(inits))]

    def _at(self, buffer: str, row: Node | int, stride: int, column: Node | int = 0) -> str:
        offset = indices.plus(indices.times(indices.index(row), stride), column)
        return self.address(buffer, self.name(offset), "f32")

    def _vector(self, name: str) -> Node:
        """An expression for a vector that has been written."""
        self._variables += 1
        value = node("carried", "f32", (self.lane,), self._variables)
        self.names[self.lower(value)] = name
        return value

    def _fetch(self, address: str) -> Node:
        return self._vector(self.load(address, "f32", True))

    def _wide(self, value: Node) -> str:
        return self.operand(self.ready(value), True)

    def _put(self, address: str, value: Node) -> None:
        self.store_named(address, self._wide(value), "f32", True)

    def _on_lanes(self, value: Node, known: dict[Node, Node], live: Node) -> Node:
        def finish(each: Node) -> Node:
            if each.op != "load" or not each.depends & LANE:
                return each
            buffer, offset, guard = scalars.guarded(each, live).args
            start = indices.minus(offset, self.lane)
            if start.depends & LANE:
                return node("load", each.type, (buffer, offset, guard))
            return node("packed", each.type, (buffer, start, guard, self.lane))

        return scalars.rewrite([value], {k: v for k, v in known.items() if k.depends}, finish)[0]

    def _row_piece(self, matrix: Matrix, row: Node, piece: Node, length: int) -> Node:
        """A vector of an operand's row, with zeros past its end."""
        column = indices.plus(indices.times(piece, self.width), self.lane)
        live = indices.less(column, length)
        load = node(
            "load", matrix.element.stored, (matrix.buffer, matrix.offset(row, column), TRUE)
        )
        value = matrix.element.from_stored(self._on_lanes(load, {}, live))
        return value if value.depends & LANE else scalars.select(live, value, 0.0)

    def _clamped(self, position: Node, extent: Node) -> Node:
        if indices.less(position, extent) is TRUE:
            return position
        return self._named(extent, scalars.binary("minsi", position, indices.minus(extent, 1)))

    def _visit_tiles(self, tile: Node, split: Node = ZERO) -> None:
        """Faint ones count only for a query that has seen nothing stronger, so they come last."""
        summary, first = self.attention.summary, indices.times(tile, self.plan.queries)
        if summary is None:
            with self._tiles_of(split) as across:
                self._tile(first, *self._keys_of(across), None)
            return
        with self._counting(2) as turn:
            weak = self._has_weak_query(first)
            is_first = scalars.compare("eq", turn, 0)
            needed = self._any(self.ready(scalars.either(is_first, weak)))
            with self.scope(f"scf.if {needed}"), self._tiles_of(split) as across:
                kind = node("load", "i8", (summary.buffer, summary.offset(tile, across), TRUE))
                is_due = scalars.select(
                    is_first,
                    scalars.compare("sge", kind, MIXED),
                    scalars.compare("eq", kind, FAINT),
                )
                with self.scope(f"scf.if {self.name(is_due)}"):
                    self._tile(first, *self._keys_of(across), scalars.compare("eq", kind, PLAIN))

    @contextlib.contextmanager
    def _tiles_of(self, split: Node) -> Iterator[Node]:
        """Splits take the tiles in turn, so that they have even work in a half-empty cache."""
        splits = self.plan.splits
        tiles = indices.ceil_quotient(self.attention.keys, self.plan.keys)
        with self._counting(tiles, indices.ceil_quotient(indices.minus(tiles, split), splits)) as n:
            yield self._named(tiles, indices.plus(indices.times(n, splits), split))

    def _keys_of(self, across: Node) -> tuple[Node, Node]:
        """The first key of a tile, and how many it has."""
        keys, most = self.attention.keys, self.plan.keys
        left = indices.times(across, most)
        if indices.less(indices.plus(left, most - 1), keys) is TRUE:
            return left, indices.index(most)
        rest = scalars.binary("minsi", indices.minus(keys, left), most)
        return left, self._named(indices.index(most + 1), rest)

    def _is_weak(self, peak: Node) -> Node:
        return scalars.compare("ole", peak, self.attention.faint / 2)

    def _score_functions(self, is_plain: Node | None) -> Iterator[Node]:
        """Each that a tile may need, inside the branch that needs it."""
        if is_plain is None:
            yield self.attention.score
            return
        with self.scope(f"scf.if {self.name(is_plain)}"):
            yield self.attention.unmasked
        with self.scope("else"):
            yield self.attention.score

    def _weights_below(self, peak: Node) -> Callable[[Node], Node]:
        shift = scalars.select(scalars.compare("oeq", peak, -math.inf), const("f32", 0.0), peak)
        self.ready(shift)
        # A weight is never subnormal, which would be slow to multiply.
        return lambda score: scalars.call("exp_as_weight", scalars.binary("subf", score, shift))

    def _share(self, total: Node) -> Node:
        """The factor that makes a query's result of its sums."""
        share = scalars.binary("divf", const("f32", 1.0), total)
        share = scalars.select(self.attention.gives_zeros(total), const("f32", 0.0), share)
        self.ready(share)
        return share

    def _store_row(self, row: Node, column: Node, value: Node, mask: str | None) -> None:
        out = self.attention.out
        offset = out.offset(row, column)
        if out.column_stride is ONE or self.attention.width == 1:
            (start,) = scalars.rewrite([offset], {self.lane: ZERO})
            self.store(
                self.address(self.names[out.buffer], self.name(start), value.type),
                value,
                True,
                mask,
            )
        else:
            self.scatter(out.buffer, self.ready(offset), value, mask)
