"""What it takes to compute each tensor from those that are in memory anyway."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import ZERO, Node
from mublaslt_passes.kernels.reading.sizes import Sizes
from mublaslt_passes.kernels.tensors import NEVER, Tensor

_FREE = frozenset(("read", "variable", "polynomial", "quotient", "after", "decode"))
_SLOW = frozenset(("divf", "remf", "divsi", "divui", "remsi", "remui", "call", "reduce", "fold"))
_SLOW_WORK = 20
_MOST_WORK = 1000

Loops = tuple[Node, Node]


def work(value: Node) -> int:
    """Roughly, in simple instructions."""
    if value.op in _FREE or not value.depends:
        return 0
    return _SLOW_WORK if value.op in _SLOW and value.attr not in ("absf", "fma") else 1


class Cost(NamedTuple):
    work: int  # For each element.
    bytes: int  # Read in all.
    # The rows and columns of a row reduction that it follows from.
    loops: Loops | None = None
    needs_reduction: bool = False


def size_in_bytes(tensor: Tensor) -> int:
    return indices.estimate(tensor.size) * tensor.element.bytes


def costs_of(tensors: Iterable[Tensor], sizes: Sizes) -> dict[Tensor, Cost]:
    costs: dict[Tensor, Cost] = {}

    def as_source(tensor: Tensor) -> Cost:
        cost = costs.get(tensor, Cost(0, 0 if tensor.parts else size_in_bytes(tensor)))
        is_stored = tensor.needed_at < NEVER and not tensor.stays
        return Cost(0, size_in_bytes(tensor), cost.loops) if is_stored else cost

    for tensor in (each for each in tensors if each.parts):
        sources = {source: as_source(source) for source in tensor.sources}
        innermost = [axis for axis in tensor.axes if axis is not ZERO][-1:]
        # What does not change along the innermost axis is computed once for a whole row.
        moving = set(innermost)
        for value in tensor.nodes:
            if not moving.isdisjoint(value.args):
                moving.add(value)
        total = sum(sources[n.attr[0]].work if n.op == "read" else work(n) for n in moving)
        read = sum(cost.bytes for cost in sources.values())
        reduces = tensor.reduces is not None or any(c.needs_reduction for c in sources.values())
        loops = _loops(tensor, sources, sizes)
        costs[tensor] = Cost(min(total, _MOST_WORK), min(read, NEVER), loops, reduces)
    return costs


def _follows_rows(read: Node, reader: Tensor, loops: Loops, sizes: Sizes) -> bool:
    """Whether each element of the reader comes from the same row of the source."""
    source = read.attr[0]
    outer, inner = (
        [sizes.canonical(n, reader.position) for n in t.shape] for t in (reader, source)
    )
    rows, columns = (sizes.canonical(n, reader.position) for n in loops)
    own, offset = indices.linearize(reader.axes, outer), indices.linearize(read.args[1:], inner)
    size, source_size = indices.product(outer), indices.product(inner)
    if size is source_size:
        return offset is own
    is_broadcast = source_size is rows and size is indices.times(rows, columns)
    return is_broadcast and offset is indices.quotient(own, columns)


def _loops(tensor: Tensor, sources: dict[Tensor, Cost], sizes: Sizes) -> Loops | None:
    if tensor.reduces is not None:
        return (tensor.size, tensor.reduces.args[0]) if tensor.reduces_rows else None
    # A reduction that can still be fused counts for more than one whose result is stored.
    reads = [n for n in tensor.nodes if n.op == "read"]
    for read in sorted(reads, key=lambda n: not sources[n.attr[0]].needs_reduction):
        loops = sources[read.attr[0]].loops
        if loops and _follows_rows(read, tensor, loops, sizes):
            return loops
    return None
