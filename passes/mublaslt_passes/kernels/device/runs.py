"""Writes the loops of a product along its depth.

A thread takes a run of positions at a time. They are spelled out one by one, and neighbouring loads
among them become one.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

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

# A statement that reads the named values.
Update = tuple[Callable[..., str], Sequence[Node]]
Updates = Callable[[Node], Iterator[Update]]


def _for_the_run(value: Node) -> Node:
    """Positions on one side of a boundary get the same test, so that their loads can be one."""
    if value.op != "negative":
        return value
    (distance,) = value.args
    step = math.gcd(*(factor for atoms, factor in indices.terms(distance).items() if atoms))
    return indices.negative(indices.quotient(distance, step))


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
        self.line(f'_Pragma("unroll {max(1, min(unrolled, MOST_UNROLLED // len(steps)))}")')
        with self.scope(f"for (u64 turn = {first}; turn < {count}; turn += {step})"):
            self.bind(counter, "turn")
            self.places.clear()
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
        is_whole = BITS[type] * len(parts) == VECTOR_BITS
        streams = (each.buffer for segment in self.products.segments for each in segment.streams)
        if guard is TRUE and is_whole and buffer in streams:
            self.line(f"const {pack} {name} = read_once({text});")
        elif guard is TRUE:
            self.line(f"const {pack} {name} = {text};")
        else:
            self.line(f"{pack} {name} = {{}}; if ({self.name(guard)}) {name} = {text};")
        for number, load in enumerate(parts):
            part = f"{name}.at[{number // per_word}]"
            self.places[self.lower(load)] = part, number % per_word * BITS[type]
            if per_word > 1:
                part = f"(({c_type(type)})({part} >> {number % per_word * BITS[type]}))"
            self.names[self.lower(load)] = part
