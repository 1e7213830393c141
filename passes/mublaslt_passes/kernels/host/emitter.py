"""Writes a kernel's loops for the CPU. An item is a row, or a tile of rows by columns."""

from __future__ import annotations

from collections.abc import Sequence

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import (
    BITS,
    COLUMN,
    LANE,
    ONE,
    ROW,
    STEP,
    TRUE,
    ZERO,
    Node,
    ordered,
)
from mublaslt_passes.kernels.costs import work
from mublaslt_passes.kernels.host.accumulation import Accumulation
from mublaslt_passes.kernels.host.softmax import with_cheaper_softmax
from mublaslt_passes.kernels.host.tiles import SQUARE, TILE_COLUMNS, TILE_ROWS, Tiles
from mublaslt_passes.kernels.host.values import ValueWriter
from mublaslt_passes.kernels.kernel import Kernel, Store
from mublaslt_passes.kernels.sweeps import Sweep, is_slow, lane_of, on_lanes, plan_sweeps
from mublaslt_passes.kernels.writer import Code, is_long_sum

_WIDTH = 16
_LONG_WIDTH = 32  # Where a loop carries a value, whose latency more lanes hide.
_BAND_ROWS, _BAND_ELEMENTS = 8, 1024
_TILE_COLUMNS = 4096
_LINE_BITS = 512
_STACK_BYTES = 1 << 16
# A thread is worth waking for this many simple operations, which take some ten microseconds.
_LEAST_WORK = 400_000
_ACCESS_WORK = 8


def emit_host(kernel: Kernel) -> Code:
    """The text is the body of a function of `%words`, `%begin` and `%end`."""
    return _Emitter(with_cheaper_softmax(kernel)).run()


