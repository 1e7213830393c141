"""Turns expressions back into ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped

from ..read.expression import Node, ancestry


class Bound(NamedTuple):
    """An operand of a generic. In the body, an input's element is `node`; an output gets `node`."""

    node: Node
    value: ir.Value
    index: ir.AffineMap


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
    if node.kind == "load":
        assert node.value is not None and not node.layout
        return builder.element_at(node.value)
    if node.kind == "constant":
        return builder.constant(node.constant, ir.Type.parse(node.type))
    return builder.build(node.name, ir.Type.parse(node.type), *args, **node.attributes)


def generic(
    inputs: Sequence[Bound], outputs: Sequence[Bound], total: Node | None = None
) -> list[ir.Value]:
    """Builds a `linalg.generic`, and returns what holds its outputs.

    With `total`, which stands for the output's element so far, the loops that it lacks are summed.
    """
    operands = [*inputs, *outputs]
    first = outputs[0].index
    kept = {e.position for e in first.results if isinstance(e, ir.AffineDimExpr)}
    summed = set(range(first.n_dims)) - kept if total else ()
    maps = [item.index for item in operands]
    values = [item.value for item in operands]
    op = shaped.generic(values[: len(inputs)], values[len(inputs) :], maps, summed)
    block = op.regions[0].blocks[0]
    known = {item.node: block.arguments[number] for number, item in enumerate(inputs)}
    if total:
        known[total] = block.arguments[len(inputs)]
    with ir.InsertionPoint(block):
        builder.do("linalg.yield", *emit([item.node for item in outputs], known))
    return list(op.results) or values[len(inputs) :]
