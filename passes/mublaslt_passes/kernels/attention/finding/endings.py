"""Where attention may end: at its second product, or after the steps that move or divide that."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import COLUMN, ZERO, Node, node, ordered
from mublaslt_passes.kernels.attention import views
from mublaslt_passes.kernels.attention.finding.dataflow import Dataflow, only_moves
from mublaslt_passes.kernels.attention.finding.ir_writer import is_writable
from mublaslt_passes.kernels.attention.finding.products import Product, product_in
from mublaslt_passes.kernels.attention.finding.softmax_form import bare
from mublaslt_passes.kernels.attention.views import is_plain_read, tensor_of
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.tensors import Tensor


def attended() -> Node:
    """Stands for an element of the op's result."""
    return node("carried", "f32", (), 1)


class Ending(NamedTuple):
    tensors: Sequence[Tensor]
    """The second product, its scales and the steps after it. The last is the one to replace."""
    axes: list[Node]
    element: Node
    """That of the last tensor at `axes`, in terms of `attended`."""
    column: Node
    product: Product
    late_step: tuple[str, Node] | None = None
    """A division or multiplication of the product, which may belong to the weights."""


def endings_of(flow: Dataflow, product: Tensor) -> Iterator[Ending]:
    block, chain = flow.block, [product]
    while (reader := flow.only_reader(chain[-1])) and is_as_large(block, reader, product):
        chain.append(reader)
        if not only_moves(reader):
            break
    # The op's own store can transpose and round, which saves a kernel.
    steps = list(itertools.takewhile(_is_part_of_a_store, itertools.pairwise(chain)))
    lengths = [n for n in range(len(steps) + 1, 1, -1) if not chain[n - 1].stays]
    stored = (_ending(block, chain[:length]) for length in lengths)
    direct = next((each for each in stored if each and _is_regular(each)), None)
    if direct := direct or _ending(block, chain[:1]):
        yield direct
        # The conversion makes a divisor of each row a scale of the call.
        yield from _with_late_step(_with_factors_apart(flow, direct))
    if chain[-1].reduces is None and not only_moves(chain[-1]):
        yield from _with_late_step(_ending(block, chain))


def is_as_large(block: Block, tensor: Tensor, other: Tensor) -> bool:
    first, second = (block.sizes.canonical(each.size, tensor.position) for each in (tensor, other))
    return first is second and len(tensor.parts) == 1


def _is_part_of_a_store(step: tuple[Tensor, Tensor]) -> bool:
    source, tensor = step
    return only_moves(tensor) and source.element.name in ("f32", tensor.element.name)


def _is_regular(ending: Ending) -> bool:
    """Whether the product's axes are whole ones of the result, or even parts, as groups are."""
    places = ordered([ending.product.left, ending.product.right])
    divisions = (n.args for n in places if n.op == "quotient" and n.depends)
    return all(
        axis in ending.axes and indices.remainder(axis.args[0], size) is ZERO
        for axis, size in divisions
    )


def _ending(block: Block, chain: Sequence[Tensor]) -> Ending | None:
    position, counter = chain[-1].position, chain[0].reduces
    assert counter is not None
    column = indices.variable(COLUMN, block.sizes.canonical(counter.args[0], position))
    axes = [block.sizes.canonical(axis, position) for axis in chain[-1].axes]

    def expand(value: Node) -> Node:
        if not is_plain_read(value) or tensor_of(value) not in chain:
            return value
        return scalars.rewrite([views.definition(block, value, position, column)], {}, expand)[0]

    element = expand(chain[-1].at(axes)[0])
    if (product := product_in(element)) is None:
        return None
    (element,) = scalars.rewrite([element], {product.total: attended()})
    is_whole = all(map(is_writable, ordered([element])))
    return Ending(chain, axes, element, column, product) if is_whole else None


def _with_factors_apart(flow: Dataflow, ending: Ending) -> Ending:
    """A call has one scale where the source has several, so each is spelled out again."""
    scales: list[Tensor] = []
    block, position = flow.block, ending.tensors[-1].position

    def factors_of(value: Node) -> list[Node]:
        if value.op == "mulf":
            return [factor for arg in value.args for factor in factors_of(arg)]
        return [value]

    def spread(step: Node) -> Node:
        if step.op != "mulf" or not is_plain_read(step.args[1]):
            return step
        reads = views.sources_of(block, step.args[1], position)
        tensors = [tensor_of(read) for read in reads]
        if len(tensors[-1].parts) != 1 or not all(map(flow.only_reader, tensors)):
            return step
        if (scale := views.definition(block, reads[-1], position)).op != "mulf":
            return step
        if not all(map(is_writable, ordered([scale]))):
            return step
        scales.extend(tensors)
        times = functools.partial(scalars.binary, "mulf")
        return functools.reduce(times, factors_of(scale), step.args[0])

    (element,) = scalars.rewrite([ending.element], {}, spread)
    return ending._replace(tensors=[*scales, *ending.tensors], element=element)


def _with_late_step(ending: Ending | None) -> Iterator[Ending]:
    """Takes each factor of the product in turn out of the element."""
    if ending is None:
        return
    multiples = {attended()}
    for step in ordered([ending.element]):
        if bare(step) in multiples:
            multiples.add(step)
        elif step.op in ("divf", "mulf"):
            is_swapped = step.op == "mulf" and step.args[1] in multiples
            sums, other = step.args[::-1] if is_swapped else step.args
            if sums not in multiples or attended() in ordered([other]):
                continue
            multiples.add(step)
            if other.op != "const" and attended() not in ordered([ending.element], {step}):
                (element,) = scalars.rewrite([ending.element], {step: sums})
                yield ending._replace(element=element, late_step=(step.op, other))
