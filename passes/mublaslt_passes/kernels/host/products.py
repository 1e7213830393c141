"""Writes products of few rows for the CPU. An item is a few columns of one segment.

A thread first puts the rows on its stack, in f32. It then takes its columns in panels: tiles of
sums stay in registers while the weights stream past, and the epilogue runs along the panel.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, narrow_floats, scalars
from mublaslt_passes.kernels.algebra.indices import divided_up, index, less, minus, plus, times
from mublaslt_passes.kernels.algebra.nodes import (
    LANE,
    ROW,
    TRUE,
    ZERO,
    Node,
    const,
    node,
    ordered,
)
from mublaslt_passes.kernels.host import byte_vectors
from mublaslt_passes.kernels.host.accumulation import Accumulation
from mublaslt_passes.kernels.host.lookups import Column, Lookups
from mublaslt_passes.kernels.host.values import ValueWriter
from mublaslt_passes.kernels.products.problem import Products, Segment, placed
from mublaslt_passes.kernels.sweeps import lane_of
from mublaslt_passes.kernels.writer import Code, is_long_sum

# The lanes of a vector, and how many sums can stay in registers.
_STEPS = {"narrow": (8, 8), "wide": (16, 16)}
_STAGED, _TOTALS = 1 << 14, 1 << 12  # Floats on the stack.
_TILE_ROWS, _TILE_COLUMNS = 4, 4
# Each column's tables take registers, and are made again for each step.
_LOOKUP_COLUMNS, _LOOKUP_STEP = 2, 128
_STRIPS_AHEAD = 8
_LINE_BITS = 512
_MOST_UNROLLED = 64  # Multiplications of vectors.
_RUN = 16  # The rows of weights that are read side by side, where each lies along the columns.
# A thread is worth waking for this many weights, and staging the rows for this many columns.
_LEAST_WEIGHTS, _LEAST_COLUMNS = 1 << 15, 128

_Range = tuple[Node, Node]
# A sum's number, and the two factors of a term.
_Term = tuple[int, Node, Node]


def emit_host_products(products: Products, step: str) -> Code:
    return _Emitter(products, *_STEPS[step]).run()


def _scratch(name: str) -> Node:
    return node("scratch", "ptr", (), name)


def _load(name: str, offset: Node) -> Node:
    return node("load", "f32", (_scratch(name), offset, TRUE))


def _smaller(a: Node, b: Node | int) -> Node:
    return scalars.binary("minsi", a, index(b))


def _larger(a: Node, b: Node | int) -> Node:
    return scalars.binary("maxsi", a, index(b))


def _transposed(rows: int, columns: int) -> list[int]:
    return [row * columns + column for column in range(columns) for row in range(rows)]


class _Emitter(ValueWriter):
    def __init__(self, products: Products, width: int, sums: int) -> None:
        super().__init__(width)
        self.products, self.lane = products, lane_of(width)
        self._numbers = itertools.count(4)
        rows, (along_depth, phases) = products.rows, products.layout
        # The neighbouring weights that one vector of stored elements holds.
        self.unit = width * phases
        self.lookups = Lookups.of(self, products)
        if self.lookups:
            self.tile_rows = divided_up(rows, divided_up(rows, _TILE_ROWS))
            unit, self.tile_columns = self.lookups.unit, _LOOKUP_COLUMNS
            self.step = unit * self._dividing(unit, _LOOKUP_STEP // unit)
        elif along_depth:
            self.tile_rows = divided_up(rows, divided_up(rows, _TILE_ROWS))
            self.tile_columns = _TILE_COLUMNS if self.tile_rows * _TILE_COLUMNS <= sums else 2
            line = max(1, _LINE_BITS // products.weight_bits // self.unit)
            vectors = _MOST_UNROLLED // (phases * self.tile_rows * self.tile_columns)
            self.step = self.unit * self._dividing(self.unit, min(max(line, 2), vectors))
        else:
            self.tile_rows = min(rows, _TILE_ROWS, max(1, sums // phases))
            units = max(1, sums // (self.tile_rows * phases))
            self.tile_columns = self.unit << units.bit_length() - 1
            self.step = self._dividing(1, _MOST_UNROLLED // sums)
        self.span = max(self.tile_columns, self.lookups.strip if self.lookups else 16)
        most_products = max(len(segment.weights) for segment in products.segments)
        self.panel = max(1, _TOTALS // (rows * self.span)) * self.span
        self.totals = most_products * rows * self.panel
        block = max(self.step, self.unit, _RUN)
        slabs = divided_up(products.depth, _STAGED // rows // block * block)
        self.slab = divided_up(products.depth, slabs * block) * block

    def expand(self, value: Node) -> Node:
        shorter = narrow_floats.expand_for_a_sum(value) if value.op == "encode" else None
        return shorter or super().expand(value)

    def _dividing(self, unit: int, most: int) -> int:
        """The largest power of two, up to `most`, of which that many units divide the depth."""
        count = 1
        while 2 * count <= most and self.products.depth % (2 * count * unit) == 0:
            count *= 2
        return count

    def run(self) -> Code:
        products = self.products
        self.begin()
        sizes = {"stage": products.rows * self.slab, "totals": self.totals}
        sizes["statistics"] = max(1, len(products.statistics) * products.rows)
        if self.lookups and not products.layout.along_depth:
            sizes["codes"] = self.lookups.strip * self.step // 4
        for name, size in sizes.items():
            self.names[_scratch(name)] = self.emit(self.alloca(size, "f32"))
        self.evaluate(products.words)
        counts = [divided_up(segment.columns, self.span) for segment in products.segments]
        begin, end = (self._named(name, sum(counts) + 1) for name in ("%begin", "%end"))
        self._statistics()
        if self.slab >= products.depth:
            self._stage(ZERO)
        first = 0
        for segment, count in zip(products.segments, counts, strict=True):
            self._segment(
                segment, (_larger(minus(begin, first), 0), _smaller(minus(end, first), count))
            )
            first += count
        self.line(f"return {self.constant('i32', 0)} : i32")
        return Code(self.text, (), index(first), index(self._grain(first)))

    def _grain(self, items: int) -> int:
        products = self.products
        # Weights that lie along the columns are read in runs as long as a thread's share.
        columns = _LEAST_COLUMNS if products.layout.along_depth else self.panel
        wanted = min(divided_up(columns, self.span), divided_up(items, 2))
        least = divided_up(_LEAST_WEIGHTS, products.depth * self.span)
        return divided_up(items, max(1, items // max(wanted, least) // 2 * 2))

    def _named(self, name: str, extent: int) -> Node:
        variable = node("variable", "i64", (index(extent),), (ROW, next(self._numbers)))
        self.names[variable] = name
        return variable

    @contextlib.contextmanager
    def _counting(self, extent: int, bounds: _Range | None = None) -> Iterator[Node]:
        begin, end = bounds or (ZERO, index(extent))
        counter = self.fresh("%i")
        with self.loop(self.loop_header(counter, (self.name(begin), self.name(end)), [], [])[0]):
            yield self._named(counter, extent)

    def _pieces(self, size: int, length: int, bounds: _Range | None = None) -> Iterator[Node]:
        """Loops over the starts of the numbered pieces. A short last one has code of its own."""
        whole = size // length
        begin, end = bounds or (ZERO, index(divided_up(size, length)))
        if whole:
            with self._counting(whole, (begin, _smaller(end, whole))) as piece:
                yield times(piece, length)
        if size % length:
            with self._counting(whole + 1, (_larger(begin, whole), _smaller(end, whole + 1))):
                yield index(whole * length)

    def _statistic(self, value: Node) -> Node:
        return _load("statistics", plus(value.args[0], value.attr * self.products.rows))

    def _along_row(self, value: Node, row: Node, first: Node, otherwise: Node) -> Node:
        """A vector of an expression of the rows, which is `otherwise` past their end."""
        products, position = self.products, plus(first, self.lane)
        live = less(position, products.depth)
        places = {products.row: row, products.position: position}
        return scalars.select(live, placed([value], places, live, self._statistic)[0], otherwise)

    def _at(self, name: str, offset: Node) -> str:
        return self.address(self.names[_scratch(name)], self.name(offset), "f32")

    def _statistics(self) -> None:
        for number, (combiner, term) in enumerate(self.products.statistics):
            with self._counting(self.products.rows) as row:
                total = self._reduce(combiner, term, row)
                place = self._at("statistics", plus(row, number * self.products.rows))
                self.store_named(place, total, "f32", False)

    def _reduce(self, combiner: str, term: Node, row: Node) -> str:
        vectors = divided_up(self.products.depth, self.width)
        nothing = self.ready(scalars.identity(combiner, "f32"))

        def step(counter: str, totals: Sequence[str]) -> list[str]:
            first = times(self._named(counter, vectors), self.width)
            terms = self.ready(self._along_row(term, row, first, nothing))
            return [self.combine(combiner, totals[0], self.operand(terms, True), "f32", True)]

        long_sums = [0] if combiner == "addf" and is_long_sum(index(vectors)) else []
        bounds = self.name(ZERO), self.name(index(vectors))
        (total,) = Accumulation(self, [nothing], True, step).run(bounds, long_sums)
        return self.across_lanes(combiner, total, "f32")

    def _within(self, slab: Node, length: int) -> _Range:
        """The numbers of a slab's pieces of that length."""
        return times(slab, self.slab // length), times(plus(slab, 1), self.slab // length)

    def _stage(self, slab: Node) -> None:
        """Where weights are packed along the depth, each phase's elements go into one vector."""
        products = self.products
        phases = products.layout.phases if products.layout.along_depth else 1
        unit = phases * self.width
        length = self.lookups.unit if self.lookups else unit
        plain = [
            n + start for start in range(0, length, unit) for n in _transposed(self.width, phases)
        ]
        with self._counting(products.rows) as row:
            for first in self._pieces(products.depth, length, self._within(slab, length)):
                place = plus(times(minus(row, slab), self.slab), first)
                for start in range(0, length, self.width):
                    value = self._along_row(products.left, row, plus(first, start), const("f32", 0))
                    self.store(self._at("stage", plus(place, start)), self.ready(value), True)
                is_whole = indices.static(first) is None
                order = self.lookups.order if self.lookups and is_whole else plain
                self._permute(self._at("stage", place), order)

    def _permute(self, address: str, order: list[int]) -> None:
        if order != sorted(order):
            type, aligned = f"vector<{len(order)}xf32>", "{alignment = 4}"
            old = self.emit(f"llvm.load {address} {aligned} : !llvm.ptr -> {type}")
            new = self.emit(f"vector.shuffle {old}, {old} {order} : {type}, {type}")
            self.line(f"llvm.store {new}, {address} {aligned} : {type}, !llvm.ptr")

    def _segment(self, segment: Segment, items: _Range) -> None:
        products, per_panel = self.products, self.panel // self.span
        panels = indices.ceil_quotient(_larger(minus(items[1], items[0]), 0), per_panel)
        with self._counting(segment.columns, (ZERO, panels)) as number:
            top = self._named(self.name(plus(items[0], times(number, per_panel))), segment.columns)
            panel = _Panel(self, segment, (top, _smaller(plus(top, per_panel), items[1])))
            self._clear(panel)
            with self._counting(divided_up(products.depth, self.slab)) as slab:
                if self.slab < products.depth:
                    self._stage(slab)
                for product in range(len(segment.weights)):
                    if products.layout.along_depth:
                        self._along_depth(panel, product, slab)
                    elif self.lookups:
                        self._by_strips(self.lookups, panel, product, slab)
                    else:
                        self._across(panel, product, slab)
            self._epilogue(panel)

    def _clear(self, panel: _Panel) -> None:
        rows = len(panel.segment.weights) * self.products.rows
        with (
            self._counting(rows) as row,
            self._counting(panel.columns, panel.pieces(self.width)) as n,
        ):
            place = self._at("totals", panel.total(0, row, times(n, self.width)))
            self.store(place, self.ready(const("f32", 0)), True)

    def _rows(self) -> Iterator[list[Node]]:
        for first in self._pieces(self.products.rows, self.tile_rows):
            yield _existing(first, self.tile_rows, self.products.rows)

    def _staged(self, row: Node, slab: Node, position: Node) -> Node:
        return placed([_load("stage", plus(times(minus(row, slab), self.slab), position))], {})[0]

    def _sums(
        self, count: int, steps: int, bounds: _Range, terms: Callable[[Node], Iterator[_Term]]
    ) -> list[str]:
        """Loops over the numbered steps, and gives `count` vectors of sums."""
        types = "({0}, {0}, {0}) -> {0}".format(self.typed("f32", True))

        def step(counter: str, carried: Sequence[str]) -> list[str]:
            sums = list(carried)
            for number, *factors in terms(self._named(counter, steps)):
                a, b = (self.operand(self.ready(factor), True) for factor in factors)
                sums[number] = self.emit(f"llvm.intr.fmuladd({a}, {b}, {sums[number]}) : {types}")
            return sums

        zeros = [self.ready(const("f32", 0))] * count
        names = self.name(bounds[0]), self.name(bounds[1])
        return Accumulation(self, zeros, True, step).run(names, ())

    def _add(self, offset: Node, term: str, wide: bool) -> None:
        place = self._at("totals", offset)
        total = self.combine("addf", self.load(place, "f32", wide), term, "f32", wide)
        self.store_named(place, total, "f32", wide)

    def _weights(self, panel: _Panel, product: int, column: Node, position: Node) -> Node:
        """A vector of weights, with zeros past the last."""
        segment = panel.segment
        live = scalars.both(less(column, segment.columns), less(position, self.products.depth))
        places = {segment.column: column, self.products.position: position}
        return scalars.select(live, placed([segment.weights[product]], places, live)[0], 0.0)

    def _prefetch(self, weights: Sequence[Node], later: Sequence[Node]) -> None:
        """Asks for each vector that `later` loads in place of one of `weights`."""
        now = set(ordered(weights))
        for load in (n for n in ordered(later) if n.op == "packed" and n not in now):
            buffer, start = load.args[:2]
            self.prefetch(self.address(self.names[buffer], self.name(start), load.type))

    def _along_depth(self, panel: _Panel, product: int, slab: Node) -> None:
        depth, whole = self.products.depth, self.products.depth // self.step
        begin, end = self._within(slab, self.step)
        for first in self._pieces(
            panel.columns, self.tile_columns, panel.pieces(self.tile_columns)
        ):
            columns = _existing(first, self.tile_columns, panel.columns)
            for rows in self._rows():
                tile = _Tile(panel, product, slab, rows, columns)
                if whole:
                    self._dot(tile, whole, (begin, _smaller(end, whole)), None)
                if depth % self.step:
                    last = _larger(begin, whole), _smaller(end, whole + 1)
                    self._dot(tile, whole + 1, last, index(whole * self.step))

    def _dot(self, tile: _Tile, steps: int, bounds: _Range, tail: Node | None) -> None:
        """Adds to the totals of a tile, with vectors that run along the depth."""
        panel, product, slab, rows, columns, _ = tile
        phases, cells = self.products.layout.phases, list(itertools.product(rows, columns))
        # A small tile has several sums for each total, so that no addition waits for the last.
        copies = max(1, min((4 if self.lookups else 8) // len(cells), self.step // self.width))
        line = max(self.unit, _LINE_BITS // self.products.weight_bits)

        def terms(step: Node) -> Iterator[_Term]:
            first = tail or times(step, self.step)
            for vector, start in enumerate(range(0, self.step, self.width)):
                phase = vector % phases
                position = plus(
                    plus(first, start - phase * (self.width - 1)), times(self.lane, phases)
                )
                weights = {n: self._weights(panel, product, n, position) for n in columns}
                for column in columns if start % line == 0 and not tail else ():
                    places = {panel.segment.column: plus(column, self.tile_columns)}
                    places[self.products.position] = position
                    self._prefetch(
                        [weights[column]], placed([panel.segment.weights[product]], places)
                    )
                for cell, (row, column) in enumerate(cells):
                    left = self._staged(row, slab, plus(plus(first, start), self.lane))
                    yield cell * copies + vector % copies, left, weights[column]

        looked_up = self.lookups and functools.partial(self._looked_up, self.lookups, tile, copies)
        sums = self._sums(len(cells) * copies, steps, bounds, terms if tail else looked_up or terms)
        for cell, (row, column) in enumerate(cells):
            total, *others = sums[cell * copies : (cell + 1) * copies]
            for other in others:
                total = self.combine("addf", total, other, "f32", True)
            self._add(
                panel.total(product, row, column), self.across_lanes("addf", total, "f32"), False
            )

    def _looked_up(self, lookups: Lookups, tile: _Tile, copies: int, step: Node) -> Iterator[_Term]:
        """The terms of one step of `_dot`."""
        first = times(step, self.step)
        for number, column in enumerate(tile.columns):
            for vector, name in enumerate(self._look_up(lookups, tile, column, first)):
                weights = node("variable", "f32", (self.lane,), (LANE, next(self._numbers)))
                self.names[weights] = name
                position = plus(plus(first, vector * self.width), self.lane)
                for line, row in enumerate(tile.rows):
                    cell = line * len(tile.columns) + number
                    left = self._staged(row, tile.slab, position)
                    yield cell * copies + vector % copies, left, weights

    def _look_up(self, lookups: Lookups, tile: _Tile, number: Node, first: Node) -> Iterator[str]:
        """Writes a step of one column's weights, a vector at a time."""
        column = Column(tile.panel.segment, tile.product, number)
        if tile.strip is None:
            lanes = times(self.lane, self.products.layout.phases)
            self._prefetch_at(column, plus(number, _TILE_COLUMNS), plus(first, lanes))
        for start in range(0, self.step, lookups.unit):
            if tile.strip is None:
                codes = lookups.stored_codes(column, plus(first, start))
            else:
                own = minus(number, tile.strip)
                places = (self._codes_at(own, start, n) for n in range(lookups.phases))
                codes = [byte_vectors.load(self, place, 4 * self.width) for place in places]
            yield from lookups.weights(column, plus(first, start), codes)

    def _prefetch_at(self, of: Column, column: Node, *positions: Node) -> None:
        places = ({of.segment.column: column, self.products.position: n} for n in positions)
        self._prefetch([], [placed([of.weights], each)[0] for each in places])

    def _codes_at(self, column: Node, start: Node | int, number: int) -> str:
        """The address of that vector of the transposed codes from `start` on."""
        offset = plus(plus(times(column, self.step), start), number * 4 * self.width)
        return self.address(self.names[_scratch("codes")], self.name(offset), "i8")

    def _by_strips(self, lookups: Lookups, panel: _Panel, product: int, slab: Node) -> None:
        """Where codes lie along the columns, one step of a strip is transposed at a time."""
        steps, (begin, end) = self.products.depth // self.step, self._within(slab, self.step)
        with (
            self._counting(steps, (begin, _smaller(end, steps))) as step,
            self._counting(panel.columns // lookups.strip, panel.pieces(lookups.strip)) as number,
        ):
            strip = Column(panel.segment, product, times(number, lookups.strip))
            self._transpose_codes(lookups, strip, times(step, self.step))
            with self._counting(lookups.strip // self.tile_columns) as pair:
                first = plus(strip.number, times(pair, self.tile_columns))
                columns = [plus(first, n) for n in range(self.tile_columns)]
                for rows in self._rows():
                    tile = _Tile(panel, product, slab, rows, columns, strip.number)
                    self._dot(tile, steps, (step, plus(step, 1)), None)

    def _transpose_codes(self, lookups: Lookups, strip: Column, first: Node) -> None:
        ahead = plus(times(self.lane, self.products.layout.phases), _STRIPS_AHEAD * lookups.strip)
        with self._counting(self.step // lookups.unit) as unit:
            start = plus(first, times(unit, lookups.unit))
            positions = [plus(start, n) for n in range(lookups.unit)]
            self._prefetch_at(strip, plus(strip.number, ahead), *positions)
            for column, number, codes in lookups.transposed_codes(strip, start):
                place = self._codes_at(index(column), times(unit, lookups.unit), number)
                byte_vectors.store(self, place, codes)

    def _across(self, panel: _Panel, product: int, slab: Node) -> None:
        depth, length = self.products.depth, self.tile_columns
        steps, per_run = depth // self.step, _RUN // self.step
        begin, end = self._within(slab, _RUN)
        runs = divided_up(depth, _RUN)
        with self._counting(runs, (begin, _smaller(end, runs))) as run:
            bounds = times(run, per_run), _smaller(times(plus(run, 1), per_run), steps)
            for first in self._pieces(panel.columns, length, panel.pieces(length)):
                starts = _existing(first, length, panel.columns, self.unit)
                for rows in self._rows():
                    self._outer(_Tile(panel, product, slab, rows, starts), steps, bounds)

    def _outer(self, tile: _Tile, steps: int, bounds: _Range) -> None:
        """Adds to the totals of a tile, with vectors that run along the columns."""
        panel, product, slab, rows, starts, _ = tile
        phases = self.products.layout.phases
        cells = list(itertools.product(starts, range(phases), rows))
        line = max(self.unit, _LINE_BITS // self.products.weight_bits) // self.unit

        def terms(step: Node) -> Iterator[_Term]:
            for position in (plus(times(step, self.step), n) for n in range(self.step)):
                lefts = [self._staged(row, slab, position) for row in rows]
                for vector, (start, phase) in enumerate(itertools.product(starts, range(phases))):
                    column = plus(plus(start, phase), times(self.lane, phases))
                    weights = self._weights(panel, product, column, position)
                    if vector % (line * phases) == 0:
                        places = {panel.segment.column: column}
                        places[self.products.position] = plus(position, _RUN)
                        self._prefetch([weights], placed([panel.segment.weights[product]], places))
                    for row, left in enumerate(lefts):
                        yield vector * len(rows) + row, left, weights

        sums = self._sums(len(cells), steps, bounds, terms)
        for (start, phase, row), total in zip(cells, sums, strict=True):
            self._add(panel.total(product, row, plus(start, phase * self.width)), total, True)

    def _epilogue(self, panel: _Panel) -> None:
        products, segment = self.products, panel.segment
        if not products.layout.along_depth and products.layout.phases > 1 and not self.lookups:
            rows = len(segment.weights) * products.rows
            with (
                self._counting(rows) as row,
                self._counting(panel.columns, panel.pieces(self.unit)) as n,
            ):
                place = self._at("totals", panel.total(0, row, times(n, self.unit)))
                self._permute(place, _transposed(products.layout.phases, self.width))

        def total(value: Node) -> Node:
            if value.op == "statistic":
                return self._statistic(value)
            return _load("totals", panel.total(value.attr, *value.args))

        with self._counting(products.rows) as row:
            for first in self._pieces(panel.columns, self.width, panel.pieces(self.width)):
                column = plus(first, self.lane)
                live = less(column, panel.columns)
                mask = None if live is TRUE else self.mask(self.ready(live))
                for store in segment.stores:
                    places = {products.row: row, segment.column: column}
                    offset, value = placed([store.offset, store.value], places, live, total)
                    self._store(store.buffer, offset, self.ready(value), mask)

    def _store(self, buffer: Node, offset: Node, value: Node, mask: str | None) -> None:
        start = minus(offset, self.lane)
        if start.depends & LANE:
            self.scatter(buffer, self.ready(offset), value, mask)
        else:
            self.store(
                self.address(self.names[buffer], self.name(start), value.type), value, True, mask
            )


def _existing(first: Node, length: int, size: int, step: int = 1) -> list[Node]:
    """The positions of a piece, which is whole unless its start is known."""
    count = length if indices.static(first) is None else min(length, size - first.attr)
    return [plus(first, n) for n in range(0, count, step)]


class _Panel:
    """The items of a segment whose totals are on the stack."""

    def __init__(self, emitter: _Emitter, segment: Segment, items: _Range) -> None:
        self.segment, self.columns = segment, segment.columns
        self._items, self._span = items, emitter.span
        self._rows, self._length = emitter.products.rows, emitter.panel

    def pieces(self, length: int) -> _Range:
        """The numbers of its runs of that many columns."""
        begin, end = self._items
        return times(begin, self._span // length), times(end, self._span // length)

    def total(self, product: int, row: Node, column: Node) -> Node:
        start = times(plus(row, product * self._rows), self._length)
        return plus(start, minus(column, times(self._items[0], self._span)))


class _Tile(NamedTuple):
    panel: _Panel
    product: int
    slab: Node
    rows: list[Node]
    columns: list[Node]
    strip: Node | None = None  # The first of the columns whose codes are on the stack.
