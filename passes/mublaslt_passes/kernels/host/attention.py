"""Writes attention for the CPU. An item is a tile of queries, which lie along the vectors' lanes.

So the softmax needs no step across lanes, and both products broadcast single elements of K and V.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import TRUE, Node, const, node
from mublaslt_passes.kernels.attention.generating.problem import Attention, Plan
from mublaslt_passes.kernels.attention.scores import raw_score
from mublaslt_passes.kernels.host.attention_few_queries import emit_few_queries, plan_few_queries
from mublaslt_passes.kernels.host.attention_writer import AttentionWriter, interleaving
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
    if plan := plan_few_queries(attention, step):
        return plan
    queries = min(_QUERIES, _round_up(max(indices.estimate(attention.queries), 1), _LANES))
    return Plan(step, queries, _STEPS[step].keys)


def emit_host_attention(attention: Attention, plan: Plan) -> Code:
    if plan.step not in _STEPS:
        return emit_few_queries(attention, plan)
    return _Emitter(attention, plan).run()


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


class _Emitter(AttentionWriter):
    def __init__(self, attention: Attention, plan: Plan) -> None:
        super().__init__(attention, plan, _LANES)
        self.step = _STEPS[plan.step]
        self.groups = plan.queries // _LANES
        self.depth = _round_up(attention.depth, _LANES)
        self.sums = _round_up(attention.width, self.step.rows)
        self.width_in_memory = _round_up(self.sums, _LANES)

    def run(self) -> Code:
        attention, plan = self.attention, self.plan
        lengths = {
            "queries": self.depth * plan.queries,
            "keys": plan.keys * self.depth,
            "values": plan.keys * self.width_in_memory,
            "scores": plan.keys * plan.queries,
            "sums": self.width_in_memory * plan.queries,
        } | dict.fromkeys(("peaks", "totals", "decays"), plan.queries)
        self._allocate(lengths)
        tiles = indices.ceil_quotient(attention.queries, plan.queries)
        items = indices.times(attention.entries, tiles)
        with self._items(tiles) as turn:
            # Early and late tiles alternate, so that a run of items has even work under any mask.
            half, is_odd = indices.quotient(turn, 2), indices.remainder(turn, 2)
            late = indices.minus(indices.minus(tiles, 1), half)
            tile = self._named(tiles, scalars.select(scalars.compare("eq", is_odd, 0), half, late))
            self._item(tile)
        each = plan.queries * (attention.depth + attention.width)
        grain = indices.quotient(
            indices.index(_LEAST_WORK // each), indices.plus(attention.keys, 1)
        )
        return Code(self.text, self.checks, items, indices.plus(grain, 1))

    def _lanes(self, buffer: str, row: Node | int, group: Node | int) -> str:
        """The address of one vector of queries in a row of `buffer`."""
        return self._at(buffer, row, self.plan.queries, indices.times(indices.index(group), _LANES))

    def _transposed(self, rows: list[str]) -> list[str]:
        """Each round is one instruction a vector. LLVM takes far longer to find them by itself."""
        for distance, run, span in _TRANSPOSING_ROUNDS:
            orders = [interleaving(_LANES, run, span, half) for half in (0, 1)]
            rows = [
                self.emit(
                    f"vector.shuffle {rows[n & ~distance]}, {rows[n | distance]} "
                    f"{orders[bool(n & distance)]} : {_VECTOR}, {_VECTOR}"
                )
                for n in range(_LANES)
            ]
        return rows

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
        self._visit_tiles(tile)
        self._store_results(first)

    def _has_weak_query(self, first: Node) -> Node:
        attention, weak = self.attention, const("i1", 0)
        for group in range(self.groups):
            peaks = self._fetch(self._lanes("%peaks", 0, group))
            row = indices.plus(indices.plus(first, group * _LANES), self.lane)
            exists = indices.less(row, attention.queries)
            weak = scalars.either(weak, scalars.both(self._is_weak(peaks), exists))
        return weak

    def _tile(self, first: Node, left: Node, count: Node, is_plain: Node | None) -> None:
        attention, plan, step = self.attention, self.plan, self.step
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

        for function in self._score_functions(is_plain):
            change_scores(function)
        weight_of = self._weights_below(self._fetch(peaks))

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
            share = self._share(total)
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
