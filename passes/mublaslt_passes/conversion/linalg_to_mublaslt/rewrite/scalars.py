"""Turns expressions back into ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mlir import ir

from mublaslt_passes.conversion.linalg_to_mublaslt.read.expression import Node, ancestry
from mublaslt_passes.ir import builder, elements


class Bound(NamedTuple):
    """An operand of a generic. In the body, an input's element is `node`; an output gets `node`."""

    node: Node
    value: ir.Value
    index: ir.AffineMap


def number_attribute(number: complex, of_type: ir.Type) -> ir.Attribute:
    if isinstance(of_type, ir.FloatType):
        return ir.FloatAttr.get(of_type, float(number.real))
    return ir.IntegerAttr.get(of_type, int(number.real))


def emit(nodes: Sequence[Node], known: Mapping[Node, ir.Value]) -> list[ir.Value]:
    """Builds `nodes` from `known` at the current insertion point."""
    values = dict(known)
    for node in ancestry(nodes, stop=known):
        if node not in values:
            values[node] = _emit_one(node, [values[arg] for arg in node.args])
    return [values[node] for node in nodes]


def _emit_one(node: Node, args: list[ir.Value]) -> ir.Value:
    if node.kind == "scalar":
        assert node.value is not None
        return node.value
    of_type = ir.Type.parse(node.type)
    if node.kind == "load":
        assert node.value is not None and not node.layout
        return builder.build("tensor.extract", of_type, node.value)
    if node.kind != "constant":
        return builder.build(node.name, of_type, *args, **node.attributes)
    if not elements.is_complex(node.type):
        value = number_attribute(node.constant, of_type)
        return builder.build("arith.constant", of_type, value=value)
    part = ir.ComplexType(of_type).element_type
    parts = [number_attribute(x, part) for x in (node.constant.real, node.constant.imag)]
    return builder.build("complex.constant", of_type, value=ir.ArrayAttr.get(parts))


def generic(
    inputs: Sequence[Bound], outputs: Sequence[Bound], total: Node | None = None
) -> list[ir.Value]:
    """Builds a `linalg.generic`, and returns what holds its outputs.

    With `total`, which stands for the output's element so far, the loops that it lacks are summed.
    """
    operands = [*inputs, *outputs]
    first = outputs[0].index
    kept = {e.position for e in first.results if isinstance(e, ir.AffineDimExpr)}
    kinds = [
        "reduction" if total and loop not in kept else "parallel" for loop in range(first.n_dims)
    ]
    maps = [item.index for item in operands]
    values = [item.value for item in operands]
    op = empty_generic(values[: len(inputs)], values[len(inputs) :], maps, kinds)
    block = op.regions[0].blocks[0]
    known = {item.node: block.arguments[number] for number, item in enumerate(inputs)}
    if total:
        known[total] = block.arguments[len(inputs)]
    with ir.InsertionPoint(block):
        ir.Operation.create("linalg.yield", [], emit([item.node for item in outputs], known))
    return list(op.results) or values[len(inputs) :]


def empty_generic(
    inputs: Sequence[ir.Value],
    outputs: Sequence[ir.Value],
    maps: Sequence[ir.AffineMap],
    kinds: Sequence[str],
) -> ir.Operation:
    """A `linalg.generic` whose block is yet to be filled."""
    iterators = ", ".join(f"#linalg.iterator_type<{kind}>" for kind in kinds)
    attributes = {
        "indexing_maps": ir.ArrayAttr.get([ir.AffineMapAttr.get(index) for index in maps]),
        "iterator_types": ir.Attribute.parse(f"[{iterators}]"),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(inputs), len(outputs)]),
    }
    results = [value.type for value in outputs if isinstance(value.type, ir.RankedTensorType)]
    values = [*inputs, *outputs]
    op = ir.Operation.create("linalg.generic", results, values, attributes, regions=1)
    op.regions[0].blocks.append(*(ir.ShapedType(value.type).element_type for value in values))
    return op
