"""Writes a kernel's loops for a device.

A kernel has its body twice: with vector accesses, and, for operands that turn out not to be
aligned, with single elements.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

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
    invariants,
    node,
    ordered,
)
from mublaslt_passes.kernels.device import geometry
from mublaslt_passes.kernels.device.expressions import c_type, combine, combining
from mublaslt_passes.kernels.device.running_sums import RunningSum, State, weight, with_running_sums
from mublaslt_passes.kernels.device.values import ValueWriter
from mublaslt_passes.kernels.kernel import Kernel
from mublaslt_passes.kernels.sweeps import Sweep, lane_of, on_lanes, plan_sweeps
from mublaslt_passes.kernels.writer import Code

_SAVED_BITS = 64 * 32  # What a thread may keep in registers between sweeps.
_PIECE = 8  # The elements that a thread loads together for a running sum.
# A longer kernel gains too little from an early start.
_MOST_OVERLAPPING_THREADS = 1 << 16


def emit_device(kernel: Kernel, name: str, strict: bool) -> Code:
    return _Emitter(kernel, strict).run(name)


def _invariant_factors(offset: Node) -> list[Node]:
    """The offset is a multiple of whatever all of these are multiples of."""
    return [
        indices.times(indices.product(a for a in atoms if _is_parameter(a)), coefficient)
        for atoms, coefficient in indices.terms(offset).items()
    ]


def _is_parameter(atom: Node) -> bool:
    return not atom.depends and all(
        n.op in ("word", "const", "polynomial", "quotient") for n in ordered([atom])
    )


class _Emitter(ValueWriter):
    def __init__(self, kernel: Kernel, strict: bool) -> None:
        super().__init__(kernel, strict)
        self.kernel = kernel
        self._bits_left = 0
        self._exchanges = 0

    def run(self, name: str) -> Code:
        kernel, widest = self.kernel, geometry.vector_width(self.kernel)
        teams = geometry.teams(kernel, widest) if kernel.by_rows else None
        block = teams.block if teams else geometry.BLOCK
        blocks = (
            teams.blocks
            if teams
            else indices.ceil_quotient(geometry.grid(kernel, widest).threads, block)
        )
        is_short = indices.estimate(blocks) * block <= _MOST_OVERLAPPING_THREADS
        with self.function(name, kernel.words, block, overlaps=is_short):
            self.line("int failed = 0;")
            if teams and teams.size is not ONE:
                self._declare_shared(block)
            self.width = widest
            aligned = self._alignment() if widest > 1 else ""
            for opening, self.width in (
                [(f"if ({aligned})", widest), ("else", 1)] if aligned else [("", widest)]
            ):
                with self.scope(opening):
                    if teams:
                        self._rows(teams, is_usual=self.width == widest)
                    else:
                        self._elements(block, is_usual=self.width == widest)
            self.line("if (failed) *status = failed;")
        return Code(self.text, self.checks, blocks, indices.index(block))

    def before_waiting(self) -> None:
        """Such a kernel usually ends sooner than the next one could be launched."""
        self.line("let_next_kernel_start();")

    def _declare_shared(self, block: int) -> None:
        """Any number of reductions take turns at two buffers, which are 8 KiB at most.

        A thread that still reads one has not reached the barrier of the reduction in the other.
        """
        sizes = [max(BITS[n.type], 8) for n in self.kernel.nodes if n.op == "reduce"]
        if sizes:
            self.line(f"__shared__ u{max(sizes)} shared[2][{block}];")

    @property
    def _chunk(self) -> Node:
        return indices.variable(COLUMN, indices.ceil_quotient(self.kernel.columns, self.width), 1)

    def _can_pack(self, start: Node, guard: Node = TRUE) -> bool:
        factors = map(indices.static, _invariant_factors(start))
        is_uniform = not (start.depends | guard.depends) & LANE
        return is_uniform and all(factor is None or factor % self.width == 0 for factor in factors)

    def _on_lanes(self, sweep: Sweep) -> Sweep:
        first = indices.times(self._chunk, self.width)
        return on_lanes(sweep, self.kernel, first, self.width, self._can_pack)

    def _alignment(self) -> str:
        """The condition for the vector accesses; empty if there is none."""
        bodies = [self._on_lanes(sweep) for sweep in plan_sweeps(self.kernel, lambda _: False)]
        found = ordered(root for body in bodies for root in body.roots)
        accesses = [(n.args[0], n.args[1], n.type) for n in found if n.op == "packed"]
        for store in (store for body in bodies for store in body.stores):
            start = indices.minus(store.offset, lane_of(self.width))
            if self._can_pack(start, store.guard):
                accesses.append((store.buffer, start, store.value.type))
        tests = [
            f"(u64){self.names[buffer]} % {min(16, self.width * BITS[type] // 8)}"
            for buffer, _, type in accesses
        ]
        sizes = [
            self.kernel.columns,
            *(n for _, start, _ in accesses for n in _invariant_factors(start)),
        ]
        dynamic = [size for size in sizes if indices.remainder(size, self.width) is not ZERO]
        tests += [f"{self.name(size)} % {self.width}" for size in dynamic]
        return f"({' | '.join(dict.fromkeys(tests))}) == 0" if tests else ""

    def _elements(self, block: int, is_usual: bool) -> None:
        kernel, grid = self.kernel, geometry.grid(self.kernel, self.width)
        (sweep,) = plan_sweeps(kernel, lambda _: False)
        thread, threads = indices.variable(ROW, grid.threads, 1), self.name(grid.threads)
        is_small = indices.is_below(grid.threads, indices.index(1 << 30))
        type = "u32" if is_small else "u64"
        self.line(f"{type} thread = ({type})blockIdx.x * {block} + threadIdx.x;")
        loop = f"for (; thread < {threads}; thread += ({type})gridDim.x * {block})"
        with self.scope(f"if (thread < {threads})" if is_usual else loop):
            self.bind(thread, "(u64)thread")
            shape = [indices.ceil_quotient(kernel.rows, grid.down), grid.tiles_across]
            shape += [indices.index(grid.down), grid.across]
            tile_row, tile_column, down, across = indices.delinearize(thread, shape)
            row = self.name(indices.plus(indices.times(tile_row, grid.down), down))
            chunk = self.name(indices.plus(indices.times(tile_column, grid.across), across))
            self.bind(kernel.row, row)
            self.bind(self._chunk, chunk)
            inside = f"if ({row} < {self.name(kernel.rows)} && {chunk} < {self.name(grid.chunks)})"
            with self.scope(inside if grid.down > 1 else ""):
                self._vector(self._on_lanes(sweep), {}, "")

    def _rows(self, teams: geometry.Teams, is_usual: bool) -> None:
        kernel, chunks = self.kernel, indices.ceil_quotient(self.kernel.columns, self.width)
        team, rows = self.name(teams.size), self.name(kernel.rows)
        self.line(f"const u32 team = {team}, member = threadIdx.x & (team - 1);")
        self.line(
            f"const u64 wanted = (u64)blockIdx.x * ({teams.block} / team) + threadIdx.x / team;"
        )
        # Threads past the last row repeat it, since the whole block must reach each barrier.
        self.line(f"const bool live = wanted < {rows};")
        self.bind(kernel.row, self.declare("i64", f"live ? wanted : {rows} - 1", False))
        trips = 0
        if is_usual and chunks.op == "const":
            trips = -(-chunks.attr // teams.size.attr)
            trips = trips if trips <= geometry.MOST_TRIPS else 0
        self._bits_left = _SAVED_BITS // (trips * self.width) if trips else 0
        sweeps = plan_sweeps(kernel, self._may_save)
        steps: Sequence[Sweep | RunningSum] = self._loading_early(sweeps) if trips else sweeps
        for step in steps if trips or self._strict else with_running_sums(sweeps):
            if isinstance(step, RunningSum):
                self._running_sum(step, teams, chunks)
            else:
                self._sweep(self._on_lanes(step), teams, chunks, trips)
        stores = [[self.ready(n) for n in s[:3]] for s in kernel.stores if s.per_row]
        for buffer, offset, value in stores:
            place = self.element(buffer, offset, value.type)
            self.line(f"if (live && member == 0) {place} = {self.names[value]};")

    def _loading_early(self, sweeps: list[Sweep]) -> list[Sweep]:
        """Moves later sweeps' loads into the first, so that a thread waits for memory once."""
        if self.kernel.in_place or len(sweeps) < 2:
            return sweeps
        first, *later = sweeps
        roots = [root for sweep in later for root in sweep.roots]
        known = {n: n for n in invariants(roots, COLUMN)}
        for value in ordered(roots, known):
            is_plain = value.op == "load" and value.args[2] is TRUE and not value.depends & STEP
            if is_plain and indices.is_bounded(value.args[1]) and self._may_save(value):
                known[value] = slot = node("saved", value.type, (self.kernel.column,), value)
                first.saves[slot] = value
        for sweep in later:
            sweep.saves = {slot: v for slot, v in sweep.saves.items() if slot not in first.saves}
        return [first, *(s.mapped(lambda n: scalars.rewrite([n], known)[0]) for s in later)]

    def _may_save(self, value: Node) -> bool:
        bits = max(32, BITS[value.type])
        if bits > self._bits_left:
            return False
        self._bits_left -= bits
        return True

    def _sweep(self, body: Sweep, teams: geometry.Teams, chunks: Node, trips: int) -> None:
        for slot in body.saves:
            self.slots[slot.attr] = name = self.fresh("saved")
            self.line(f"{c_type(slot.type)} {name}[{trips}][{self.width}];")
        totals = {r: self.accumulator(r.attr, r.type) for r in body.terms}
        sums = [r for r in body.terms if r.attr == "addf"]
        errors = {} if trips else {r: self.accumulator("addf", r.type) for r in sums}
        self.hoist(body.roots, COLUMN | LANE | STEP)
        if trips:
            loop = (
                f"UNROLL for (u32 trip = 0, chunk = member; trip < {trips}; ++trip, chunk += team)"
            )
            if chunks.attr % teams.size.attr:
                loop += f" if (chunk < {chunks.attr})"
        else:
            loop = f"for (u64 chunk = member; chunk < {self.name(chunks)}; chunk += team)"
        with self.scope(loop):
            self.bind(self._chunk, "(u64)chunk")
            blocks = {r: self.accumulator("addf", r.type) for r in sums}
            self._vector(body, totals | blocks, "if (live) ")
            for reduce, block in blocks.items():
                if reduce in errors:
                    self.line(f"add_compensated({totals[reduce]}, {errors[reduce]}, {block});")
                else:
                    self.line(f"{totals[reduce]} += {block};")
        for reduce, total in totals.items():
            self._across_team(reduce, total, teams)

    def _running_sum(self, running: RunningSum, teams: geometry.Teams, chunks: Node) -> None:
        type, end, trips = running.score.type, self.name(chunks), max(2, _PIECE // self.width)
        body = self._on_lanes(Sweep({running.peak: running.score}))
        state = State(*map(running.named, State._fields))
        for value, start in zip(state, running.start, strict=True):
            self.names[value] = self.declare(type, self.name(start), False, constant=False)
        self.hoist(body.roots, COLUMN | LANE | STEP)
        peak, reference = self.names[state.peak], running.reference_for(state, state.peak)
        each_trip = f"UNROLL for (u32 trip = 0; trip < {trips}; ++trip)"
        with self.scope(f"for (u64 first = member; first < {end}; first += {trips} * team)"):
            self.line(f"{c_type(type)} scores[{trips}][{self.width}];")
            with self.scope(each_trip):
                # With no branch around them, all the loads are under way at once.
                self.line(f"const bool exists = first + trip * team < {end};")
                self.line("const u64 chunk = exists ? first + trip * team : first;")
                self.bind(self._chunk, "chunk")
                self._vector(body, {running.peak: peak}, "")
                score = f"exists ? {self.name(*body.roots)} : {self.name(running.start.peak)}"
                self.each(f"scores[trip][j] = {score};", True)
            self.ready(reference)
            self.names[running.named("piece")] = piece = self.accumulator("addf", type)
            with self.scope(f"{each_trip} EACH({self.width})"):
                self.names[running.named("score")] = "scores[trip][j]"
                self.line(f"{piece} += {self.name(weight(running.named('score'), reference))};")
            new = running.after(state, state.peak, reference, running.named("piece"))
            for old, name in zip(state[1:], [self.name(n) for n in new[1:]], strict=True):
                self.line(f"{self.names[old]} = {name};")
        self._across_team(running.peak, peak, teams)
        part = self.name(running.result(state, self.kernel.columns))
        self._across_team(running.total, self.declare(type, part, False, constant=False), teams)

    def _across_team(self, reduce: Node, total: str, teams: geometry.Teams) -> None:
        """Finishes a reduction, of which the variable `total` holds this thread's part."""
        self.names[reduce] = total
        if teams.size is ONE:
            return
        type, step = c_type(reduce.type), combining(reduce.attr, reduce.type)
        shared = f"({type} *)shared[{self._exchanges % 2}]"
        self._exchanges += 1
        self.line(f"{total} = across({total}, team, {shared}, {step});")

    def _vector(self, body: Sweep, totals: Mapping[Node, str], condition: str) -> None:
        """One vector of a sweep. Every load comes before any store, which may overwrite it."""
        wide = self.width > 1
        for reduce, term in body.terms.items():
            total = totals[reduce]
            self.each(
                f"{total} = {combine(reduce.attr, reduce.type, total, self.name(term))};", wide
            )
        for slot, saved in body.saves.items():
            place = f"{self.slots[slot.attr]}[trip][{'j' if wide else 0}]"
            self.each(f"{place} = {self.name(saved)};", wide)
        values = [self.name(store.value) for store in body.stores]
        for store, value in zip(body.stores, values, strict=True):
            type, start = store.value.type, indices.minus(store.offset, lane_of(self.width))
            test = condition + ("" if store.guard is TRUE else f"if ({self.name(store.guard)}) ")
            if wide and self._can_pack(start, store.guard):
                place, name = self.element(store.buffer, self.ready(start), type), self.fresh("v")
                self.line(
                    f"{self.pack_type(type)} {name}; EACH({self.width}) {name}.at[j] = {value};"
                )
                self.line(f"{test}*({self.pack_type(type)} *)&{place} = {name};")
            else:
                place = self.element(store.buffer, self.ready(store.offset), type)
                self.each(f"{test}{place} = {value};", wide)
