"""The range of keys that the masks leave to a block."""

from __future__ import annotations

from collections.abc import Callable

from mlir import ir

from mublaslt_dialect.ops import AttentionOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size
from mublaslt_passes.ir.builder.control import on_host
from mublaslt_passes.ir.builder.scalars import Scalar
from mublaslt_passes.ir.builder.snippet import Array, Loop
from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.elements import ELEMENTS
from mublaslt_passes.kernels.algebra.nodes import AXIS, ZERO, Node, node, ordered
from mublaslt_passes.kernels.attention.blocks import tiling
from mublaslt_passes.kernels.attention.blocks.operands import KEYS, Operands
from mublaslt_passes.kernels.attention.finding.ir_writer import IrWriter, is_writable, leaves_of
from mublaslt_passes.kernels.attention.scores import (
    FAINT,
    cautious_effect,
    faint_for,
    masks_of,
    raw_score,
)
from mublaslt_passes.kernels.reading import values
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.body import Body, index_scalar

# A range ends on one of so many marks, since each length is a plan of the library's.
_MARKS = 16
_KEYS_BETWEEN_MARKS = 64


class KeyRange:
    """`axes` are those along which the masks change. Without any, no key can be skipped."""

    def __init__(self, op: AttentionOp, operands: Operands) -> None:
        self._operands = operands
        self._positions: dict[Node, str] = {}
        self._arrays: dict[Node, Array] = {}
        self.axes: list[str] = []
        try:
            score = self._read(op)
        except values.Unsupported:
            return
        faint = faint_for(operands.query.element)
        self._effect = masks_of(score, faint).effect
        # A faint key counts for nothing only beside a key that is far above it.
        self._cautious_effect = cautious_effect(score, faint)
        if not all(map(is_writable, ordered([self._effect, self._cautious_effect]))):
            return
        self._leaves = [*leaves_of(self._effect), *leaves_of(self._cautious_effect)]
        moving = {self._positions[leaf] for leaf in self._leaves if leaf in self._positions}
        for array in (self._arrays[leaf] for leaf in self._leaves if leaf in self._arrays):
            moving |= set(array.axes) - array.broadcast
        if KEYS in moving:
            self.axes = [axis for axis in operands.scores if axis in moving]

    def _read(self, op: AttentionOp) -> Node:
        block, operands = Block(strict=False, decisive=frozenset()), self._operands
        block.op = op.operation
        places = {}
        for number, axis in enumerate(operands.scores):
            size = operands.code.sizes[axis]
            is_static = isinstance(size, int)
            extent = indices.index(size) if is_static else node("size", "i64", (), (size, None))
            places[axis] = indices.variable(AXIS, extent, number)
        self._positions = {place: axis for axis, place in places.items() if place.depends}
        arguments = [values.Scalar(ELEMENTS["f32"], (raw_score(),))]
        arguments += map(index_scalar, places.values())
        for extra in operands.extras:
            if not isinstance(extra, Array):
                arguments.append(block.scalar(extra))
                continue
            tensor = block.tensor(extra.value)
            (read,) = tensor.at([ZERO if x in extra.broadcast else places[x] for x in extra.axes])
            self._arrays[read] = extra
            arguments.append(values.Scalar(tensor.element, (read,)))
        (score,) = Body(block, [], is_exact=True).run(op.regions[0], arguments)
        return score.node

    def compute(self) -> list[Size]:
        """The first key and the number of keys, which is not 0. The host waits for them."""
        code, rows = self._operands.code, self.axes[:-1]
        keys = code.sizes[KEYS]
        parts = {
            leaf: self._operands.part_of_extra(array)
            for leaf, array in self._arrays.items()
            if leaf in self._leaves
        }

        def effect(loop: Loop, expression: Node) -> Scalar:
            def leaf(value: Node) -> ir.Value:
                if value in parts:
                    return loop.read(parts[value]).value
                if value in self._positions:
                    return self._operands.position(loop, self._positions[value]).value
                return value.attr[0]

            return Scalar(IrWriter(leaf).value(expression))

        def for_visible(loop: Loop, number: Scalar) -> Scalar:
            return number.to("i64").where(effect(loop, self._effect).compare("sgt", FAINT), 0)

        def largest(element: str, term: Callable[[Loop], Scalar]) -> Array:
            return self._maxima(code.zeros(element, rows), term)

        # Each end is the number of keys from there to the opposite end of the row.
        ends = [
            largest("i64", lambda loop: for_visible(loop, Scalar(keys) - loop.index(KEYS))),
            largest("i64", lambda loop: for_visible(loop, loop.index(KEYS) + 1)),
        ]
        strongest = largest("i32", lambda loop: effect(loop, self._cautious_effect))

        def furthest(end: Array) -> Size:
            def of_row(loop: Loop) -> Scalar:
                # Where all that a row has are faint keys, they share its weight.
                is_faint = loop.read(strongest).compare("eq", FAINT)
                return Scalar(keys).to("i64").where(is_faint, loop.read(end))

            return builder.as_index(on_host(code.maxima(code.zeros("i64", ()), rows, of_row)).value)

        return _on_marks(tiling.difference(keys, furthest(ends[0])), furthest(ends[1]), keys)

    def _maxima(self, start: Array, term: Callable[[Loop], Scalar]) -> Array:
        """Over the keys. No operand need have that axis, so an unread one gives its size."""
        code = self._operands.code
        ruler = code.empty("i8", [KEYS])

        def measured(loop: Loop) -> Scalar:
            loop.read(ruler)
            return term(loop)

        return code.maxima(start, [KEYS], measured)


def _on_marks(first: Size, end: Size, keys: Size) -> list[Size]:
    step = tiling.rounded_up(tiling.ceil_quotient(keys, _MARKS), _KEYS_BETWEEN_MARKS)
    first = tiling.smaller(first, builder.add(keys, -1))
    first = builder.product([tiling.quotient(first, step), step])
    end = tiling.rounded_up(tiling.larger(end, builder.add(first, 1)), step)
    return [first, tiling.difference(tiling.smaller(end, keys), first)]
