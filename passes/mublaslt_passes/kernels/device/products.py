"""Writes products of few rows for a device, with scalar multiply-adds.

A team of threads shares the sums of a few columns. Each thread takes a run of positions at a time,
spelled out one by one, and neighbouring loads among them become one. The rows come through the
cache, and each block works out their statistics for itself.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.indices import index, plus, times
from mublaslt_passes.kernels.algebra.nodes import (
    BITS,
    COLUMN,
    ONE,
    ROW,
    TRUE,
    Node,
    const,
    node,
    ordered,
)
from mublaslt_passes.kernels.device.expressions import c_type, combine, literal
from mublaslt_passes.kernels.device.values import ValueWriter
from mublaslt_passes.kernels.kernel import Kernel
from mublaslt_passes.kernels.products.problem import Products, Segment, placed
from mublaslt_passes.kernels.products.roundings import largest_whole
from mublaslt_passes.kernels.writer import Code

PRODUCTS_SOURCE = resources.files(__package__).joinpath("products.cuh").read_text(encoding="utf-8")

_THREADS, _ROUND = 128, 32  # As in that source.
_SMALLEST_TEAM = 32
VECTOR_BITS = 128
_MOST_SUMS, _MOST_UNROLLED = 64, 512  # Of one thread.
_COLUMNS_ALONG_DEPTH, _COLUMNS_ACROSS, _RUN_ACROSS = 4, 8, 8
_ENOUGH_THREADS = 1 << 16
# Adding a small whole number to the bits of this float adds it to the value.
_ANCHOR, _ANCHOR_BITS = 1.5 * 2**23, 0x4B400000

# A statement that reads the named values.
Update = tuple[Callable[..., str], Sequence[Node]]


def emit_device_products(products: Products, name: str, strict: bool) -> Code:
    return ProductsEmitter(products, strict).run(name)


def dividing(size: int, most: int) -> int:
    """The largest power of two, up to `most`, that divides `size`."""
    return math.gcd(size, 1 << max(most, 1).bit_length() - 1)


class Geometry(NamedTuple):
    columns: int  # Of a team.
    run: int  # The positions that a thread takes at a time.
    team: int
    sums: int  # Of a thread.
    blocks: int

    @property
    def teams(self) -> int:
        return _THREADS // self.team


def _shared(name: str, offset: Node) -> Node:
    return node("load", "f32", (node("scratch", "ptr", (), name), offset, TRUE))


def _for_the_run(value: Node) -> Node:
    """Positions on one side of a boundary get the same test, so that their loads can be one."""
    if value.op != "negative":
        return value
    (distance,) = value.args
    step = math.gcd(*(factor for atoms, factor in indices.terms(distance).items() if atoms))
    return indices.negative(indices.quotient(distance, step))


class ProductsEmitter(ValueWriter):
    def __init__(self, products: Products, strict: bool) -> None:
        super().__init__(Kernel(ONE, ONE, products.stores, in_place=False), strict)
        self.products = products
        self._numbers = itertools.count(4)

    def expand(self, value: Node) -> Node:
        if value.op == "decode" and value.args[0].op == "encode":
            (encoded,) = value.args
            if value.attr == encoded.attr == "bf16":
                return node("rounded", "f32", encoded.args)
        # A device converts integers at a fraction of the rate at which it adds.
        is_conversion = value.op in ("sitofp", "uitofp") and value.type == "f32"
        if not is_conversion or BITS[value.args[0].type] > 32 or largest_whole(value) >= 1 << 22:
            return super().expand(value)
        whole = scalars.cast("extsi" if value.op == "sitofp" else "extui", value.args[0], "i32")
        shifted = scalars.cast("bitcast", scalars.binary("addi", whole, _ANCHOR_BITS), "f32")
        return scalars.binary("subf", shifted, const("f32", _ANCHOR))

    def write(self, value: Node) -> str:
        if value.op == "rounded":
            return self.declare("f32", f"rounded_to_bf16({self.names[value.args[0]]})", False)
        return value.attr if value.op == "scratch" else super().write(value)

    def run(self, name: str) -> Code:
        products = self.products
        geometries = list(map(self._geometry, products.segments))
        parameters = ", ".join([*map(self.parameter, products.words), "int *status"])
        blocks = 0
        with self.scope(
            f'extern "C" __global__ void __launch_bounds__({_THREADS}) {name}({parameters})'
        ):
            values = min(_ROUND, max(each.sums for each in geometries))
            totals = max(each.teams * each.sums for each in geometries)
            self.line(f"__shared__ f32 partial[{values}][{_THREADS + 1}], totals[{totals}];")
            self.evaluate(products.words)
            self._statistics()
            for segment, geometry in zip(products.segments, geometries, strict=True):
                with self.scope(f"if (blockIdx.x - {blocks}u < {geometry.blocks}u)"):
                    block = self._named(f"blockIdx.x - {blocks}u", geometry.blocks)
                    self._multiply(segment, geometry, block)
                    self._epilogue(segment, geometry, block)
                blocks += geometry.blocks
        return Code(self.text, (), index(blocks), index(_THREADS))

    def _geometry(self, segment: Segment) -> Geometry:
        products = self.products
        per_column, team = products.rows * len(segment.weights), _SMALLEST_TEAM
        room, vector = max(1, _MOST_SUMS // per_column), VECTOR_BITS // products.weight_bits
        if products.layout.along_depth:
            columns, run = min(_COLUMNS_ALONG_DEPTH, room), vector
        else:
            columns, run = dividing(segment.columns, min(_COLUMNS_ACROSS, room)), _RUN_ACROSS
        run = dividing(products.depth, min(run, _MOST_UNROLLED // (columns * per_column)))
        tiles = -(-segment.columns // columns)
        all_tiles = sum(each.columns for each in products.segments) // columns
        while products.layout.along_depth and team < min(_THREADS, products.depth // run):
            if all_tiles * team >= _ENOUGH_THREADS:
                break
            team *= 2
        return Geometry(columns, run, team, columns * per_column, -(-tiles * team // _THREADS))

    def _named(self, text: str, extent: int, flag: int = ROW) -> Node:
        variable = node("variable", "i64", (index(extent),), (flag, next(self._numbers)))
        self.names[variable] = self.declare("i64", text, False)
        return variable

    def _statistic(self, value: Node) -> Node:
        return _shared("statistics", plus(value.args[0], value.attr * self.products.rows))

    def _of_rows(self, value: Node, row: Node, position: Node) -> Node:
        places = {self.products.row: row, self.products.position: position}
        return placed([value], places, scratch=self._statistic)[0]

    def _statistics(self) -> None:
        products = self.products
        if products.statistics:
            self.line(f"__shared__ f32 statistics[{len(products.statistics) * products.rows}];")
        for number, (combiner, term) in enumerate(products.statistics):
            with self.scope(""):
                self._reduce(combiner, term, f"statistics + {number * products.rows}")

    def _reduce(self, combiner: str, term: Node, totals: str) -> None:
        rows = self.products.rows

        def updates(position: Node) -> Iterator[Update]:
            for row in range(rows):
                statement = f"sums[{row}] = {combine(combiner, 'f32', f'sums[{row}]', '{0}')};"
                yield statement.format, [self._of_rows(term, index(row), position)]

        nothing = literal(scalars.identity(combiner, "f32"))
        self.line(f"f32 sums[{rows}]; EACH({rows}) sums[j] = {nothing};")
        self._sweep("threadIdx.x", _THREADS, dividing(self.products.depth, 8), updates)
        self._across_teams(rows, _THREADS, "threadIdx.x", totals, combiner)

    def _across_teams(self, count: int, team: int, slot: str, totals: str, combiner: str) -> None:
        step = f"[](f32 a, f32 b) -> f32 {{ return {combine(combiner, 'f32', 'a', 'b')}; }}"
        self.line(f"across_teams<{count}, {team}>(sums, {slot}, partial, {totals}, {step});")

    def _multiply(self, segment: Segment, geometry: Geometry, block: Node) -> None:
        products, size, teams = self.products, geometry.team, geometry.teams
        # Neighbouring threads read neighbouring weights.
        if products.layout.along_depth:
            self.line(f"const u32 team = threadIdx.x / {size}, member = threadIdx.x % {size};")
        else:
            self.line(f"const u32 team = threadIdx.x % {teams}, member = threadIdx.x / {teams};")
        tile = plus(times(block, teams), self._named("team", teams))
        columns = self._columns(tile, geometry.columns, segment.columns)

        def updates(position: Node) -> Iterator[Update]:
            lefts = [
                self._of_rows(products.left, index(row), position) for row in range(products.rows)
            ]
            places = [{segment.column: each, products.position: position} for each in columns]
            weights = zip(*(placed(segment.weights, each) for each in places), strict=True)
            pairs = (pair for each in weights for pair in itertools.product(lefts, each))
            for number, factors in enumerate(pairs):
                yield f"sums[{number}] += {{0}} * {{1}};".format, factors

        self.line(f"f32 sums[{geometry.sums}]; EACH({geometry.sums}) sums[j] = 0;")
        self._sweep("member", size, geometry.run, updates)
        self._across_teams(geometry.sums, size, f"team * {size} + member", "totals", "addf")

    def _clamped(self, value: Node, extent: int) -> Node:
        return self._named(self.name(scalars.binary("minsi", value, extent - 1)), extent)

    def _columns(self, tile: Node, count: int, size: int) -> list[Node]:
        """Teams past the last column repeat it, since the whole block must reach each barrier."""
        if size % count:
            return [self._clamped(plus(times(tile, count), n), size) for n in range(count)]
        first = times(self._clamped(tile, size // count), count)
        return [plus(first, n) for n in range(count)]

    def _sweep(
        self,
        member: str,
        team: int,
        run: int,
        updates: Callable[[Node], Iterator[Update]],
        stride: int = 1,
    ) -> None:
        """The loop comes twice: for operands that turn out not to be aligned, it takes no runs.

        The updates for a position cover `stride` positions.
        """
        loads = [n for _, values in updates(self.products.position) for n in ordered(values)]
        buffers = dict.fromkeys(self.names[n] for n in loads if n.op == "word" and n.type == "ptr")
        addresses = " | ".join(f"(u64){name}" for name in buffers) or "0"
        with self.scope(f"if (({addresses}) % {VECTOR_BITS // 8} == 0)"):
            self._loop(member, team, range(0, run, stride), updates, is_aligned=True)
        with self.scope("else"):
            self._loop(member, team, range(0, stride, stride), updates, is_aligned=False)

    def _loop(
        self,
        member: str,
        team: int,
        run: range,
        updates: Callable[[Node], Iterator[Update]],
        is_aligned: bool,
    ) -> None:
        chunks = self.products.depth // run.stop
        chunk = node("variable", "i64", (index(chunks),), (COLUMN, next(self._numbers)))
        known: dict[Node, Node] = {}
        steps = [
            (statement, scalars.rewrite(values, known, _for_the_run))
            for n in run
            for statement, values in updates(plus(times(chunk, run.stop), n))
        ]
        roots = [value for _, values in steps for value in values]
        self.hoist(roots, COLUMN)
        self.line(f'_Pragma("unroll {2 if 2 * len(steps) <= _MOST_UNROLLED else 1}")')
        with self.scope(f"for (u64 chunk = {member}; chunk < {chunks}; chunk += {team})"):
            self.bind(chunk, "chunk")
            if is_aligned:
                self._load_together(
                    [n for n in ordered(roots) if n.op == "load" and n.depends & COLUMN]
                )
            for statement, values in steps:
                self.line(statement(*map(self.name, values)))

    def _load_together(self, loads: Sequence[Node]) -> None:
        """Loads each aligned run of neighbouring elements as one vector."""
        runs: dict[tuple[Node, Node, Node], dict[int, Node]] = defaultdict(dict)
        for load in loads:
            buffer, offset, guard = load.args
            shift = indices.terms(offset).get((), 0)
            runs[buffer, indices.minus(offset, shift), guard][shift] = load
        for (buffer, base, guard), left in runs.items():
            bits = BITS[next(iter(left.values())).type]
            width = math.gcd(VECTOR_BITS // bits, *indices.terms(base).values())
            while width > 1:
                for first in sorted(shift for shift in left if shift % width == 0):
                    if all(first + n in left for n in range(width)):
                        parts = [left.pop(first + n) for n in range(width)]
                        self._load_vector(buffer, plus(base, first), guard, parts)
                width //= 2

    def _load_vector(self, buffer: Node, start: Node, guard: Node, parts: Sequence[Node]) -> None:
        type = parts[0].type
        # Narrow elements travel in words, or each would take a register of its own.
        per_word = 32 // BITS[type] if BITS[type] < 32 <= BITS[type] * len(parts) else 1
        pack = f"Pack<{'u32' if per_word > 1 else c_type(type)}, {len(parts) // per_word}>"
        name, text = (
            self.fresh("v"),
            f"*(const {pack} *)&{self.element(buffer, self.ready(start), type)}",
        )
        if guard is TRUE:
            self.line(f"const {pack} {name} = {text};")
        else:
            self.line(f"{pack} {name} = {{}}; if ({self.name(guard)}) {name} = {text};")
        for number, load in enumerate(parts):
            part = f"{name}.at[{number // per_word}]"
            if per_word > 1:
                part = f"(({c_type(type)})({part} >> {number % per_word * BITS[type]}))"
            self.names[self.lower(load)] = part

    def _epilogue(self, segment: Segment, geometry: Geometry, block: Node) -> None:
        """A thread for each row and column of the block."""
        rows, width = self.products.rows, geometry.teams * geometry.columns
        with self.scope(f"for (u32 cell = threadIdx.x; cell < {rows * width}; cell += {_THREADS})"):
            row = self._named(f"cell / {width}", rows)
            team = self._named(f"cell % {width} / {geometry.columns}", geometry.teams)
            own = self._named(f"cell % {geometry.columns}", geometry.columns)
            wanted = self.name(plus(plus(times(block, width), times(team, geometry.columns)), own))

            def total(value: Node) -> Node:
                if value.op == "statistic":
                    return self._statistic(value)
                within = plus(times(plus(row, value.attr * rows), geometry.columns), own)
                return _shared("totals", plus(times(team, geometry.sums), within))

            with self.scope(f"if ({wanted} < {segment.columns})"):
                places = {self.products.row: row}
                places[segment.column] = self._named(wanted, segment.columns)
                for store in segment.stores:
                    offset, value = placed([store.offset, store.value], places, scratch=total)
                    place = self.element(store.buffer, self.ready(offset), value.type)
                    self.line(f"{place} = {self.name(value)};")
