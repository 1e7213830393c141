"""Writes the loops of a product along its depth.

A thread takes a run of positions at a time. They are spelled out one by one, and neighbouring loads
among them become one.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    node,
    ordered,
)
from mublaslt_passes.kernels.device.expressions import c_type
from mublaslt_passes.kernels.device.values import ValueWriter
from mublaslt_passes.kernels.kernel import Kernel
from mublaslt_passes.kernels.products.problem import Products

VECTOR_BITS = 128
MOST_UNROLLED = 512  # Statements.
_MOST_WORDS_AHEAD = 24  # Registers of a thread.

# A statement that reads the named values.
Update = tuple[Callable[..., str], Sequence[Node]]
Updates = Callable[[Node], Iterator[Update]]


def dividing(size: int, most: int) -> int:
    """The largest power of two, up to `most`, that divides `size`."""
    return math.gcd(size, 1 << max(most, 1).bit_length() - 1)


def _for_the_run(value: Node) -> Node:
    """Positions on one side of a boundary get the same test, so that their loads can be one."""
    if value.op != "negative":
        return value
    (distance,) = value.args
    step = math.gcd(*(factor for atoms, factor in indices.terms(distance).items() if atoms))
    return indices.negative(indices.quotient(distance, step))


class _Vector(NamedTuple):
    """Loads of neighbouring elements, as one."""

    buffer: Node
    start: Node
    guard: Node
    parts: tuple[Node, ...]

    @property
    def type(self) -> str:
        return self.parts[0].type

    @property
    def bits(self) -> int:
        return BITS[self.type] * len(self.parts)

    @property
    def words(self) -> int:
        return -(-self.bits // 32)

    @property
    def per_word(self) -> int:
        """Narrow elements travel in words, or each would take a register of its own."""
        return 32 // BITS[self.type] if BITS[self.type] < 32 <= self.bits else 1

    @property
    def pack(self) -> str:
        element = "u32" if self.per_word > 1 else c_type(self.type)
        return f"Pack<{element}, {len(self.parts) // self.per_word}>"


# Writes one trip of a loop. It is given the names of the vectors that are loaded already.
_Trip = Callable[[Mapping[_Vector, str]], None]


def _vectors(loads: Sequence[Node]) -> Iterator[_Vector]:
    """Each aligned run of neighbours is one. A load whose place needs another load is in none."""
    runs: dict[tuple[Node, Node, Node], dict[int, Node]] = defaultdict(dict)
    for load in loads:
        buffer, offset, guard = load.args
        shift = indices.terms(offset).get((), 0)
        runs[buffer, indices.minus(offset, shift), guard][shift] = load
    for (buffer, base, guard), left in runs.items():
        if any(n.op == "load" and n.depends & COLUMN for n in ordered([base, guard])):
            continue
        bits = BITS[next(iter(left.values())).type]
        width = math.gcd(VECTOR_BITS // bits, *indices.terms(base).values())
        while width:
            for first in sorted(shift for shift in left if shift % width == 0):
                if all(first + n in left for n in range(width)):
                    parts = tuple(left.pop(first + n) for n in range(width))
                    yield _Vector(buffer, plus(base, first), guard, parts)
            width //= 2


class RunWriter(ValueWriter):
    def __init__(self, products: Products, strict: bool) -> None:
        super().__init__(Kernel(ONE, ONE, products.stores, in_place=False), strict)
        self.products = products
        self.places: dict[Node, tuple[str, int]] = {}
        """The register that holds each load of a vector, and its first bit there."""
        self._numbers = itertools.count(4)

    def _named(self, text: str, extent: int) -> Node:
        variable = node("variable", "i64", (index(extent),), (ROW, next(self._numbers)))
        self.names[variable] = self.declare("i64", text, False)
        return variable

    def _sweep(
        self, member: str, team: int, run: int, updates: Updates, stride: int, unrolled: int
    ) -> None:
        """The loop comes twice: for operands that turn out not to be aligned, it takes no runs.

        The updates for a position cover `stride` positions.
        """
        loads = [n for _, values in updates(self.products.position) for n in ordered(values)]
        buffers = dict.fromkeys(self.names[n] for n in loads if n.op == "word" and n.type == "ptr")
        addresses = " | ".join(f"(u64){name}" for name in buffers) or "0"
        with self.scope(f"if (({addresses}) % {VECTOR_BITS // 8} == 0)"):
            self._loop(member, team, range(0, run, stride), updates, unrolled, True)
        with self.scope("else"):
            self._loop(member, team, range(0, stride, stride), updates, 1, False)

    def _loop(
        self,
        member: str,
        team: int,
        run: range,
        updates: Updates,
        unrolled: int,
        is_aligned: bool,
    ) -> None:
        chunks = self.products.depth // run.stop
        # With whole trips, the loads of several are a constant apart, and start together.
        count, first, step = (chunks, member, team) if chunks % team else (chunks // team, "0", 1)
        counter = node("variable", "i64", (index(count),), (COLUMN, next(self._numbers)))
        chunk = counter if chunks % team else plus(times(counter, team), self._named(member, team))
        known: dict[Node, Node] = {}
        steps = [
            (statement, scalars.rewrite(values, known, _for_the_run))
            for n in run
            for statement, values in updates(plus(times(chunk, run.stop), n))
        ]
        roots = [value for _, values in steps for value in values]
        self.hoist(roots, COLUMN)
        unrolled = max(1, min(unrolled, MOST_UNROLLED // len(steps)))
        loads = [n for n in ordered(roots) if n.op == "load" and n.depends & COLUMN]
        vectors = list(_vectors(loads)) if is_aligned else []

        def trip(loaded: Mapping[_Vector, str]) -> None:
            self.places.clear()
            for vector in vectors:
                self._name_parts(vector, loaded.get(vector) or self._load(vector))
            for statement, values in steps:
                self.line(statement(*map(self.name, values)))

        # The loops over weights let the next kernel start shortly before they end. Any earlier,
        # its blocks would crowd onto the few idle multiprocessors.
        has_several_whole_trips = count > 1 and not chunks % team
        streamed = list(filter(self._is_streamed, vectors)) if has_several_whole_trips else []
        words = sum(each.words for each in streamed)
        if streamed and self._is_mostly_decoding and words <= _MOST_WORDS_AHEAD:
            self._one_trip_ahead(counter, streamed, trip)
        elif streamed and count % min(count, unrolled) == 0:
            self._in_batches(counter, min(count, unrolled), trip)
        else:
            self.line(f'_Pragma("unroll {unrolled}")')
            with self.scope(f"for (u64 turn = {first}; turn < {count}; turn += {step})"):
                self.bind(counter, "turn")
                trip({})

    @property
    def _is_mostly_decoding(self) -> bool:
        return False

    def _is_streamed(self, vector: _Vector) -> bool:
        streams = (each for segment in self.products.segments for each in segment.streams)
        return vector.guard is TRUE and any(vector.buffer is each.buffer for each in streams)

    def _in_batches(self, counter: Node, size: int, trip: _Trip) -> None:
        count = counter.args[0].attr
        self.line('_Pragma("unroll 1")')
        with self.scope(f"for (u64 turn = 0; turn < {count}; turn += {size})"):
            self.line(f"if (turn + {size} == {count}) let_next_kernel_start();")
            with self.scope(f"UNROLL for (u32 trip = 0; trip < {size}; ++trip)"):
                self.bind(counter, "(turn + trip)")
                trip({})

    def _one_trip_ahead(self, counter: Node, streamed: Sequence[_Vector], trip: _Trip) -> None:
        """A trip's weights are on their way while those before them are decoded.

        If several trips' loads started together, no thread could decode until most had come.
        """
        last = counter.args[0].attr - 1
        registers = {vector: self.fresh("ahead") for vector in streamed}
        for vector, name in registers.items():
            self.line(f"{vector.pack} {name};")

        def load(turn: str) -> None:
            with self.scope(""):
                self.bind(counter, turn)
                for vector, name in registers.items():
                    self.line(f"{name} = {self._load(vector)};")

        load("0ull")
        self.line('_Pragma("unroll 1")')
        with self.scope(f"for (u64 turn = 0; turn < {last}; ++turn)"):
            with self.scope(""):
                self.bind(counter, "turn")
                trip(registers)
            load("(turn + 1)")
        self.line("keep_loads_above();")
        self.line("let_next_kernel_start();")
        self.bind(counter, f"{last}ull")
        trip(registers)

    def _load(self, vector: _Vector) -> str:
        name, pack = self.fresh("v"), vector.pack
        first = self.element(vector.buffer, self.ready(vector.start), vector.type)
        text = f"*(const {pack} *)&{first}"
        if vector.guard is not TRUE:
            self.line(f"{pack} {name} = {{}}; if ({self.name(vector.guard)}) {name} = {text};")
        elif vector.bits == VECTOR_BITS and self._is_streamed(vector):
            self.line(f"const {pack} {name} = read_once({text});")
        else:
            self.line(f"const {pack} {name} = {text};")
        return name

    def _name_parts(self, vector: _Vector, name: str) -> None:
        for number, load in enumerate(map(self.lower, vector.parts)):
            word, within = divmod(number, vector.per_word)
            part, shift = f"{name}.at[{word}]", within * BITS[load.type]
            self.places[load] = part, shift
            is_whole = vector.per_word == 1
            self.names[load] = part if is_whole else f"(({c_type(load.type)})({part} >> {shift}))"
