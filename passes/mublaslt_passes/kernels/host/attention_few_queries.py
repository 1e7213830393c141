"""Writes attention of few queries for the CPU. An item is an entry, or a split of its keys.

Both products run their vectors along the rows of K and V, which go from memory to registers. The
softmax runs its vectors along the keys.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.indices import divided_up, index, less, plus, times
from mublaslt_passes.kernels.algebra.nodes import ONE, TRUE, ZERO, Node, const, node
from mublaslt_passes.kernels.attention.generating.problem import Attention, Matrix, Plan
from mublaslt_passes.kernels.attention.scores import raw_score
from mublaslt_passes.kernels.host.attention_writer import AttentionWriter, interleaving
from mublaslt_passes.kernels.writer import Code
from mublaslt_passes.target.attention import FEW_QUERIES_ON_THE_HOST

# The lanes of a vector, and how many sums can stay in registers.
_STEPS = {"few_narrow": (8, 12), "few_wide": (16, 24)}
_MOST_QUERIES = 12
# A tile of K and V should leave half of the first cache to the next one.
_TILE_BYTES, _MOST_KEYS, _FEWEST_KEYS = 1 << 14, 32, 16
# The keys whose products with a query are summed together, in one 128-bit part of a vector.
_RUN = 4
_MOST_VECTORS = 8
_LINE_BYTES = 64
# With fewer items than this, threads would be left idle, so the keys are split.
_ENOUGH_ITEMS, _FEWEST_KEYS_OF_A_SPLIT = 32, 512
# A thread is worth waking for this many elements of K and V.
_LEAST_ELEMENTS = 1 << 15


def plan_few_queries(attention: Attention, step: str) -> Plan | None:
    """None if the kernel whose vectors run along the queries suits the problem better."""
    step, queries = f"few_{step}", indices.static(attention.queries)
    is_packed = all(
        matrix.column_stride is ONE or length == 1 for matrix, length in _rows(attention)
    )
    # Each group of queries would gather the rows again, where the other kernel does so once.
    if not queries or queries > (_MOST_QUERIES if is_packed else FEW_QUERIES_ON_THE_HOST):
        return None
    keys = _MOST_KEYS if _fit_the_cache(attention, _MOST_KEYS) else _FEWEST_KEYS
    wanted = _ENOUGH_ITEMS // max(indices.estimate(attention.entries), 1)
    splits = min(wanted, indices.estimate(attention.keys) // _FEWEST_KEYS_OF_A_SPLIT)
    return Plan(step, queries, keys, max(splits, 1))


def emit_few_queries(attention: Attention, plan: Plan) -> Code:
    return _Emitter(attention, plan).run()


def _rows(attention: Attention) -> tuple[tuple[Matrix, int], ...]:
    """K and V, each with the length of its rows."""
    return (attention.key, attention.depth), (attention.value, attention.width)


def _fit_the_cache(attention: Attention, keys: int) -> bool:
    return keys * sum(n * matrix.element.bytes for matrix, n in _rows(attention)) <= _TILE_BYTES


class _Emitter(AttentionWriter):
    """A query's peak and decay fill a vector each, and its total is the sum of a vector's lanes."""

    def __init__(self, attention: Attention, plan: Plan) -> None:
        lanes, sums = _STEPS[plan.step]
        super().__init__(attention, plan, lanes)
        self.key_pieces = divided_up(attention.depth, lanes)
        self.value_pieces = divided_up(attention.width, lanes)
        # The queries that share each load, and the vectors of a value that share each weight.
        self.group = divided_up(plan.queries, divided_up(plan.queries, sums // _RUN))
        self.vectors = min(_MOST_VECTORS, 1 << (sums // self.group).bit_length() - 1)
        self.pieces = {
            "queries": self.key_pieces,
            "scores": plan.keys // lanes,
            "sums": self.value_pieces,
        } | dict.fromkeys(("peaks", "totals", "decays"), 1)

    def run(self) -> Code:
        attention, plan = self.attention, self.plan
        self._allocate({name: plan.queries * n * self.width for name, n in self.pieces.items()})
        with self._items(index(plan.splits)) as split:
            with self._counting(plan.queries) as query:
                self._start(query)
            self._visit_tiles(ZERO, split)
            with self._counting(plan.queries) as query:
                self._finish(query, split)
        keys = _LEAST_ELEMENTS * plan.splits // (attention.depth + attention.width)
        grain = plus(indices.quotient(index(keys), plus(attention.keys, 1)), 1)
        return Code(self.text, self.checks, times(attention.entries, plan.splits), grain)

    def _element(self, buffer: str, query: Node, column: Node) -> str:
        return self._at(f"%{buffer}", query, self.pieces[buffer] * self.width, column)

    def _piece(self, buffer: str, query: Node, piece: Node = ZERO) -> str:
        return self._element(buffer, query, times(piece, self.width))

    def _broadcast(self, name: str) -> Node:
        return self._vector(
            self.emit(f"vector.broadcast {name} : f32 to {self.typed('f32', True)}")
        )

    def _runs(self, size: int, length: int, unit: int = 1) -> Iterator[list[Node]]:
        """Loops over runs of `length` units, by their numbers. A short one has code of its own."""
        whole = size // (length * unit)
        if whole:
            with self._counting(whole) as run:
                yield [plus(times(run, length), n) for n in range(length)]
        if rest := range(whole * length, divided_up(size, unit)):
            yield [index(n) for n in rest]

    def _start(self, query: Node) -> None:
        attention, zero = self.attention, const("f32", 0.0)
        for (piece,) in self._runs(attention.depth, 1, self.width):
            value = self._row_piece(attention.query, query, piece, attention.depth)
            self._put(self._piece("queries", query, piece), value)
        self._put(self._piece("peaks", query), const("f32", -math.inf))
        self._put(self._piece("totals", query), zero)
        with self._counting(self.value_pieces) as piece:
            self._put(self._piece("sums", query, piece), zero)

    def _has_weak_query(self, first: Node) -> Node:
        peaks = (self._fetch(self._piece("peaks", index(n))) for n in range(self.plan.queries))
        return functools.reduce(scalars.either, map(self._is_weak, peaks))

    def _tile(self, first: Node, left: Node, count: Node, is_plain: Node | None) -> None:
        attention, plan = self.attention, self.plan
        vectors = indices.ceil_quotient(count, self.width)
        with self._counting(plan.keys // _RUN, times(vectors, self.width // _RUN)) as run:
            column = times(run, _RUN)
            keys = [self._clamped(plus(plus(left, column), n), attention.keys) for n in range(_RUN)]
            for key in keys:
                self._prefetch_row(attention.value, key, ZERO, attention.width)
            for queries in self._runs(plan.queries, self.group):
                self._score(queries, keys, column)
        for function in self._score_functions(is_plain):
            with self._counting(plan.queries) as query:
                self._change_scores(function, query, left, count)
        with self._counting(plan.queries) as query:
            self._weigh(query, vectors)
        for pieces in self._runs(attention.width, self.vectors, self.width):
            for queries in self._runs(plan.queries, self.group):
                self._mix(queries, pieces, left, count)

    def _prefetch_row(self, matrix: Matrix, row: Node, start: Node, length: int) -> None:
        """Each product asks for the operand of the next, so that memory is never idle."""
        if matrix.column_stride is not ONE or not _fit_the_cache(self.attention, self.plan.keys):
            return
        for column in range(0, length, _LINE_BYTES // matrix.element.bytes):
            offset = self.name(matrix.offset(row, plus(start, column)))
            self.prefetch(self.address(self.names[matrix.buffer], offset, matrix.element.stored))

    def _add_products(
        self, sums: Sequence[str], factors: Sequence[Node], loaded: Sequence[Node]
    ) -> list[str]:
        """Each of `loaded` meets all the factors before the next, so they need one register."""
        pairs = ((factor, each) for each in loaded for factor in factors)
        return [
            self._wide(node("muladd", "f32", (*pair, self._vector(total))))
            for pair, total in zip(pairs, sums, strict=True)
        ]

    def _score(self, queries: Sequence[Node], keys: Sequence[Node], column: Node) -> None:
        attention = self.attention

        def add_piece(piece: Node, sums: list[str]) -> list[str]:
            factors = [self._fetch(self._piece("queries", query, piece)) for query in queries]
            loaded = [self._row_piece(attention.key, key, piece, attention.depth) for key in keys]
            return self._add_products(sums, factors, loaded)

        sums = [self.constant("f32", 0.0, True)] * (len(queries) * _RUN)
        if whole := attention.depth // self.width:
            sums = self._carrying(whole, index(whole), sums, add_piece)
        for piece in range(whole, self.key_pieces):
            sums = add_piece(index(piece), sums)
        for number, query in enumerate(queries):
            scores = self._sums_of_lanes(sums[number :: len(queries)])
            place = self._element("scores", query, column)
            with self.lanes(_RUN):
                self.store_named(place, scores, "f32", True)

    def _sums_of_lanes(self, vectors: Sequence[str]) -> str:
        """A lane for each of a run's vectors, in far fewer shuffles than each takes alone."""

        def add_pairs(a: str, b: str, lanes: int, orders: Sequence[list[int]]) -> str:
            type = f"vector<{lanes}xf32>"
            x, y = (self.emit(f"vector.shuffle {a}, {b} {n} : {type}, {type}") for n in orders)
            return self.emit(f"arith.addf {x}, {y} : vector<{len(orders[0])}xf32>")

        lanes = self.width
        # Interleaving takes plain instructions, where adding neighbours would take slow ones.
        for run in (1, 2):
            orders = [interleaving(lanes, run, _RUN, half) for half in (0, 1)]
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [add_pairs(a, b, lanes, orders) for a, b in pairs]
        (total,) = vectors
        while lanes > _RUN:
            halves = [list(range(start, start + lanes // 2)) for start in (0, lanes // 2)]
            total, lanes = add_pairs(total, total, lanes, halves), lanes // 2
        return total

    def _change_scores(self, function: Node, query: Node, left: Node, count: Node) -> None:
        """Applies the function to a query's scores, and leaves their peak in place of its decay."""
        attention, most = self.attention, self.pieces["scores"]

        def change(piece: Node, largest: list[str], is_whole: bool = True) -> list[str]:
            place = self._piece("scores", query, piece)
            column = plus(times(piece, self.width), self.lane)
            live = TRUE if is_whole else less(column, count)
            known = {attention.row: query, attention.column: plus(left, column)}
            score = self._on_lanes(function, known | {raw_score(): self._fetch(place)}, live)
            score = scalars.select(live, score, -math.inf)
            self._put(place, score)
            return [self.combine("larger", largest[0], self._wide(score), "f32", True)]

        whole = indices.quotient(count, self.width)
        largest = [self._wide(self._fetch(self._piece("peaks", query)))]
        largest = self._carrying(most, whole, largest, change)
        # Only the last vector loads under a mask, which AVX2 does lane by lane for narrow types.
        if indices.remainder(attention.keys, self.width) is not ZERO:
            last = self._named(index(most + 1), whole)
            rest = indices.minus(indices.ceil_quotient(count, self.width), whole)
            largest = self._carrying(1, rest, largest, lambda _, old: change(last, old, False))
        peak = self._broadcast(self.across_lanes("larger", largest[0], "f32"))
        self._put(self._piece("decays", query), peak)

    def _weigh(self, query: Node, vectors: Node) -> None:
        """Turns a query's scores into weights, and notes how much the earlier ones have shrunk."""
        peaks, totals, decays = (self._piece(name, query) for name in ("peaks", "totals", "decays"))
        peak = self._fetch(decays)
        weight_of = self._weights_below(peak)
        decay = weight_of(self._fetch(peaks))
        self._put(peaks, peak)
        self._put(decays, decay)

        def weigh(piece: Node, total: list[str]) -> list[str]:
            place = self._piece("scores", query, piece)
            weight = weight_of(self._fetch(place))
            self._put(place, weight)
            return [self.combine("addf", total[0], self._wide(weight), "f32", True)]

        zero = self.constant("f32", 0.0, True)
        (added,) = self._carrying(self.pieces["scores"], vectors, [zero], weigh)
        self._put(totals, node("muladd", "f32", (self._fetch(totals), decay, self._vector(added))))

    def _mix(
        self, queries: Sequence[Node], pieces: Sequence[Node], left: Node, count: Node
    ) -> None:
        """Adds a tile's weighted values to some vectors of some queries' sums."""
        attention, plan = self.attention, self.plan

        def add_key(column: Node, sums: list[str]) -> list[str]:
            key = plus(left, column)
            ahead, start = plus(key, plan.keys * plan.splits), times(pieces[0], self.width)
            self._prefetch_row(attention.key, ahead, start, len(pieces) * self.width)
            places = (self._element("scores", query, column) for query in queries)
            factors = [self._broadcast(self.load(place, "f32", False)) for place in places]
            loaded = [self._row_piece(attention.value, key, n, attention.width) for n in pieces]
            return self._add_products(sums, factors, loaded)

        cells = [(query, piece) for piece in pieces for query in queries]
        zeros = [self.constant("f32", 0.0, True)] * len(cells)
        sums = self._carrying(self.plan.keys, count, zeros, add_key)
        for (query, piece), added in zip(cells, sums, strict=True):
            place = self._piece("sums", query, piece)
            earlier, decay = self._fetch(place), self._fetch(self._piece("decays", query))
            self._put(place, node("muladd", "f32", (earlier, decay, self._vector(added))))

    def _finish(self, query: Node, split: Node) -> None:
        """A split leaves its sums as they are, followed by their peak and total."""
        attention, out = self.attention, self.attention.out
        row = plus(times(split, self.plan.queries), query)
        totals = self.load(self._piece("totals", query), "f32", True)
        total = self.across_lanes("addf", totals, "f32")
        share = const("f32", 1.0)
        if self.plan.splits == 1:
            share = self._share(self._broadcast(total))
        else:
            peak = self.load(self._piece("peaks", query), "f32", False)
            for number, name in enumerate((peak, total), attention.width):
                offset = self.name(out.offset(row, index(number)))
                place = self.address(self.names[out.buffer], offset, "f32")
                self.store_named(place, name, "f32", False)
        for (piece,) in self._runs(attention.width, 1, self.width):
            column = plus(times(piece, self.width), self.lane)
            live = less(column, attention.width)
            mask = None if live is TRUE else self.mask(self.ready(live))
            result = scalars.binary("mulf", self._fetch(self._piece("sums", query, piece)), share)
            self._store_row(row, column, self.ready(out.element.to_stored(result)), mask)
