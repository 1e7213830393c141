"""Reads `linalg.softmax`, as the steps that define it."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.elements import ELEMENTS
from mublaslt_passes.kernels.algebra.nodes import COLUMN, ONE, STEP, ZERO, Node, node
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.reductions import Reduction
from mublaslt_passes.kernels.reading.scalar_ops import settle
from mublaslt_passes.kernels.reading.values import Unsupported
from mublaslt_passes.kernels.tensors import Tensor, axes_of, extents_of


def read_softmax(block: Block) -> list[Tensor]:
    op = block.op
    if not len(op.results):
        _update_memref(block)
        return []
    source = block.tensor(op.operands[0])
    shape, element = block.typed_shape(op.result, block.shape(source)), source.element
    axes, axis = axes_of(shape), ir.IntegerAttr(op.attributes["dimension"]).value
    others = (*axes[:axis], ZERO, *axes[axis + 1 :])

    def total(combiner: str, of: Tensor) -> Node:
        if shape[axis] is ONE:
            return of.at(axes)[0]
        is_last = indices.product(shape[axis + 1 :]) is ONE or block.keeps_rows_whole
        counter = indices.variable(COLUMN if is_last else STEP, shape[axis])
        terms = of.at((*axes[:axis], counter, *axes[axis + 1 :]))
        reduction = Reduction(
            extents_of(others), others, counter, (combiner,), terms, frozenset([of])
        )
        # The total of a long row is beyond a narrow type's range.
        wide = ELEMENTS[element.computed]
        return reduction.split(block).define(block, wide, None).at(others)[0]

    def settled(value: Node) -> Node:
        return settle(value, element, block.strict)

    shifted = settled(scalars.binary("subf", source.at(axes)[0], total("maximumf", source)))
    powers = block.define(shape, [settled(scalars.call("exp", shifted))], [source])
    operands = powers.at(axes)[0], total("addf", powers)
    shares = settle(scalars.binary("divf", *operands), element, block.is_exact(op))
    if block.is_decisive(op):
        (shares,) = scalars.exactly([shares], operands)
    return [block.define(shape, [shares], [powers])]


def _update_memref(block: Block) -> None:
    """One kernel, whose rows lie along the axis, since nothing may be stored on the way."""
    source, out = (block.tensor(operand) for operand in block.op.operands)
    if source.strides is None or out.strides is None or source.element != out.element:
        raise Unsupported
    for number, (a, b) in enumerate(zip(source.shape, out.shape, strict=True)):
        block.require_equal(a, b, f"the sizes on axis {number} disagree")
    axis = ir.IntegerAttr(block.op.attributes["dimension"]).value

    def axis_last(items: tuple[Node, ...]) -> tuple[Node, ...]:
        return (*items[:axis], *items[axis + 1 :], items[axis])

    shape = axis_last(block.shape(source))
    axes, column = axes_of(shape), indices.variable(COLUMN, shape[-1])

    def score(position: Node) -> Node:
        return source.at((*axes[:axis], position, *axes[axis:-1]))[0]

    def total(combiner: str, term: Node) -> Node:
        return term if column is ZERO else node("reduce", term.type, (term,), combiner)

    def power(position: Node) -> Node:
        shifted = scalars.binary("subf", score(position), total("maximumf", score(column)))
        shifted = settle(shifted, out.element, block.strict)
        return settle(scalars.call("exp", shifted), out.element, block.strict)

    shares = scalars.binary("divf", power(axes[-1]), total("addf", power(column)))
    result = block.add(Tensor(shape, out.element, axes=axes, parts=(shares,)))
    block.updates.append([(result, Tensor(shape, out.element, out.value, axis_last(out.strides)))])
