"""Supplies the bit mask that dReLU reads."""

from __future__ import annotations

import dataclasses
import inspect

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_dialect.interfaces import copy_annotations
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import as_value, shape_of, shaped
from mublaslt_passes.ir.builder.scalars import Scalar, literal

from .sizes import shape_sizes

_WORD_BITS, _WORD_BYTES = 128, 16
_KEYWORDS = [name for name in inspect.signature(ops.matmul).parameters if name not in ("loc", "ip")]


def with_mask(forward: ops.MatmulOp) -> ops.MatmulOp:
    """`forward` if it gives its ReLU's mask; else a call beside it that does."""
    if forward.epilogue.aux:
        return forward
    with ir.InsertionPoint(forward.operation), forward.location:
        settings = {name: getattr(forward, name) for name in _KEYWORDS}
        epilogue = dataclasses.replace(forward.epilogue, aux=True)
        settings.update(aux=_empty_mask(forward.d), epilogue=epilogue)
        masked = ops.matmul(**settings)
    copy_annotations(forward.operation, masked.operation)
    return masked


def packed_signs(values: ir.Value, passes_nan: bool) -> ir.Value:
    """The mask of where `values` is above zero."""
    mask, shape = _empty_mask(values), shape_of(values)
    rank = len(shape)
    *row, column = map(ir.AffineDimExpr.get, range(rank))
    # Where rows fill the mask exactly, index maps reach each bit's element with no bounds check.
    is_exact = shape[-1] is not None and shape[-1] % _WORD_BITS == 0
    maps = [ir.AffineMap.get(rank, 0, [*row, column * 8 + bit]) for bit in range(8 * is_exact)]
    last = as_value(builder.add(shape_sizes(values)[-1], -1))
    identity = ir.AffineMap.get_identity(rank)
    op = shaped.generic([values] * len(maps), [mask], [*maps, identity])
    block = op.regions[0].blocks[0]
    with ir.InsertionPoint(block):
        zero = Scalar(builder.constant(0, values.type.element_type))
        bits = clear = literal(0, "i8")
        for bit, value in enumerate(list(block.arguments)[:-1] or _extracted(values, last)):
            is_set = Scalar(value).compare("ugt" if passes_nan else "ogt", zero)
            bits |= literal(1 << bit if bit < 7 else -128, "i8").where(is_set, clear)
        builder.do("linalg.yield", bits.value)
    return op.result


def _extracted(values: ir.Value, last: ir.Value) -> list[ir.Value]:
    """The eight elements of the current byte. Bits past the `last` column repeat it."""
    *row, column = map(builder.loop_index, range(values.type.rank))
    first = builder.product([column, 8])
    columns = (builder.arith("minsi", builder.add(first, bit), last) for bit in range(8))
    return [builder.element_at(values, *row, at) for at in columns]


def _empty_mask(like: ir.Value) -> ir.Value:
    *shape, columns = shape_of(like)
    *sizes, width = shape_sizes(like)
    if columns is None:
        words = builder.arith("divui", builder.add(width, _WORD_BITS - 1), _WORD_BITS)
        width = builder.product([words, _WORD_BYTES])
    else:
        width = columns = -(-columns // _WORD_BITS) * _WORD_BYTES
    of_type = shaped.array_type([*shape, columns], ir.IntegerType.get_signless(8))
    return shaped.empty_of(of_type, [*sizes, width])
