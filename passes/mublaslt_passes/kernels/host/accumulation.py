"""Writes a loop that carries values, and keeps the long sums among them accurate."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from mublaslt_passes.kernels.algebra.nodes import Node
from mublaslt_passes.kernels.writer import SUM_BLOCK

if TYPE_CHECKING:
    from mublaslt_passes.kernels.host.values import ValueWriter

# Takes the names of the counter and of the values so far, and writes the next values.
Step = Callable[[str, Sequence[str]], Sequence[str]]


class Accumulation:
    def __init__(self, writer: ValueWriter, inits: Sequence[Node], wide: bool, step: Step) -> None:
        self._writer, self._inits, self._wide, self._step = writer, inits, wide, step
        self._types = [writer.typed(init.type, wide) for init in inits]

    def run(self, bounds: tuple[str, str], long_sums: Sequence[int]) -> list[str]:
        """The names of the final values. `long_sums` are positions among them."""
        starts = [self._writer.operand(init, self._wide) for init in self._inits]
        return self._blocks(bounds, starts, long_sums) if long_sums else self._loop(bounds, starts)

    def _loop(self, bounds: tuple[str, str], starts: Sequence[str]) -> list[str]:
        writer, counter = self._writer, self._writer.fresh("%k")
        header, name, carried = writer.loop_header(counter, bounds, starts, self._types)
        with writer.loop(header):
            writer.end_loop(self._step(counter, carried), self._types)
        return [f"{name}#{number}" for number in range(len(starts))]

    def _blocks(
        self, bounds: tuple[str, str], starts: Sequence[str], sums: Sequence[int]
    ) -> list[str]:
        """Errors are worked out only between blocks, so a row of one block pays two additions."""
        writer, count = self._writer, len(starts)
        zeros = {n: self._constant(n, -0.0) for n in sums}
        sum_types = [self._types[n] for n in sums]
        # The values, what each sum has lost, and where the block starts.
        types = [*self._types, *sum_types, "i64"]
        names, result = [writer.fresh("%c") for _ in types], writer.fresh("%v")
        initial = zip(names, [*starts, *zeros.values(), bounds[0]], strict=True)
        # After a block: the values, each sum's former total and added term, and where it ends.
        after_types = [*self._types, *sum_types, *sum_types, "i64"]
        header = (
            f"{result}:{len(after_types)} = scf.while "
            f"({', '.join(f'{name} = {start}' for name, start in initial)}) : "
            f"({', '.join(types)}) -> ({', '.join(after_types)})"
        )
        with writer.scope(header):
            *carried, first = names
            last = writer.emit(f"arith.addi {first}, {writer.constant('i64', SUM_BLOCK)} : i64")
            last = writer.emit(f"arith.minsi {last}, {bounds[1]} : i64")
            values = self._loop((first, last), [zeros.get(n, carried[n]) for n in range(count)])
            terms = []
            for n, error in zip(sums, carried[count:], strict=True):
                terms.append(self._binary("addf", n, values[n], error))
                values[n] = self._binary("addf", n, carried[n], terms[-1])
            more = writer.emit(f"arith.cmpi slt, {last}, {bounds[1]} : i64")
            passed = ", ".join([*values, *(carried[n] for n in sums), *terms, last])
            writer.line(f"scf.condition({more}) {passed} : {', '.join(after_types)}")
        with writer.scope("do"):
            names = [writer.fresh("%c") for _ in after_types]
            arguments = (f"{name}: {type}" for name, type in zip(names, after_types, strict=True))
            writer.line(f"^between({', '.join(arguments)}):")
            steps = zip(sums, names[count:], names[count + len(sums) :], strict=False)
            errors = [self._lost(n, former, term, names[n]) for n, former, term in steps]
            writer.end_loop([*names[:count], *errors, names[-1]], types)
        return [f"{result}#{number}" for number in range(count)]

    def _lost(self, number: int, former: str, term: str, total: str) -> str:
        """What rounding took from `former + term`. A total that is not finite has lost nothing."""
        writer, type = self._writer, self._types[number]
        lost = self._binary("subf", number, term, self._binary("subf", number, total, former))
        size, infinity = writer.emit(f"math.absf {lost} : {type}"), self._constant(number, math.inf)
        is_finite = writer.emit(f"arith.cmpf olt, {size}, {infinity} : {type}")
        operands = f"{is_finite}, {lost}, {self._constant(number, 0.0)}"
        return writer.emit(f"arith.select {operands} : {writer.typed('i1', self._wide)}, {type}")

    def _binary(self, op: str, number: int, a: str, b: str) -> str:
        return self._writer.emit(f"arith.{op} {a}, {b} : {self._types[number]}")

    def _constant(self, number: int, value: float) -> str:
        return self._writer.constant(self._inits[number].type, value, self._wide)
