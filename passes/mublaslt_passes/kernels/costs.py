"""What it takes to compute each tensor from those that are in memory anyway."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import ONE, ZERO, Node
from mublaslt_passes.kernels.tensors import NEVER, Tensor

_FREE = frozenset(("read", "variable", "polynomial", "quotient", "after", "decode"))
_SLOW = frozenset(("divf", "remf", "divsi", "divui", "remsi", "remui", "call", "reduce", "fold"))
_SLOW_WORK = 20
_MOST_WORK = 1000


def work(value: Node) -> int:
    """Roughly, in simple instructions."""
    if value.op in _FREE or not value.depends:
        return 0
    return _SLOW_WORK if value.op in _SLOW and value.attr not in ("absf", "fma") else 1


class Cost(NamedTuple):
    work: int  # For each element.
    bytes: int  # Read in all.
    # The rows and columns of a row reduction that it follows from.
    loops: tuple[Node, Node] | None = None
    needs_reduction: bool = False


def size_in_bytes(tensor: Tensor) -> int:
    return indices.estimate(tensor.size) * tensor.element.bytes


def costs_of(tensors: Iterable[Tensor]) -> dict[Tensor, Cost]:
    costs: dict[Tensor, Cost] = {}

    def as_source(tensor: Tensor) -> Cost:
        cost = costs.get(tensor, Cost(0, 0 if tensor.parts else size_in_bytes(tensor)))
        is_stored = tensor.needed_at < NEVER and not tensor.stays
        return Cost(0, size_in_bytes(tensor), cost.loops) if is_stored else cost

    for tensor in tensors:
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
        loops = _loops(tensor, [cost.loops for cost in sources.values() if cost.loops])
        costs[tensor] = Cost(min(total, _MOST_WORK), min(read, NEVER), loops, reduces)
    return costs


def _loops(tensor: Tensor, inherited: list[tuple[Node, Node]]) -> tuple[Node, Node] | None:
    if tensor.reduces is not None:
        return (tensor.size, tensor.reduces.args[0]) if tensor.reduces_rows else None
    for rows, columns in reversed(inherited):
        if tensor.size is rows:
            return rows, columns
        if tensor.size is indices.times(rows, columns) and _ends_in(tensor, columns):
            return rows, columns
    return None


def _ends_in(tensor: Tensor, columns: Node) -> bool:
    """Whether a row of `columns` is whole axes of the tensor, or lies within its last."""
    inner = ONE
    for size in reversed(tensor.shape):
        inner = indices.times(inner, size)
        if indices.remainder(inner, columns) is ZERO:
            return True
    return False
