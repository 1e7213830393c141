"""Replaces a group of products by one on their concatenated weights."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_dialect.attributes import Epilogue
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.report.amendments import answer_for, records_of
from mublaslt_passes.transforms.siblings.join.sources import ops_to_hoist

KEPT = ("alpha", "transpose_a", "transpose_b", "permute_a", "compute", "fast_accum")


def width_of(op: MatmulOp) -> int:
    return int(op.b.type.shape[0 if op.transpose_b else 1])


def join(group: Sequence[MatmulOp], once: bool) -> None:
    first = group[0]
    for op in group[1:]:
        for source in ops_to_hoist(op, first) or ():
            source.move_before(first)
    with ir.InsertionPoint(first):
        b, bias = _joined_weights(group, once)
        rows = builder.sizes_of(first.d)[:-1]
        widths = [width_of(op) for op in group]
        out = shaped.empty([*rows, sum(widths)], first.d.type.element_type)
        epilogue = Epilogue(bias=bias is not None, activation=first.epilogue.activation)
        keywords = {name: getattr(first, name) for name in KEPT}
        joined = ops.matmul(first.a, b, out, bias=bias, epilogue=epilogue, **keywords)
        answer_for(joined, [record for op in group for record in records_of(op)])
        starts = itertools.accumulate(widths, initial=0)
        parts = [
            _columns_of(joined.result, rows, *each) for each in zip(starts, widths, strict=False)
        ]
    for op, part in zip(group, parts, strict=True):
        builder.replace(op, part)


def _joined_weights(group: Sequence[MatmulOp], once: bool) -> tuple[ir.Value, ir.Value | None]:
    weights, axis = [op.b for op in group], 0 if group[0].transpose_b else 1
    given = [op.bias for op in group if op.bias is not None]
    if not given:
        return _concat(weights, axis), None
    element = given[0].type.element_type
    biases = [
        op.bias or builder.constant(0, shaped.array_type([width_of(op)], element)) for op in group
    ]
    if once or element != weights[0].type.element_type:
        return _concat(weights, axis), _concat(biases, 0)
    # In one buffer the two take one kernel. The region keeps its slices from being fused into it.
    count = sum(math.prod(each.type.shape) for each in weights)
    columns = sum(map(width_of, group))
    both_type = shaped.array_type([count + columns], element)
    both = builder.create("scf.execute_region", [both_type], regions=1)
    with ir.InsertionPoint(both.regions[0].blocks.append()):
        b = _concat(weights, axis)
        builder.do("scf.yield", _concat([shaped.collapse_shape(b, [[0, 1]]), *biases], 0))
    b = shaped.expand_shape(_columns_of(both.result, [], 0, count), [[0, 1]], b.type)
    return b, _columns_of(both.result, [], count, columns)


def _concat(pieces: Sequence[ir.Value], axis: int) -> ir.Value:
    shape = list(pieces[0].type.shape)
    shape[axis] = sum(piece.type.shape[axis] for piece in pieces)
    return builder.build("tensor.concat", shaped.retyped(pieces[0], shape), *pieces, dim=axis)


def _columns_of(source: ir.Value, rows: Sequence[builder.Size], start: int, count: int) -> ir.Value:
    """A slice along the last axis. `rows` are the sizes of the others."""
    return shaped.extract_slice(source, [*[0] * len(rows), start], [*rows, count])
