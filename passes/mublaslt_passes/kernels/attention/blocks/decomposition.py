"""Replaces one `mublaslt.attention` by loops over blocks, or by a single block."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_dialect.ops import AttentionOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size, shaped
from mublaslt_passes.ir.builder.control import repeat, shared_empty
from mublaslt_passes.ir.builder.scalars import Scalar, literal
from mublaslt_passes.ir.builder.snippet import Array, Loop
from mublaslt_passes.kernels.attention.blocks import tiling
from mublaslt_passes.kernels.attention.blocks.key_range import KeyRange
from mublaslt_passes.kernels.attention.blocks.operands import (
    DEPTH,
    KEYS,
    QUERIES,
    WIDTH,
    Operands,
)
from mublaslt_passes.report.amendments import answer_for, records_of
from mublaslt_passes.target.decomposition.product import layouts


def decompose(op: AttentionOp, most_scores: int, uses_tf32: bool, may_skip: bool) -> None:
    """No block has more than `most_scores` scores, unless one row has."""
    with ir.InsertionPoint(op), op.location:
        _Decomposition(op, most_scores, uses_tf32).run(may_skip)


class _Decomposition:
    def __init__(self, op: AttentionOp, most_scores: int, uses_tf32: bool) -> None:
        self._op, self._most_scores, self._uses_tf32 = op, most_scores, uses_tf32
        self._operands = Operands(op)
        self._code = self._operands.code
        self._shape = [self._code.sizes[axis] for axis in self._operands.scores]
        self._lengths: dict[str, Size] = {}

    def run(self, may_skip: bool) -> None:
        operands, code = self._operands, self._code
        if tiling.is_one_block(self._shape, self._most_scores):
            code.replace(self._op, [self._block(operands.out)])
            return
        lengths = tiling.block_lengths(self._shape, self._most_scores)
        self._lengths = {
            axis: length
            for axis, length in zip(operands.scores, lengths, strict=False)
            if not (isinstance(length, int) and length == code.sizes[axis])
        }
        self._range = KeyRange(self._op, operands)
        if not may_skip:
            self._range.axes = []
        # The blocks that have the same masks are innermost, and share one range of keys.
        outer = [axis for axis in self._range.axes if axis == KEYS or axis in self._lengths]
        inner = [axis for axis in self._lengths if axis not in outer]
        out = operands.out
        if code.on_tensors:
            out = shared_empty(code, out.element, out.axes)
        out = self._loops([*outer, *inner], out)
        if code.on_tensors:
            out = dataclasses.replace(out, value=shaped.cast(out.value, self._op.out.type))
        code.replace(self._op, [out])

    def _loops(self, axes: Sequence[str], out: Array) -> Array:
        operands = self._operands
        if not axes:
            return self._block_into(out)
        axis, *inner = axes
        if axis == KEYS:
            operands.narrow(KEYS, *self._visible_keys())
            return self._loops(inner, out)
        size, length = self._code.sizes[axis], self._lengths[axis]
        is_even = isinstance(length, int) and (
            length == 1 or (isinstance(size, int) and size % length == 0)
        )

        def step(start: Scalar, carried: Array) -> Array:
            own = length if is_even else tiling.smaller(length, (Scalar(size) - start).value)
            operands.narrow(axis, start.value, own)
            return self._loops(inner, carried)

        return repeat(self._code, Scalar(size), length, out, step)

    def _visible_keys(self) -> list[Size]:
        # A small problem would lose more by waiting for its range than it could save.
        is_large = builder.compare("ugt", builder.product(self._shape), self._most_scores)
        waits = builder.both(is_large, builder.build("mublaslt.may_wait", is_large.type))
        choice = builder.create("scf.if", [ir.IndexType.get()] * 2, waits, regions=2)
        with ir.InsertionPoint(choice.regions[0].blocks.append()):
            with self._code.scope():
                visible = self._range.compute()
            builder.do("scf.yield", *visible)
        with ir.InsertionPoint(choice.regions[1].blocks.append()):
            builder.do("scf.yield", 0, self._shape[-1])
        return list(choice.results)

    def _block_into(self, out: Array) -> Array:
        operands = self._operands
        block = self._block(operands.part(out))
        if operands.is_whole(out):
            return block
        if not self._code.on_tensors:
            return out
        whole = shaped.insert_slice(block.value, out.value, *operands.ranges(out))
        return dataclasses.replace(out, value=whole)

    def _block(self, out: Array) -> Array:
        operands, code = self._operands, self._code
        query, key, value = map(operands.part, (operands.query, operands.key, operands.value))
        # A product that was not converted has no record, and then each call answers for both.
        records = records_of(self._op)
        first, second = (records[:1], records[1:]) if len(records) == 2 else (records, records)
        scores = code.empty("f32", operands.scores)
        scores = self._multiply(query, key, scores, (QUERIES, DEPTH, KEYS), first)
        weights = self._softmax(self._changed(scores), value.element)
        if out.element in (value.element, "f32"):
            return self._multiply(weights, value, out, (QUERIES, KEYS, WIDTH), second)
        sums = code.empty("f32", out.axes)
        sums = self._multiply(weights, value, sums, (QUERIES, KEYS, WIDTH), second)
        return code.compute(out, lambda loop: loop.read(sums))

    def _multiply(
        self, a: Array, b: Array, out: Array, roles: Sequence[str], records: Sequence[int]
    ) -> Array:
        """`roles` are the axes that are M, K and N."""
        batch, names = self._operands.batch, dict(zip(roles, "mkn", strict=True))
        a, b = (Array(x.value, tuple(names.get(axis, axis) for axis in x.axes)) for x in (a, b))
        order = [out.axes.index(axis) for axis in (*batch, roles[0], roles[2])]
        compute = "f32_fast_tf32" if self._uses_tf32 and a.element == "f32" else None
        call = ops.matmul(
            a.value, b.value, out.value, permute_d=order, compute=compute, **layouts(a, b, batch)
        )
        answer_for(call, records)
        return out.after(call)

    def _changed(self, scores: Array) -> Array:
        operands = self._operands
        extras = [operands.part_of_extra(x) if isinstance(x, Array) else x for x in operands.extras]

        def change(loop: Loop, score: Scalar) -> Scalar:
            arguments = [score.value, *(operands.position(loop, x).value for x in operands.scores)]
            arguments += [loop.read(x).value if isinstance(x, Array) else x for x in extras]
            return Scalar(_inlined(self._op, arguments))

        return self._code.generic(scores, change)

    def _softmax(self, scores: Array, element: str) -> Array:
        code, rows = self._code, scores.axes[:-1]
        lowest = code.map("f32", rows, lambda _: literal(-math.inf, "f32"))
        peaks = code.maxima(lowest, [KEYS], lambda loop: loop.read(scores))
        powers = code.generic(scores, lambda loop, x: (x - loop.read(peaks)).apply("math.exp"))
        zeros = code.zeros("f32", rows)
        totals = code.generic(zeros, lambda loop, total: total + loop.read(powers), [KEYS])

        def weight(loop: Loop) -> Scalar:
            share = loop.read(powers) / loop.read(totals)
            if not self._op.zero_masked_rows:
                return share
            return share.where(loop.read(peaks).compare("une", -math.inf), 0)

        return code.map(element, scores.axes, weight)


def _inlined(op: AttentionOp, arguments: Sequence[ir.Value]) -> ir.Value:
    """Builds what the region yields for `arguments`."""
    copy = op.operation.clone().operation
    body = copy.regions[0].blocks[0]
    for parameter, argument in zip(body.arguments, arguments, strict=True):
        parameter.replace_all_uses_with(argument)
    *steps, terminator = body.operations
    for step in steps:
        step.move_before(copy)
    result = terminator.operands[0]
    copy.erase()
    return result
