"""Supplies the bit mask that dReLU reads."""

from __future__ import annotations

import dataclasses
import inspect

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_passes import index_math
from mublaslt_passes.index_math import as_value, build, constant
from mublaslt_passes.matching.axes import shape_of
from mublaslt_passes.matching.rewrite.arrays import ArrayBuilder
from mublaslt_passes.matching.rewrite.scalars import empty_generic
from mublaslt_passes.matching.rewrite.sizes import shape_sizes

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
    """The mask of where `values` is above zero. Bits past the last column repeat it."""
    mask = _empty_mask(values, arrays)
    rank, element = len(shape_of(values)), ir.ShapedType(values.type).element_type
    index, byte, word = ir.IndexType.get(), *map(ir.IntegerType.get_signless, (8, 64))
    last = as_value(index_math.add(shape_sizes(values)[-1], -1))
    op = empty_generic([], [mask], [ir.AffineMap.get_identity(rank)], ["parallel"] * rank)
    with ir.InsertionPoint(op.regions[0].blocks[0]):
        *row, column = (
            build("linalg.index", index, dim=ir.IntegerAttr.get(word, n)) for n in range(rank)
        )
        first = index_math.product([column, 8])
        zero = build("arith.constant", element, value=ir.FloatAttr.get(element, 0.0))
        test = ir.IntegerAttr.get(word, _GREATER_OR_NAN if passes_nan else _GREATER)
        bits = clear = constant(0, byte)
        for bit in range(8):
            at = build("arith.minsi", index, as_value(index_math.add(first, bit)), last)
            value = build("tensor.extract", element, values, *row, at)
            is_set = build(
                "arith.cmpf", ir.IntegerType.get_signless(1), value, zero, predicate=test
            )
            weight = constant(1 << bit if bit < 7 else -128, byte)
            bits = index_math.either(bits, build("arith.select", byte, is_set, weight, clear))
        ir.Operation.create("linalg.yield", [], [bits])
    return op.result


def _empty_mask(like: ir.Value, arrays: ArrayBuilder) -> ir.Value:
    *shape, columns = shape_of(like)
    *sizes, width = shape_sizes(like)
    if columns is None:
        padded = as_value(index_math.add(width, _WORD_BITS - 1))
        words = build("arith.divui", padded.type, padded, constant(_WORD_BITS))
        width = index_math.product([words, _WORD_BYTES])
    else:
        width = columns = -(-columns // _WORD_BITS) * _WORD_BYTES
    return arrays.sized([*shape, columns], [*sizes, width], ir.IntegerType.get_signless(8))
