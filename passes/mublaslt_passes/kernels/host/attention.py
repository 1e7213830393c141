"""Writes attention for the CPU. An item is a tile of queries, which lie along the vectors' lanes.

So the softmax needs no step across lanes, and both products broadcast single elements of K and V.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import (
    COLUMN,
    LANE,
    ONE,
    TRUE,
    ZERO,
    Node,
    const,
    node,
)
from mublaslt_passes.kernels.attention.generating.problem import Attention, Matrix, Plan
from mublaslt_passes.kernels.attention.scores import FAINT, MIXED, PLAIN, raw_score
from mublaslt_passes.kernels.host.values import ValueWriter
from mublaslt_passes.kernels.sweeps import lane_of
from mublaslt_passes.kernels.writer import Code

_LANES = 16
_VECTOR = f"vector<{_LANES}xf32>"
_QUERIES = 64
# A thread is worth waking for this many multiplications.
_LEAST_WORK = 1 << 20
# A round interleaves rows that lie so far apart, in runs of so many lanes, within such a span.
_TRANSPOSING_ROUNDS = ((2, 1, 4), (1, 1, 4), (4, 4, 8), (8, 8, 16))


class _Step(NamedTuple):
    """The sums that a product keeps in registers: `rows` of `vectors`, over `keys` at a time."""

    rows: int
    vectors: int
    keys: int


_STEPS = {"wide": _Step(4, 4, 64), "narrow": _Step(6, 1, 48)}


def plan_host(attention: Attention, step: str | None) -> Plan:
    step = step if step in _STEPS else "narrow"
    queries = min(_QUERIES, _round_up(max(indices.estimate(attention.queries), 1), _LANES))
    return Plan(step, queries, _STEPS[step].keys)


def emit_host_attention(attention: Attention, plan: Plan) -> Code:
    return _Emitter(attention, plan).run()


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


class _Emitter(ValueWriter):
    def __init__(self, attention: Attention, plan: Plan) -> None:
        super().__init__(_LANES)
        self.attention, self.plan, self.step = attention, plan, _STEPS[plan.step]
        self.groups = plan.queries // _LANES
        self.depth = _round_up(attention.depth, _LANES)
        self.sums = _round_up(attention.width, self.step.rows)
        self.width_in_memory = _round_up(self.sums, _LANES)
        self.lane = lane_of(_LANES)
        self._variables = 0

    def run(self) -> Code:
        attention, plan = self.attention, self.plan
        self.begin()
        lengths = {
            "queries": self.depth * plan.queries,
            "keys": plan.keys * self.depth,
            "values": plan.keys * self.width_in_memory,
            "scores": plan.keys * plan.queries,
            "sums": self.width_in_memory * plan.queries,
        } | dict.fromkeys(("peaks", "totals", "decays"), plan.queries)
        for name, length in lengths.items():
            self.line(f"%{name} = {self.alloca(length, 'f32')}")
        self.evaluate(attention.words)
        tiles = indices.ceil_quotient(attention.queries, plan.queries)
        items = indices.times(attention.entries, tiles)
        item = self._variable(items)
        with self.loop(self.loop_header("%item", ("%begin", "%end"), [], [])[0]):
            self.bind(item, "%item")
            entry, turn = indices.delinearize(item, [attention.entries, tiles])
            self.bind(attention.entry, self.name(entry))
            # Early and late tiles alternate, so that a run of items has even work under any mask.
            half, is_odd = indices.quotient(turn, 2), indices.remainder(turn, 2)
            late = indices.minus(indices.minus(tiles, 1), half)
            tile = self._named(tiles, scalars.select(scalars.compare("eq", is_odd, 0), half, late))
            self._item(tile)
        self.line(f"return {self.load('%status', 'i32', False)} : i32")
        each = plan.queries * (attention.depth + attention.width)
        grain = indices.quotient(
            indices.index(_LEAST_WORK // each), indices.plus(attention.keys, 1)
        )
        return Code(self.text, self.checks, items, indices.plus(grain, 1))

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
        types = [_VECTOR] * len(inits)
        bounds = self.constant("i64", 0), self.name(end)
        header, results, carried = self.loop_header(name, bounds, inits, types)
        with self.loop(header):
            self.bind(counter, name)
            self.end_loop(step(counter, carried), types)
        return [f"{results}#{number}" for number in range(len(inits))]

    def _at(self, buffer: str, row: Node | int, stride: int, column: Node | int = 0) -> str:
        offset = indices.plus(indices.times(indices.index(row), stride), column)
        return self.address(buffer, self.name(offset), "f32")

    def _lanes(self, buffer: str, row: Node | int, group: Node | int) -> str:
        """The address of one vector of queries in a row of `buffer`."""
        return self._at(buffer, row, self.plan.queries, indices.times(indices.index(group), _LANES))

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
        column = indices.plus(indices.times(piece, _LANES), self.lane)
        live = indices.less(column, length)
        load = node(
            "load", matrix.element.stored, (matrix.buffer, matrix.offset(row, column), TRUE)
        )
        value = matrix.element.from_stored(self._on_lanes(load, {}, live))
        return value if value.depends & LANE else scalars.select(live, value, 0.0)

    def _transposed(self, rows: list[str]) -> list[str]:
        """Each round is one instruction a vector. LLVM takes far longer to find them by itself."""
        for distance, run, span in _TRANSPOSING_ROUNDS:
            orders = [
                [
                    start + half + offset + n + source
                    for start in range(0, _LANES, span)
                    for offset in range(0, span // 2, run)
                    for source in (0, _LANES)
                    for n in range(run)
                ]
                for half in (0, span // 2)
            ]
            rows = [
                self.emit(
                    f"vector.shuffle {rows[n & ~distance]}, {rows[n | distance]} "
                    f"{orders[bool(n & distance)]} : {_VECTOR}, {_VECTOR}"
                )
                for n in range(_LANES)
            ]
        return rows

    def _clamped(self, position: Node, extent: Node) -> Node:
        if indices.less(position, extent) is TRUE:
            return position
        return self._named(extent, scalars.binary("minsi", position, indices.minus(extent, 1)))

    def _item(self, tile: Node) -> None:
        attention, first = self.attention, indices.times(tile, self.plan.queries)
        with self._counting(self.groups) as group:
            top = indices.plus(first, indices.times(group, _LANES))
            rows = [self._clamped(indices.plus(top, n), attention.queries) for n in range(_LANES)]
            with self._counting(self.depth // _LANES) as piece:
                pieces = [self._row_piece(attention.query, r, piece, attention.depth) for r in rows]
                for n, name in enumerate(self._transposed([self._wide(each) for each in pieces])):
                    row = indices.plus(indices.times(piece, _LANES), n)
                    self.store_named(self._lanes("%queries", row, group), name, "f32", True)
            self._put(self._lanes("%peaks", 0, group), const("f32", -math.inf))
            self._put(self._lanes("%totals", 0, group), const("f32", 0.0))
            with self._counting(self.width_in_memory) as row:
                self._put(self._lanes("%sums", row, group), const("f32", 0.0))
        if attention.summary is None:
            with self._counting(indices.ceil_quotient(attention.keys, self.plan.keys)) as across:
                self._tile(first, across, None)
        else:
            self._visible_tiles(attention.summary, tile)
        self._store_results(first)

    def _visible_tiles(self, summary: Matrix, tile: Node) -> None:
        """Faint ones count only for a query that has seen nothing stronger, so they come last."""
        attention, first = self.attention, indices.times(tile, self.plan.queries)
        tiles = indices.ceil_quotient(attention.keys, self.plan.keys)
        with self._counting(2) as turn:
            weak = const("i1", 0)
            for group in range(self.groups):
                peaks = self._fetch(self._lanes("%peaks", 0, group))
                row = indices.plus(indices.plus(first, group * _LANES), self.lane)
                is_weak = scalars.compare("ole", peaks, attention.faint / 2)
                weak = scalars.either(
                    weak, scalars.both(is_weak, indices.less(row, attention.queries))
                )
            is_first = scalars.compare("eq", turn, 0)
            needed = self._any(self.ready(scalars.either(is_first, weak)))
            with self.scope(f"scf.if {needed}"), self._counting(tiles) as across:
                kind = node("load", "i8", (summary.buffer, summary.offset(tile, across), TRUE))
                is_due = scalars.select(
                    is_first,
                    scalars.compare("sge", kind, MIXED),
                    scalars.compare("eq", kind, FAINT),
                )
                with self.scope(f"scf.if {self.name(is_due)}"):
                    self._tile(first, across, scalars.compare("eq", kind, PLAIN))

    def _tile(self, first: Node, across: Node, is_plain: Node | None) -> None:
        attention, plan, step = self.attention, self.plan, self.step
        left = indices.times(across, plan.keys)
        count = indices.index(plan.keys)
        if indices.less(indices.plus(left, plan.keys - 1), attention.keys) is not TRUE:
            rest = scalars.binary("minsi", indices.minus(attention.keys, left), plan.keys)
            count = self._named(indices.index(plan.keys + 1), rest)
        blocks = indices.ceil_quotient(count, step.rows)
        with self._counting(plan.keys, indices.times(blocks, step.rows)) as row:
            key = self._clamped(indices.plus(left, row), attention.keys)
            for matrix, buffer, length, stride in (
                (attention.key, "%keys", attention.depth, self.depth),
                (attention.value, "%values", attention.width, self.width_in_memory),
            ):
                for piece in map(indices.index, range(stride // _LANES)):
                    place = self._at(buffer, row, stride, indices.times(piece, _LANES))
                    self._put(place, self._row_piece(matrix, key, piece, length))

        depth = indices.index(attention.depth)
        with self._counting(plan.keys // step.rows, blocks) as block:
            self._multiply(
                block, ("%keys", self.depth, 1), "%queries", attention.depth, depth, False
            )
        with self._counting(self.groups) as group:
            self._weigh(first, group, left, count, is_plain)
        with self._counting(self.sums // step.rows) as block:
            self._multiply(
                block, ("%values", 1, self.width_in_memory), "%scores", plan.keys, count, True
            )

    def _multiply(
        self,
        block: Node,
        left: tuple[str, int, int],
        right: str,
        most: int,
        terms: Node,
        adds: bool,
    ) -> None:
        """The product step: some rows of scores or, if it `adds`, of the sums so far."""
        (buffer, row_stride, term_stride), vectors = left, math.gcd(self.step.vectors, self.groups)
        vectors = self.groups if self.groups <= self.step.vectors else vectors
        rows = [
            indices.plus(indices.times(block, self.step.rows), n) for n in range(self.step.rows)
        ]
        with self._counting(self.groups // vectors) as part:
            groups = [indices.plus(indices.times(part, vectors), n) for n in range(vectors)]
            places = [(row, group) for row in rows for group in groups]

            def add_term(term: Node, sums: list[str]) -> list[str]:
                factors = [
                    self.load(self._lanes(right, term, group), "f32", True) for group in groups
                ]
                updated: list[str] = []
                for row in rows:
                    place = self._at(buffer, row, row_stride, indices.times(term, term_stride))
                    one = self.emit(
                        f"vector.broadcast {self.load(place, 'f32', False)} : f32 to {_VECTOR}"
                    )
                    for factor in factors:
                        call = f"llvm.intr.fmuladd({one}, {factor}, {sums[len(updated)]})"
                        updated.append(
                            self.emit(f"{call} : ({_VECTOR}, {_VECTOR}, {_VECTOR}) -> {_VECTOR}")
                        )
                return updated

            zeros = [self.constant("f32", 0.0, True)] * len(places)
            for (row, group), name in zip(
                places, self._carrying(most, terms, zeros, add_term), strict=True
            ):
                place, value = (
                    self._lanes("%sums" if adds else "%scores", row, group),
                    self._vector(name),
                )
                if adds:
                    decay = self._fetch(self._lanes("%decays", 0, group))
                    value = node("muladd", "f32", (self._fetch(place), decay, value))
                self._put(place, value)

    def _weigh(
        self, first: Node, group: Node, left: Node, count: Node, is_plain: Node | None
    ) -> None:
        """Turns a tile's scores into weights, and notes how much the earlier ones have shrunk."""
        attention, most = self.attention, self.plan.keys
        row = indices.plus(indices.plus(first, indices.times(group, _LANES)), self.lane)
        live = indices.less(row, attention.queries)
        peaks, totals = (self._lanes(name, 0, group) for name in ("%peaks", "%totals"))
        old = self._fetch(peaks)

        def change_scores(function: Node) -> None:
            def change(key: Node, largest: list[str]) -> list[str]:
                place = self._lanes("%scores", key, group)
                known = {attention.row: row, attention.column: indices.plus(left, key)}
                score = self._on_lanes(function, known | {raw_score(): self._fetch(place)}, live)
                self._put(place, score)
                return [self.combine("larger", largest[0], self._wide(score), "f32", True)]

            (largest,) = self._carrying(most, count, [self._wide(old)], change)
            self.store_named(peaks, largest, "f32", True)

        if is_plain is None:
            change_scores(attention.score)
        else:
            with self.scope(f"scf.if {self.name(is_plain)}"):
                change_scores(attention.unmasked)
            with self.scope("else"):
                change_scores(attention.score)
        peak = self._fetch(peaks)
        shift = scalars.select(scalars.compare("oeq", peak, -math.inf), const("f32", 0.0), peak)
        self.ready(shift)

        def weight_of(score: Node) -> Node:
            # It is never subnormal, which would be slow to multiply.
            return scalars.call("exp_as_weight", scalars.binary("subf", score, shift))

        def weigh(key: Node, total: list[str]) -> list[str]:
            place = self._lanes("%scores", key, group)
            weight = weight_of(self._fetch(place))
            self._put(place, weight)
            return [self.combine("addf", total[0], self._wide(weight), "f32", True)]

        (added,) = self._carrying(most, count, [self.constant("f32", 0.0, True)], weigh)
        decay = weight_of(old)
        self._put(self._lanes("%decays", 0, group), decay)
        self._put(totals, node("muladd", "f32", (self._fetch(totals), decay, self._vector(added))))

    def _store_results(self, first: Node) -> None:
        attention, out = self.attention, self.attention.out
        with self._counting(self.groups) as group:
            total = self._fetch(self._lanes("%totals", 0, group))
            top = indices.plus(first, indices.times(group, _LANES))
            share = scalars.binary("divf", const("f32", 1.0), total)
            share = scalars.select(attention.gives_zeros(total), const("f32", 0.0), share)
            self.ready(share)
            with self._counting(_round_up(attention.width, _LANES) // _LANES) as piece:
                start = indices.times(piece, _LANES)
                sums = [
                    self._fetch(self._lanes("%sums", indices.plus(start, n), group))
                    for n in range(_LANES)
                ]
                rows = self._transposed(
                    [self._wide(scalars.binary("mulf", n, share)) for n in sums]
                )
                column = indices.plus(start, self.lane)
                live = indices.less(column, attention.width)
                mask = None if live is TRUE else self.mask(self.ready(live))
                for n, name in enumerate(rows):
                    row, stored = indices.plus(top, n), out.element.to_stored(self._vector(name))
                    with self.scope(f"scf.if {self.name(indices.less(row, attention.queries))}"):
                        self._store_row(row, column, self.ready(stored), mask)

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
