"""Looks through the ops that only move or widen elements."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.elements import Element
from mublaslt_passes.kernels.algebra.nodes import TRUE, Node, float_value, ordered
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.tensors import Tensor

_MOST_FOLDED = 16
_DEEPEST_FOLDED = 8


def tensor_of(read: Node) -> Tensor:
    tensor: Tensor = read.attr[0]
    return tensor


def axes_in(value: Node) -> set[Node]:
    found = ordered([value], children=lambda n: () if n.op == "variable" else n.args)
    return {n for n in found if n.op == "variable"}


def is_plain_read(value: Node) -> bool:
    """Whether it reads unconditionally, at a place that depends on no data."""
    if value.op != "read" or value.args[0] is not TRUE:
        return False
    return tensor_of(value).element.parts == 1 and all(map(indices.is_bounded, value.args[1:]))


def definition(block: Block, read: Node, position: int, counter: Node | None = None) -> Node:
    """The expression of the element that is read. `counter` runs over a reduction's terms."""
    tensor = tensor_of(read)
    known = {a: p for a, p in zip(tensor.axes, read.args[1:], strict=True) if a.depends}
    if tensor.reduces is not None and counter is not None:
        known[tensor.reduces] = counter

    def finish(value: Node) -> Node:
        if is_plain_read(value):
            return _constant_of(tensor_of(value)) or value
        return block.sizes.canonical(value, position) if value.op == "size" else value

    return scalars.rewrite(tensor.parts[:1], known, finish)[0]


def _constant_of(tensor: Tensor, depth: int = _DEEPEST_FOLDED) -> Node | None:
    """What every element is, as in the start of a reduction or a broadcast number."""
    if len(tensor.parts) != 1 or tensor.reduces is not None or len(tensor.nodes) > _MOST_FOLDED:
        return None
    known = {}
    for read in (n for n in tensor.nodes if n.op == "read"):
        number = _constant_of(tensor_of(read), depth - 1) if depth and is_plain_read(read) else None
        if number is None:
            return None
        known[read] = number
    (value,) = scalars.rewrite(tensor.parts, known)
    return _as_stored(value, tensor.element) if value.op == "const" else None


def _as_stored(number: Node, element: Element) -> Node | None:
    """None if storing it would round it, since 16-bit arithmetic is folded in f32."""
    if not element.is_narrow:
        return number
    stored = ir.FloatAttr.get(ir.Type.parse(element.name), float_value(number)).value
    return number if stored == float_value(number) else None


def sources_of(block: Block, read: Node, position: int) -> list[Node]:
    """`read`, and then each earlier read that gives the same element."""
    found = [read]
    while len((tensor := tensor_of(found[-1])).parts) == 1 and is_plain_read(tensor.parts[0]):
        source = definition(block, found[-1], position)
        if tensor.reduces is not None or source.op != "read" or tensor_of(source).value is None:
            break
        found.append(source)
    return found


def offset_of(block: Block, read: Node, position: int) -> Node:
    """In elements, from the start of the tensor."""
    tensor = tensor_of(read)
    layout = [block.sizes.canonical(size, position) for size in tensor.strides or tensor.shape]
    if tensor.strides is None:
        return indices.linearize(read.args[1:], layout)
    offset = indices.index(0)
    for place, stride in zip(read.args[1:], layout, strict=True):
        offset = indices.plus(offset, indices.times(place, stride))
    return offset


def stride_of(offset: Node, axis: Node) -> Node:
    """How far `offset` moves with `axis`. It depends on `axis` if it moves unevenly."""
    if not axis.depends:
        return indices.index(0)
    (moved,) = scalars.rewrite([offset], {axis: indices.plus(axis, 1)})
    return indices.minus(moved, offset)
