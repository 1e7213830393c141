"""Reads `linalg.softmax`, as the steps that define it."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import COLUMN, ONE, STEP, ZERO, Node
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.reductions import Reduction
from mublaslt_passes.kernels.reading.scalar_ops import settle
from mublaslt_passes.kernels.reading.values import Unsupported
from mublaslt_passes.kernels.tensors import Tensor, axes_of, extents_of


def read_softmax(block: Block) -> list[Tensor]:
    op = block.op
    if not len(op.results):
        raise Unsupported
    source = block.tensor(op.operands[0])
    shape, element = block.typed_shape(op.result, block.shape(source)), source.element
    axes, axis = axes_of(shape), ir.IntegerAttr(op.attributes["dimension"]).value
    others = (*axes[:axis], ZERO, *axes[axis + 1 :])

    def total(combiner: str, of: Tensor) -> Node:
        if shape[axis] is ONE:
            return of.at(axes)[0]
        is_last = indices.product(shape[axis + 1 :]) is ONE
        counter = indices.variable(COLUMN if is_last else STEP, shape[axis])
        terms = of.at((*axes[:axis], counter, *axes[axis + 1 :]))
        reduction = Reduction(
            extents_of(others), others, counter, (combiner,), terms, frozenset([of])
        )
        return reduction.split(block).define(block, element, None).at(others)[0]

    def settled(value: Node) -> Node:
        return settle(value, element, block.strict)

    shifted = settled(scalars.binary("subf", source.at(axes)[0], total("maximumf", source)))
    powers = block.define(shape, [settled(scalars.call("exp", shifted))], [source])
    shares = scalars.binary("divf", powers.at(axes)[0], total("addf", powers))
    return [block.define(shape, [settled(shares)], [powers])]
