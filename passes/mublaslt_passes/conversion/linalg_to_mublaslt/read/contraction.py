"""Reads a linalg op as a sum of products, if that is what it is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from mlir import ir

from mublaslt_passes.ir import elements
from mublaslt_passes.ir.linalg_view import Structured, layout_from, loops_in, plain_loops
from mublaslt_passes.ir.products import may_contract

from ..axes import Axis, Layout, Run, leaves, static_size
from .expression import Node, loads_in, only_rounds, uncast
from .reader import Reader


class Gather(NamedTuple):
    """An operand that is indexed by a window or a diagonal, spread over one dimension a loop."""

    source: ir.Value
    index: ir.AffineMap
    loops: list[int]


class Sum(NamedTuple):
    """`term`, summed over the axes `over`."""

    term: Node
    over: Run


@dataclass(frozen=True)
class Contraction:
    """`out += factors * a * b`, summed over the axes `summed`."""

    op: Structured
    a: Node
    b: Node
    factors: tuple[Node, ...]
    summed: Run
    layout: Layout | None
    """That of the result; None if the result is not indexed as a matrix is."""
    type: str
    correction: Node | None = None
    """What the zero points of quantised operands add to the result."""

    @property
    def init(self) -> ir.Value:
        return self.op.operands[-1]

    @property
    def is_depthwise(self) -> bool:
        """Whether it is a convolution in which no window is used for two results."""
        narrow, wide = sorted((axes_in(self.a), axes_in(self.b)), key=len)
        return self.op.has_window and narrow < wide and not narrow <= set(leaves(self.summed))

    @property
    def shape(self) -> tuple[int | None, ...]:
        """Batch, M, N and K, as the source has them."""
        a, b, k = axes_in(self.a), axes_in(self.b), set(leaves(self.summed))
        return tuple(static_size(run) for run in ((a & b) - k, a - b - k, b - a - k, k))


def axes_in(node: Node) -> set[Axis]:
    """The axes of the loads in `node`, as they stand."""
    return {axis for load in loads_in(node) for run in load.layout for axis in leaves(run)}


def read_contraction(reader: Reader, op: ir.Operation) -> Contraction | None:
    structured = reader.structured(op) if may_contract(op) else None
    if structured is None or len(structured.outputs) != 1:
        return None
    loops = _loop_axes(structured)
    if loops is None:
        return None
    kept = loops_in(structured.maps[-1])
    summed = [loop for loop in range(len(loops)) if loop not in kept]
    operands = {
        number: _input(reader, structured, number, loops, kept)
        for number in range(structured.input_count)
    }
    total = reader.graph.root(reader.graph.element_type(structured.operands[-1]))
    results = reader.evaluate(structured, operands | {structured.input_count: total})
    product = _product(reader, results[0], total) if results else None
    if product is None:
        return None
    a, b, factors = product
    a, b = sorted((a, b), key=lambda side: loads_in(side)[-1].number)
    shared = set(summed)
    for side in (a, b):
        loads = loads_in(side)
        if not any(axes_in(load) == axes_in(side) for load in loads):
            return None
        used = [structured.maps[number] for number, node in operands.items() if node in loads]
        shared &= {loop for index in used for loop in loops_in(index)}
    if not shared or _is_sum_of_squares(structured, a, b):
        return None
    is_plain = plain_loops(structured.indices[-1]) is not None
    layout = layout_from(structured.indices[-1], loops) if is_plain else None
    k = tuple(axis for loop in summed for axis in loops[loop])
    contraction = Contraction(structured, a, b, factors, k, layout, total.type)
    return _without_zero_points(reader, contraction)


def _loop_axes(op: Structured) -> list[Run] | None:
    loops: dict[int, Run] = {}
    # An axis takes its size from the last operand that has it.
    for number, axis, loop in sorted(op.dimensions, key=lambda dimension: -dimension[0]):
        if loop is not None and loop not in loops:
            size = op.loop_sizes[loop]
            loops[loop] = () if size == 1 else (Axis(size, (op.operands[number], axis)),)
    return [loops[loop] for loop in sorted(loops)] if len(loops) == len(op.loop_sizes) else None


def _input(reader: Reader, op: Structured, number: int, loops: list[Run], kept: list[int]) -> Node:
    value, index = op.operands[number], op.maps[number]
    layout = layout_from(op.indices[number], loops)
    if layout == ():
        return reader.operand(value, layout)
    if layout is not None:
        return reader.graph.load(value, layout)
    # K runs as it does in the other operand, so that only this one is copied.
    others = [loop for other in op.maps if other != index for loop in loops_in(other)]
    own = loops_in(index)
    order = [loop for loop in dict.fromkeys(kept + others + own) if loop in own]
    layout = tuple(loops[loop] for loop in order)
    recipe = Gather(value, index, order)
    return reader.graph.deferred(recipe, reader.graph.element_type(value), layout)


def _product(
    reader: Reader, result: Node, total: Node
) -> tuple[Node, Node, tuple[Node, ...]] | None:
    """The two array factors, and the scalar ones, of what `result` adds to `total`."""
    result = uncast(result)
    factors: list[Node] = []
    if result.kind == "fma" and uncast(result.args[2]) is total:
        term = reader.graph.combine("mul", *result.args[:2])
    elif result.kind in ("add", "sub") and uncast(result.args[0]) is total:
        term = result.args[1]
        factors += [reader.graph.constant(-1, total.type)] * (result.kind == "sub")
    elif result.kind == "add" and uncast(result.args[1]) is total:
        term = result.args[0]
    else:
        return None
    while term.kind == "mul" or only_rounds(term):
        arrays = [arg for arg in term.args if any(load.layout for load in loads_in(arg))]
        if len(arrays) != 1:
            is_product = len(arrays) == 2 and term.portable and not term.chained
            return (arrays[0], arrays[1], tuple(factors)) if is_product else None
        factors += [arg for arg in term.args if arg is not arrays[0]]
        if any(factor.chained or not factor.portable for factor in factors):
            return None
        term = arrays[0]
    return None


def _is_sum_of_squares(op: Structured, a: Node, b: Node) -> bool:
    """Such a reduction is part of a norm, and is better off in the norm's kernel."""
    return a is b and op.op.name == "linalg.generic" and len(set(op.maps[:-1])) == 1