def _width(kernel: Kernel) -> int:
    columns = indices.static(kernel.columns)
    is_long = kernel.folds or (kernel.by_rows and columns and columns % _LONG_WIDTH == 0)
    widest = (
        SQUARE if kernel.transposes and not kernel.folds else _LONG_WIDTH if is_long else _WIDTH
    )
    if columns is not None and columns <= widest:
        return 1 << max(columns - 1, 0).bit_length()
    # Narrower vectors are better than gathers, than a division in each lane, or than a masked tail.
    widths = [w for w in (widest, widest // 2, widest // 4) if w >= 8]
    return min(widths, key=lambda w: (*_lane_by_lane(kernel, w), bool(columns and columns % w)))


def _lane_by_lane(kernel: Kernel, width: int) -> list[int]:
    """How many loads, and how many divisions of an index, would take a step for each lane."""
    slow = ("load", "quotient")
    first = indices.times(indices.variable(COLUMN, kernel.columns, 1), width)
    steps = Sweep(terms={n: n for n in kernel.nodes if n.op in slow})
    found = ordered(on_lanes(steps, kernel, first, width, lambda *_: True).roots)
    return [sum(n.op == op and bool(n.depends & LANE) for n in found) for op in slow]


class _Emitter(ValueWriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(_width(kernel))
        self.kernel = kernel
        self.tile_rows, self.tile_columns = 1, self.width if kernel.folds else _TILE_COLUMNS
        if kernel.transposes and not kernel.by_rows:
            self.tile_rows, self.tile_columns = TILE_ROWS, TILE_COLUMNS
        is_short = indices.is_below(kernel.columns, indices.index(self.tile_columns + 1))
        self.tiles_across = ONE
        if not (kernel.by_rows or is_short):
            self.tiles_across = indices.ceil_quotient(kernel.columns, self.tile_columns)
        self._stack_left = _STACK_BYTES
        self._spare_outputs = [s for s in kernel.stores if not (s.per_row or kernel.in_place)]
        self._in_outputs: dict[Node, Node] = {}

    def run(self) -> Code:
        kernel = self.kernel
        items = indices.times(indices.ceil_quotient(kernel.rows, self.tile_rows), self.tiles_across)
        tiles = Tiles(kernel, self)
        sweeps = plan_sweeps(tiles.reading_stages(), self._may_save)
        band = self._band_rows(sweeps)
        self._allocate(sweeps, band)
        tiles.allocate()
        self.evaluate(kernel.words)
        if band > 1:
            self._bands(sweeps, band)
        else:
            self._items(indices.variable(ROW, items, 1), tiles, sweeps)
        self.line(f"return {self.load('%status', 'i32', False)} : i32")
        # A row that waits in the output would be in the way.
        spent = () if self._in_outputs else kernel.inputs_read_in_step
        return Code(self.text, self.checks, items, self._grain(), spent)

    def _band_rows(self, sweeps: Sequence[Sweep]) -> int:
        """How many rows each sweep visits before the next one starts.

        A sweep of a short row waits for the last one's total. Another row's can run meanwhile.
        """
        columns = indices.static(self.kernel.columns)
        has_flags = any(reduce.type == "i1" for sweep in sweeps for reduce in sweep.terms)
        if not columns or len(sweeps) < 2 or has_flags or self._in_outputs:
            return 1
        fitting = _STACK_BYTES // max(_STACK_BYTES - self._stack_left, 1)
        return min(_BAND_ROWS, max(_BAND_ELEMENTS // columns, 1), fitting)

    def _bands(self, sweeps: Sequence[Sweep], band: int) -> None:
        saved = dict(self.slots)
        totals = {r: self.emit(self.alloca(band, r.type)) for s in sweeps[:-1] for r in s.terms}
        step, columns = self.constant("i64", band), self.name(self.kernel.columns)
        with self.loop(f"scf.for %top = %begin to %end step {step} : i64"):
            bottom = self.emit(f"arith.addi %top, {step} : i64")
            bottom = self.emit(f"arith.minsi {bottom}, %end : i64")
            for number, sweep in enumerate(sweeps):
                with self.loop(self.loop_header("%row", ("%top", bottom), [], [])[0]):
                    self.bind(self.kernel.row, "%row")
                    place = self.emit("arith.subi %row, %top : i64")
                    start = self.emit(f"arith.muli {place}, {columns} : i64")
                    self.slots = {v: self.address(s, start, v.type) for v, s in saved.items()}
                    kept = {r: self.address(s, place, r.type) for r, s in totals.items()}
                    for reduce in (r for earlier in sweeps[:number] for r in earlier.terms):
                        self.names[reduce] = self.load(kept[reduce], reduce.type, False)
                    self._sweep(sweep, ZERO, band if number == 1 else 0)
                    if sweep is sweeps[-1]:
                        self._store_per_row()
                    else:
                        for reduce in sweep.terms:
                            self.store(kept[reduce], reduce, False)

    def _items(self, item: Node, tiles: Tiles, sweeps: Sequence[Sweep]) -> None:
        kernel = self.kernel
        with self.loop(self.loop_header("%item", ("%begin", "%end"), [], [])[0]):
            self.bind(item, "%item")
            down = indices.quotient(item, self.tiles_across)
            across = indices.remainder(item, self.tiles_across)
            if self.tile_rows == 1:
                self.bind(kernel.row, self.name(down))
                self._row(across, sweeps)
            else:
                top, left = indices.times(down, TILE_ROWS), indices.times(across, TILE_COLUMNS)
                tiles.stage(top, left)
                bottom = scalars.binary("minsi", indices.plus(top, TILE_ROWS), kernel.rows)
                bounds = self.name(top), self.name(bottom)
                with self.loop(self.loop_header("%row", bounds, [], [])[0]):
                    self.bind(kernel.row, "%row")
                    tiles.enter_row(top, left)
                    self._row(across, sweeps)

    def _grain(self) -> Node:
        kernel = self.kernel
        steps = max((indices.estimate(fold.args[0].args[0]) for fold in kernel.folds), default=1)
        each = _ACCESS_WORK * len(kernel.stores) + sum(
            (_ACCESS_WORK if n.op == "load" else work(n)) * (steps if n.depends & STEP else 1)
            for n in kernel.nodes
        )
        columns = kernel.columns if self.tiles_across is ONE else indices.index(self.tile_columns)
        least = indices.index(_LEAST_WORK // (each * self.tile_rows))
        return indices.plus(indices.quotient(least, indices.plus(columns, self.width)), 1)

    def _may_save(self, value: Node) -> bool:
        """Rows of a known length go on the stack, and others in an output not yet written."""
        if value.op == "load":
            return False
        columns = indices.static(self.kernel.columns)
        if columns is not None and columns * BITS[value.type] // 8 <= self._stack_left:
            self._stack_left -= columns * BITS[value.type] // 8
            return True
        reductions = {n for n in self.kernel.nodes if n.op == "reduce"}
        for store in self._spare_outputs if is_slow(value) else []:
            is_written_last = reductions <= set(ordered([store.value]))
            is_packed = indices.terms(store.offset).get((self.kernel.column,)) == 1
            if BITS[store.value.type] == BITS[value.type] and is_written_last and is_packed:
                self._spare_outputs.remove(store)
                self._in_outputs[value] = store.buffer
                return True
        return False

    def _allocate(self, sweeps: Sequence[Sweep], rows: int) -> None:
        self.begin()
        for slot in (slot for sweep in sweeps for slot in sweep.saves):
            if slot.attr not in self._in_outputs:
                row = self.alloca(rows * self.kernel.columns.attr, slot.type)
                self.slots[slot.attr] = self.emit(row)

    def _row(self, across: Node, sweeps: Sequence[Sweep]) -> None:
        kernel = self.kernel
        for value, buffer in self._in_outputs.items():
            start = self.name(indices.times(kernel.row, kernel.columns))
            self.slots[value] = self.address(self.names[buffer], start, value.type)
        for sweep in sweeps:
            self._sweep(sweep, across)
        self._store_per_row()

    def _store_per_row(self) -> None:
        stores = [[self.ready(n) for n in s[:3]] for s in self.kernel.stores if s.per_row]
        for buffer, offset, value in stores:
            self.store(
                self.address(self.names[buffer], self.names[offset], value.type), value, False
            )

    def _sweep(self, sweep: Sweep, across: Node, rows_ahead: int = 0) -> None:
        kernel, width, wide = self.kernel, self.width, self.width > 1
        whole = indices.quotient(kernel.columns, width)
        begin, end = ZERO, whole
        if self.tiles_across is not ONE:
            begin = indices.times(across, self.tile_columns // width)
            end = scalars.binary("minsi", indices.plus(begin, self.tile_columns // width), whole)
        types = [self.typed(reduce.type, wide) for reduce in sweep.terms]
        inits = [self.ready(scalars.identity(r.attr, r.type)) for r in sweep.terms]
        totals = [self.operand(init, wide) for init in inits]

        if whole is not ZERO:
            chunk = indices.variable(COLUMN, whole, 1)
            first = indices.times(chunk, width)
            body = on_lanes(sweep, kernel, first, width, lambda *_: True)
            self.hoist(body.roots, COLUMN | LANE | STEP)

            def step(counter: str, carried: Sequence[str]) -> list[str]:
                self.bind(chunk, counter)
                if rows_ahead:
                    self._prefetch(rows_ahead, first)
                return self._vector(body, first, carried, TRUE)

            sums = [number for number, r in enumerate(sweep.terms) if r.attr == "addf"]
            bounds = self.name(begin), self.name(end)
            long_sums = sums if is_long_sum(whole) else ()
            totals = Accumulation(self, inits, wide, step).run(bounds, long_sums)

        if indices.remainder(kernel.columns, width) is not ZERO:
            totals = self._tail(sweep, across, totals, types)
        for reduce, total in zip(sweep.terms, totals, strict=True):
            self.names[reduce] = (
                self.across_lanes(reduce.attr, total, reduce.type) if wide else total
            )

    def _prefetch(self, rows_ahead: int, first: Node) -> None:
        """Lets the next band's rows arrive during a sweep that mostly computes."""
        kernel = self.kernel
        for load in (n for n in kernel.nodes if n.op == "load"):
            buffer, offset, _ = load.args
            terms = indices.terms(offset)
            row_stride = terms.get((kernel.row,))
            if not row_stride or terms.get((kernel.column,)) != 1:
                continue
            if offset.depends & STEP or any(n.op in ("load", "reduce") for n in ordered([offset])):
                continue
            (start,) = scalars.rewrite([offset], {kernel.column: first})
            for lane in range(0, self.width, _LINE_BITS // BITS[load.type]):
                ahead = self.name(indices.plus(start, rows_ahead * row_stride + lane))
                self.prefetch(self.address(self.names[buffer], ahead, load.type))

    def _tail(
        self, sweep: Sweep, across: Node, totals: Sequence[str], types: Sequence[str]
    ) -> list[str]:
        """The columns after the last whole vector, under a mask."""
        kernel = self.kernel
        first = indices.times(indices.quotient(kernel.columns, self.width), self.width)
        live = indices.less(indices.plus(first, lane_of(self.width)), kernel.columns)
        is_last = scalars.compare("eq", indices.plus(across, 1), self.tiles_across)
        needed = self.name(scalars.both(is_last, indices.less(first, kernel.columns)))
        name = self.fresh("%v")
        opening = f"{name}:{len(types)} = scf.if {needed} -> ({', '.join(types)})"
        with self.scope(opening if types else f"scf.if {needed}"):
            body = on_lanes(sweep, kernel, first, self.width, lambda *_: True, live)
            self.names["mask"] = self.mask(self.ready(live))
            self.end_loop(self._vector(body, first, totals, live), types)
        if types:
            with self.scope("else"):
                self.end_loop(totals, types)
        return [f"{name}#{number}" for number in range(len(types))]

    def _vector(self, body: Sweep, first: Node, totals: Sequence[str], live: Node) -> list[str]:
        """One vector of a sweep. Every load comes before any store, which may overwrite it."""
        wide, mask = self.width > 1, self.names.get("mask")
        self.names["first column"] = column = self.name(first)
        updated = []
        for (reduce, term), total in zip(body.terms.items(), totals, strict=True):
            term = self.ready(scalars.select(live, term, scalars.identity(reduce.attr, term.type)))
            updated.append(
                self.combine(reduce.attr, total, self.operand(term, wide), term.type, wide)
            )
        saves = {slot: self.ready(value) for slot, value in body.saves.items()}
        values = [self.ready(store.value) for store in body.stores]
        for slot, value in saves.items():
            self.store(self.address(self.slots[slot.attr], column, slot.type), value, wide, mask)
        for store, value in zip(body.stores, values, strict=True):
            if store.guard is TRUE:
                self._store(store, value, mask)
            elif store.guard.depends & LANE:
                self._store(store, value, self.mask(self.ready(scalars.both(live, store.guard))))
            else:
                with self.scope(f"scf.if {self.name(store.guard)}"):
                    self._store(store, value, mask)
        return updated

    def _store(self, store: Store, value: Node, mask: str | None) -> None:
        start = indices.minus(store.offset, lane_of(self.width))
        if start.depends & LANE:
            self.scatter(store.buffer, self.ready(store.offset), value, mask)
        else:
            address = self.address(self.names[store.buffer], self.name(start), value.type)
            self.store(address, value, self.width > 1, mask)
