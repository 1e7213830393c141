"""Supplies the bit mask that dReLU reads."""

from __future__ import annotations

import dataclasses
import inspect

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_passes.conversion.linalg_to_mublaslt.rewrite.arrays import ArrayBuilder
from mublaslt_passes.conversion.linalg_to_mublaslt.rewrite.scalars import empty_generic
from mublaslt_passes.conversion.linalg_to_mublaslt.rewrite.sizes import shape_sizes
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import as_value, build, constant, shape_of

_WORD_BITS, _WORD_BYTES = 128, 16
_GREATER, _GREATER_OR_NAN = 2, 9
_KEYWORDS = [name for name in inspect.signature(ops.matmul).parameters if name not in ("loc", "ip")]


def with_mask(forward: ops.MatmulOp, arrays: ArrayBuilder) -> ops.MatmulOp:
    """`forward` if it gives its ReLU's mask; else a call beside it that does."""
    if forward.epilogue.aux:
        return forward
    with ir.InsertionPoint(forward.operation), forward.location:
        settings = {name: getattr(forward, name) for name in _KEYWORDS}
        epilogue = dataclasses.replace(forward.epilogue, aux=True)
        settings.update(aux=_empty_mask(forward.d, arrays), epilogue=epilogue)
        return ops.matmul(**settings)


def packed_signs(values: ir.Value, passes_nan: bool, arrays: ArrayBuilder) -> ir.Value:
    """The mask of where `values` is above zero."""
    mask, shape = _empty_mask(values, arrays), shape_of(values)
    rank, element = len(shape), ir.ShapedType(values.type).element_type
    boolean, byte, word = map(ir.IntegerType.get_signless, (1, 8, 64))
    *row, column = map(ir.AffineDimExpr.get, range(rank))
    # Where rows fill the mask exactly, index maps reach each bit's element with no bounds check.
    is_exact = shape[-1] is not None and shape[-1] % _WORD_BITS == 0
    maps = [ir.AffineMap.get(rank, 0, [*row, column * 8 + bit]) for bit in range(8 * is_exact)]
    last = as_value(builder.add(shape_sizes(values)[-1], -1))
    identity = ir.AffineMap.get_identity(rank)
    op = empty_generic([values] * len(maps), [mask], [*maps, identity], ["parallel"] * rank)
    block = op.regions[0].blocks[0]
    with ir.InsertionPoint(block):
        zero = build("arith.constant", element, value=ir.FloatAttr.get(element, 0.0))
        test = ir.IntegerAttr.get(word, _GREATER_OR_NAN if passes_nan else _GREATER)
        bits = clear = constant(0, byte)
        for bit, value in enumerate(list(block.arguments)[:-1] or _extracted(values, last)):
            is_set = build("arith.cmpf", boolean, value, zero, predicate=test)
            weight = constant(1 << bit if bit < 7 else -128, byte)
            bits = builder.either(bits, build("arith.select", byte, is_set, weight, clear))
        ir.Operation.create("linalg.yield", [], [bits])
    return op.result


def _extracted(values: ir.Value, last: ir.Value) -> list[ir.Value]:
    """The eight elements of the current byte. Bits past the `last` column repeat it."""
    of_type, word = ir.ShapedType(values.type), ir.IntegerType.get_signless(64)
    *row, column = (
        build("linalg.index", last.type, dim=ir.IntegerAttr.get(word, loop))
        for loop in range(of_type.rank)
    )
    first = builder.product([column, 8])
    columns = (as_value(builder.add(first, bit)) for bit in range(8))
    clamped = (build("arith.minsi", last.type, column, last) for column in columns)
    return [build("tensor.extract", of_type.element_type, values, *row, at) for at in clamped]


def _empty_mask(like: ir.Value, arrays: ArrayBuilder) -> ir.Value:
    *shape, columns = shape_of(like)
    *sizes, width = shape_sizes(like)
    if columns is None:
        padded = as_value(builder.add(width, _WORD_BITS - 1))
        words = build("arith.divui", padded.type, padded, constant(_WORD_BITS))
        width = builder.product([words, _WORD_BYTES])
    else:
        width = columns = -(-columns // _WORD_BITS) * _WORD_BYTES
    return arrays.sized([*shape, columns], [*sizes, width], ir.IntegerType.get_signless(8))
