"""Reads what an array holds, looking back through the ops that made it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from mlir import ir

from mublaslt_dialect.interfaces import destinations
from mublaslt_passes.ir.builder import reassociation, shape_of
from mublaslt_passes.ir.discardable import SKIP
from mublaslt_passes.ir.effects import is_memref
from mublaslt_passes.ir.linalg_view import (
    SCALAR_DIALECTS,
    Structured,
    is_array,
    is_irregular,
    layout_from,
    read_structured,
)
from mublaslt_passes.ir.traversal import constant_parts, defining_op
from mublaslt_passes.ir.types import element_type

from .. import axes
from ..axes import Axis, Layout, Run
from .aliasing import sole_writer
from .expression import Graph, Node, loads_in, widens

RESHAPES = frozenset(
    {"tensor.collapse_shape", "tensor.expand_shape", "tensor.cast", "tensor.reshape"}
)

# A constant is looked for behind at most this many ops, which bounds recursion.
_CONSTANT_DEPTH = 8


class Reader:
    """The expressions of the match at `op`. It must not outlive a change to the IR."""

    def __init__(self, op: ir.Operation) -> None:
        self._now = op
        self.graph = Graph()
        self._structured: dict[ir.Operation, Structured | None] = {}
        self._definitions: dict[Node, Node | None] = {}
        self._uniform: dict[ir.Value, bool] = {}

    def structured(self, op: ir.Operation) -> Structured | None:
        """None also for an op that must stay as it is."""
        if op not in self._structured:
            self._structured[op] = None if SKIP in op.attributes else read_structured(op)
        return self._structured[op]

    def operand(self, value: ir.Value, layout: Layout) -> Node:
        """An element of `value`: a constant if they are all that, else a load."""
        if not is_array(value):
            return self.scalar(value)
        load = self.graph.load(value, layout)
        if self._is_uniform(value, _CONSTANT_DEPTH):
            definition = self.definition(load)
            if definition and definition.kind in ("constant", "scalar"):
                return definition
        return load

    def scalar(self, value: ir.Value, depth: int = _CONSTANT_DEPTH) -> Node:
        op = defining_op(value)
        if op is None or isinstance(value.type, ir.ShapedType):
            return self.graph.scalar(value)
        of_type = self.graph.element_type(value)
        if (number := _constant_of(op)) is not None:
            return self.graph.constant(number, of_type)
        if depth and op.name.startswith(SCALAR_DIALECTS) and len(op.operands) < 3:
            args = [self.scalar(operand, depth - 1) for operand in op.operands]
            node = self.graph.apply(op.name, args, of_type, _attributes_of(op))
            if node.kind == "constant":
                return node
        return self.graph.scalar(value)

    def operands(
        self, op: Structured, loops: list[Run], known: Mapping[int, Node]
    ) -> dict[int, Node] | None:
        """A node for each operand that `op` reads, beyond those `known`."""
        nodes = dict(known)
        for number, value in enumerate(op.operands):
            if number not in nodes and op.reads(number):
                layout = layout_from(op.indices[number], loops)
                if layout is None or is_irregular(value):
                    return None
                nodes[number] = self.operand(value, layout)
        return nodes

    def evaluate(self, op: Structured, operands: Mapping[int, Node]) -> list[Node] | None:
        """What `op` yields, or None if its body does more than compute."""
        if not op.is_pure or any(len(inner.results) != 1 for inner in op.body):
            return None
        constants = [element_type(x.result) for x in op.body if x.name == "arith.constant"]
        if any(isinstance(each, ir.ComplexType) for each in constants):
            return None
        nodes = {op.arguments[number]: node for number, node in operands.items()}
        for inner in op.body:
            args = [nodes.get(value) or self.scalar(value) for value in inner.operands]
            nodes[inner.result] = self._instruction(inner, args, op.op)
        return [nodes.get(value) or self.scalar(value) for value in op.yielded]

    def _instruction(self, op: ir.Operation, args: list[Node], scope: ir.Operation) -> Node:
        of_type = self.graph.element_type(op.result)
        if (number := _constant_of(op)) is not None:
            return self.graph.constant(number, of_type)
        if op.name == "tensor.extract" and len(args) == 1:
            return self.operand(op.operands[0], ())
        is_local = not op.name.startswith(SCALAR_DIALECTS)
        return self.graph.apply(
            op.name, args, of_type, _attributes_of(op), scope if is_local else None
        )

    def definition(self, load: Node) -> Node | None:
        """The expression that a load's array holds, if one op's worth can be read."""
        if load not in self._definitions:
            node = self._define(load.value, load.layout) if load.value is not None else None
            self._definitions[load] = node if node and node.portable else None
        return self._definitions[load]

    def _define(self, value: ir.Value, layout: Layout) -> Node | None:
        if is_memref(value):
            writer = sole_writer(value, self._now)
            writer = writer and self.structured(writer.op)
            return None if writer is None else self._yielded(writer, 0, layout)
        op = defining_op(value)
        if op is None:
            return None
        if (number := _constant_of(op)) is not None:
            return self.graph.constant(number, self.graph.element_type(value))
        if op.name == "tensor.splat":
            return self.scalar(op.operands[0])
        if op.name in RESHAPES:
            source = _source_layout(op, layout)
            return None if source is None else self.operand(op.operands[0], source)
        structured = self.structured(op)
        if structured is None:
            return None
        return self._yielded(structured, ir.OpResult(value).result_number, layout)

    def _yielded(self, op: Structured, number: int, layout: Layout) -> Node | None:
        loops = op.loops_from(op.output_indices[number], layout) if op.is_elementwise else None
        operands = None if loops is None else self.operands(op, loops, {})
        results = None if operands is None else self.evaluate(op, operands)
        return results[number] if results else None

    def bare(self, node: Node) -> Node:
        """The furthest load with the same values as `node`, or else `node`."""
        best = current = node
        while True:
            if widens(current):
                current = current.args[0]
            elif current.kind != "load":
                return best
            else:
                best = current
                definition = self.definition(current)
                if definition is None:
                    return best
                current = definition

    def simplified(self, node: Node) -> Node:
        """`node` over bare loads, so that no broadcast hides what it varies along."""
        return self.graph.substitute(node, lambda load: self.graph.cast(self.bare(load), load.type))

    def axes_of(self, node: Node) -> frozenset[Axis] | None:
        """The axes along which `node` varies, or None if they cannot be told."""
        runs = [axes.flatten(self.bare(load).layout) for load in loads_in(node)]
        if not node.portable or None in runs:
            return None
        return frozenset(axis for run in runs for axis in run or ())

    def _is_uniform(self, value: ir.Value, depth: int) -> bool:
        """A quick test that fails for most arrays whose elements can differ."""
        if not isinstance(value.type, ir.ShapedType):
            return True
        if value not in self._uniform:
            writer = sole_writer(value, self._now) if is_memref(value) else None
            op = writer.op if writer else defining_op(value)
            self._uniform[value] = op is not None and depth > 0 and self._makes_uniform(op, depth)
        return self._uniform[value]

    def _makes_uniform(self, op: ir.Operation, depth: int) -> bool:
        if op.name in ("arith.constant", "tensor.empty", "tensor.splat", "linalg.fill"):
            return True
        if op.name not in RESHAPES and not op.name.startswith(("linalg.", "arith.", "math.")):
            return False
        outputs = destinations(op)
        inputs = [value for number, value in enumerate(op.operands) if number not in outputs]
        return all(self._is_uniform(operand, depth - 1) for operand in inputs)


def result_layout(reshape: ir.Operation, layout: Layout) -> Layout | None:
    """The layout of a reshape's result, given that of its source."""
    if not is_array(reshape.result):
        return None
    if reshape.name == "tensor.cast":
        return layout
    if reshape.name == "tensor.collapse_shape":
        groups = reassociation(reshape)
        return axes.join(layout, groups) if groups or not any(layout) else None
    if reshape.name == "tensor.expand_shape":
        result = axes.split(layout, reassociation(reshape), reshape.result)
        if result is not None:
            return result
    return axes.reshape(layout, reshape.result)


def _source_layout(reshape: ir.Operation, layout: Layout) -> Layout | None:
    source = reshape.operands[0]
    if not is_array(source) or reshape.name == "tensor.reshape":
        return None
    if reshape.name == "tensor.collapse_shape":
        return axes.split(layout, reassociation(reshape), source)
    if reshape.name == "tensor.expand_shape":
        return axes.join(layout, reassociation(reshape))
    # A cast that claims a size is a check, and has to stay.
    sizes = zip(shape_of(source), shape_of(reshape.result), strict=True)
    return None if any(old is None and new is not None for old, new in sizes) else layout


def _attributes_of(op: ir.Operation) -> dict[str, ir.Attribute]:
    """The attributes that bear on an op's value. Without its flags an op is only better defined."""
    attributes = {}
    for name in op.attributes:
        # The bindings cannot read an array of complex numbers, which here is only an annotation.
        with contextlib.suppress(TypeError):
            if name not in ("fastmath", "overflowFlags"):
                attributes[name] = op.attributes[name]
    return attributes


def _constant_of(op: ir.Operation) -> complex | None:
    parts = constant_parts(op)
    return complex(*parts) if len(parts) == 2 else parts[0] if parts else None
