"""Writes products of few rows for a device, with scalar multiply-adds.

A team of threads shares the sums of a few columns. The rows come through the cache, and each block
works out their statistics for itself.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.indices import index, plus, times
from mublaslt_passes.kernels.algebra.nodes import (
    BITS,
    TRUE,
    Node,
    const,
    node,
)
from mublaslt_passes.kernels.device.expressions import combine, combining, literal
from mublaslt_passes.kernels.device.runs import (
    MOST_UNROLLED,
    VECTOR_BITS,
    RunWriter,
    Update,
    Updates,
    dividing,
)
from mublaslt_passes.kernels.products.problem import Products, Segment, placed
from mublaslt_passes.kernels.products.roundings import largest_whole
from mublaslt_passes.kernels.writer import Code
from mublaslt_passes.target.few_rows import FEW_BITS

PRODUCTS_SOURCE = resources.files(__package__).joinpath("products.cuh").read_text(encoding="utf-8")

_THREADS, _ROUND = 128, 32  # As in that source.
_SMALLEST_TEAM = 32
_MOST_SUMS = 64  # Of one thread.
_COLUMNS_ALONG_DEPTH, _COLUMNS_ACROSS, _RUN_ACROSS = 4, 8, 8
_ENOUGH_THREADS = 1 << 16
# Few threads on a multiprocessor, each with the registers for several trips' loads, keep memory
# busier than many.
_RESIDENT_THREADS, _UNROLLED, _UNROLLED_STATISTICS = 512, 4, 8
# A thread that asks for more is held up until it has come.
_MOST_PREFETCHED_BYTES, _LARGEST_PREFETCHED_PART = 12 << 20, 1 / 4
_MOST_PREFETCHED_CODE_BYTES = 3 << 20  # With few bits, decoding then has to catch up.
# Adding a small whole number to the bits of this float adds it to the value.
_ANCHOR, _ANCHOR_BITS = 1.5 * 2**23, 0x4B400000


def emit_device_products(products: Products, name: str, strict: bool) -> Code:
    return ProductsEmitter(products, strict).run(name)


class Geometry(NamedTuple):
    columns: int  # Of a team.
    run: int  # The positions that a thread takes at a time.
    team: int
    sums: int  # Of a thread.
    blocks: int
    teams: int  # Of a block.
    parts: int = 1  # In which each total is left.


def _shared(name: str, offset: Node) -> Node:
    return node("load", "f32", (node("scratch", "ptr", (), name), offset, TRUE))


class ProductsEmitter(RunWriter):
    def __init__(self, products: Products, strict: bool) -> None:
        super().__init__(products, strict)
        self._geometries = list(map(self._geometry, products.segments))
        self._threads = self._geometries[0].team * self._geometries[0].teams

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
        products, geometries = self.products, self._geometries
        with self.function(name, products.words, self._threads, _RESIDENT_THREADS, overlaps=True):
            totals = max(each.parts * each.teams * each.sums for each in geometries)
            self.line(f"__shared__ f32 totals[{totals}];")
            self._declare_shared()
            self._statistics()
            for segment, geometry, number in self._each_segment():
                block = self._named(number, geometry.blocks)
                self._multiply(segment, geometry, block)
                self._epilogue(segment, geometry, block)
        blocks = sum(each.blocks for each in geometries)
        return Code(self.text, (), index(blocks), index(self._threads))

    def _each_segment(self) -> Iterator[tuple[Segment, Geometry, str]]:
        """Opens the scope of each one's blocks, and gives a block's number among them."""
        first = 0
        for segment, geometry in zip(self.products.segments, self._geometries, strict=True):
            with self.scope(f"if (blockIdx.x - {first}u < {geometry.blocks}u)"):
                yield segment, geometry, f"blockIdx.x - {first}u"
            first += geometry.blocks

    def before_waiting(self) -> None:
        """Memory stays busy while the kernel waits, and while it works out the statistics."""
        total = sum(each.bytes for segment in self.products.segments for each in segment.streams)
        if not total:
            return
        has_few_bits = self.products.weight_bits <= FEW_BITS
        most = _MOST_PREFETCHED_CODE_BYTES if has_few_bits else _MOST_PREFETCHED_BYTES
        fraction = min(_LARGEST_PREFETCHED_PART, most / total)
        for segment, geometry, block in self._each_segment():
            for buffer, size in segment.streams:
                share = size // geometry.blocks
                sizes = f"{share}, {int(fraction * share)}, {self._threads}"
                self.line(f"prefetch_share<{sizes}>({self.names[buffer]}, {block});")

    def _declare_shared(self) -> None:
        values = min(_ROUND, max(each.sums for each in self._geometries))
        self.line(f"__shared__ f32 partial[{values}][{_THREADS + 1}];")

    def _geometry(self, segment: Segment) -> Geometry:
        products = self.products
        per_column, team = products.rows * len(segment.weights), _SMALLEST_TEAM
        room, vector = max(1, _MOST_SUMS // per_column), VECTOR_BITS // products.weight_bits
        if products.layout.along_depth:
            columns, run = min(_COLUMNS_ALONG_DEPTH, room), vector
        else:
            columns, run = dividing(segment.columns, min(_COLUMNS_ACROSS, room)), _RUN_ACROSS
        run = dividing(products.depth, min(run, MOST_UNROLLED // (columns * per_column)))
        tiles = -(-segment.columns // columns)
        all_tiles = sum(each.columns for each in products.segments) // columns
        while products.layout.along_depth and team < min(_THREADS, products.depth // run):
            if all_tiles * team >= _ENOUGH_THREADS:
                break
            team *= 2
        teams = _THREADS // team
        return Geometry(columns, run, team, columns * per_column, -(-tiles // teams), teams)

    def _statistic(self, value: Node) -> Node:
        return _shared("statistics", plus(value.args[0], value.attr * self.products.rows))

    def _of_rows(self, value: Node, row: Node, position: Node) -> Node:
        places = {self.products.row: row, self.products.position: position}
        return placed([value], places, scratch=self._statistic)[0]

    def _statistics(self) -> None:
        products = self.products
        if products.statistics:
            count = len(products.statistics) * products.rows
            self.line(f"__shared__ f32 statistics[{count}], exchanged[{self._threads}];")
        for number, (combiner, term) in enumerate(products.statistics):
            with self.scope(""):
                self._reduce(combiner, term, number * products.rows)

    def _reduce(self, combiner: str, term: Node, first: int) -> None:
        """Each row has a team of its own. Teams past the last row repeat it."""
        rows = self.products.rows
        team = self._threads >> (rows - 1).bit_length()
        row = self._clamped(self._named(f"threadIdx.x / {team}", self._threads // team), rows)
        run = dividing(self.products.depth, 8)

        def updates(position: Node) -> Iterator[Update]:
            statement = f"sum = {combine(combiner, 'f32', 'sum', '{0}')};"
            yield statement.format, [self._of_rows(term, row, position)]

        self.line(f"f32 sum = {literal(scalars.identity(combiner, 'f32'))};")
        self._sweep(f"threadIdx.x % {team}", team, run, updates, 1, _UNROLLED_STATISTICS)
        self.line(f"sum = across(sum, {team}, exchanged, {combining(combiner, 'f32')});")
        self.line(f"if (threadIdx.x % {team} == 0 && threadIdx.x < {rows * team})")
        self.line(f"  statistics[{first} + threadIdx.x / {team}] = sum;")
        self.line("__syncthreads();")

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
        self._sum(geometry, updates)
        operands = f"sums, team * {size} + member, partial, totals"
        self.line(f"across_teams<{geometry.sums}, {size}>({operands});")

    def _sum(self, geometry: Geometry, updates: Updates, stride: int = 1) -> None:
        self._sweep("member", geometry.team, geometry.run, updates, stride, _UNROLLED)
        # Some loops have done this already, before their last loads.
        self.line("let_next_kernel_start();")

    def _clamped(self, value: Node, extent: int) -> Node:
        return self._named(self.name(scalars.binary("minsi", value, extent - 1)), extent)

    def _columns(self, tile: Node, count: int, size: int) -> list[Node]:
        """Teams past the last column repeat it, since the whole block must reach each barrier."""
        if size % count:
            return [self._clamped(plus(times(tile, count), n), size) for n in range(count)]
        first = times(self._clamped(tile, size // count), count)
        return [plus(first, n) for n in range(count)]

    def _epilogue(self, segment: Segment, geometry: Geometry, block: Node) -> None:
        """A thread for each row and column of the block."""
        rows, width = self.products.rows, geometry.teams * geometry.columns
        cells = f"u32 cell = threadIdx.x; cell < {rows * width}; cell += {self._threads}"
        with self.scope(f"for ({cells})"):
            row = self._named(f"cell / {width}", rows)
            team = self._named(f"cell % {width} / {geometry.columns}", geometry.teams)
            own = self._named(f"cell % {geometry.columns}", geometry.columns)
            wanted = self.name(plus(plus(times(block, width), times(team, geometry.columns)), own))

            def total(value: Node) -> Node:
                if value.op == "statistic":
                    return self._statistic(value)
                within = plus(times(plus(row, value.attr * rows), geometry.columns), own)
                first, size = plus(times(team, geometry.sums), within), geometry.sums
                offsets = (plus(first, n * geometry.teams * size) for n in range(geometry.parts))
                parts = (_shared("totals", offset) for offset in offsets)
                return functools.reduce(functools.partial(scalars.binary, "addf"), parts)

            with self.scope(f"if ({wanted} < {segment.columns})"):
                places = {self.products.row: row}
                places[segment.column] = self._named(wanted, segment.columns)
                for store in segment.stores:
                    offset, value = placed([store.offset, store.value], places, scratch=total)
                    place = self.element(store.buffer, self.ready(offset), value.type)
                    self.line(f"{place} = {self.name(value)};")