def _without_zero_points(reader: Reader, contraction: Contraction) -> Contraction:
    """Uses (a - p)(b - q) = ab - qa - pb + pq to leave the library a product of signed bytes."""
    graph, of_type = reader.graph, contraction.type
    left, right = (_offset_bytes(reader, side) for side in (contraction.a, contraction.b))
    if of_type != "i32" or contraction.factors or left is None or right is None:
        return contraction
    (a, p), (b, q) = left, right

    def total(term: Node) -> Node:
        kept = [run for load in loads_in(term) for run in load.layout]
        axes = [axis for run in kept for axis in run if axis not in contraction.summed]
        layout = tuple((axis,) for axis in dict.fromkeys(axes))
        return graph.deferred(Sum(term, contraction.summed), of_type, layout)

    correction = zero = graph.constant(0, of_type)
    if q is not zero:
        correction = graph.combine("sub", correction, graph.combine("mul", q, total(contraction.a)))
    if p is not zero:
        sums = total(graph.cast(b, of_type))
        correction = graph.combine("sub", correction, graph.combine("mul", p, sums))
    return replace(contraction, a=a, b=b, correction=None if correction is zero else correction)


def _offset_bytes(reader: Reader, node: Node) -> tuple[Node, Node] | None:
    """`node` as signed bytes and the offset that is subtracted from them."""
    graph = reader.graph
    offset = graph.constant(0, node.type)
    if not elements.is_integer(node.type):
        return None
    if node.kind == "sub" and not any(load.layout for load in loads_in(node.args[1])):
        node, offset = node.args
    if node.name not in ("arith.extsi", "arith.extui") or node.args[0].type != "i8":
        return None
    if node.name == "arith.extsi":
        return node.args[0], offset
    flipped = graph.apply("arith.xori", (node.args[0], graph.constant(-128, "i8")), "i8")
    return flipped, graph.combine("sub", offset, graph.constant(128, node.type))
