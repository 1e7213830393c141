"""Sorts the axes of a contraction into batch, M, N and K, with as few copies as possible."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from mlir import ir

from .. import axes
from ..axes import Axis, Layout, Run
from ..read.contraction import axes_in
from ..read.expression import Node, loads_in


@dataclass(frozen=True)
class Storage:
    """How an array's axes lie in memory."""

    axes: frozenset[Axis]
    order: Run | None = None
    """None if the array is yet to be made, in any order."""
    dimensions: Layout = ()
    is_strided: bool = False
    """Whether adjacent dimensions may have gaps between them."""

    @staticmethod
    def of_layout(layout: Layout, value: ir.Value | None = None) -> Storage | None:
        segments = axes.segments(layout)
        if segments is None:
            return None
        dimensions = tuple(segment.run for segment in segments)
        order = tuple(itertools.chain(*dimensions))
        return Storage(frozenset(order), order, dimensions, is_strided(value))

    @staticmethod
    def of(node: Node) -> Storage:
        """That of a load; for an expression, that of a load which has all its axes."""
        if node.kind == "load" and (own := Storage.of_layout(node.layout, node.value)):
            return own
        whole = frozenset(axes_in(node))
        found = (Storage.of_layout(load.layout) for load in loads_in(node))
        return next((item for item in found if item and item.axes == whole), Storage(whole))

    def copied(self) -> Storage:
        return Storage(self.axes)

    def adjoins(self, major: Axis, minor: Axis, within_dimension: bool = False) -> bool:
        """Whether the two can be one dimension, or are both absent."""
        if self.order is None or major not in self.axes or minor not in self.axes:
            return (major in self.axes) == (minor in self.axes)
        runs = self.dimensions if within_dimension or self.is_strided else (self.order,)
        return any((major, minor) in itertools.pairwise(run) for run in runs)

    def holds(self, run: Run) -> bool:
        """Whether `run` can be one dimension."""
        pairs = itertools.pairwise(run)
        return self.axes.issuperset(run) and all(self.adjoins(*pair) for pair in pairs)

    def ends_in(self, *runs: Run) -> bool:
        """Whether the contiguous axis is, or can be, in one of `runs`."""
        return not self.order or any(self.order[-1] in run for run in runs)


def is_strided(value: ir.Value | None) -> bool:
    if value is None or not isinstance(value.type, ir.MemRefType):
        return False
    if value.type.memory_space is not None:
        return True
    layout = value.type.layout
    identity = ir.AffineMap.get_identity(value.type.rank)
    return not isinstance(layout, ir.AffineMapAttr) or layout.value != identity


class Arrangement(NamedTuple):
    """An operand's dimensions, and the view of them that has the batch axes first."""

    layout: Layout
    permutation: tuple[int, ...]
    transposed: bool

    @property
    def full_permutation(self) -> tuple[int, ...]:
        """The permutation that also does the transpose."""
        *batch, rows, columns = self.permutation
        return (*batch, columns, rows) if self.transposed else self.permutation


@dataclass(frozen=True)
class Geometry:
    """The call's axes, and the storage of its operands, after any copy."""

    batch: Layout
    m: Run
    n: Run
    k: Run
    a: Storage
    b: Storage
    d: Storage

    @property
    def is_direct(self) -> bool:
        """Whether the library can write D where it lies."""
        return self.d.ends_in(self.n or self.m) or not (self.m or self.n)

    @property
    def extra_batch(self) -> int:
        """How many batch axes are really parts of M or N."""
        return sum((run[0] in self.a.axes) != (run[0] in self.b.axes) for run in self.batch)

    @property
    def copies(self) -> int:
        return (self.a.order is None) + (self.b.order is None)

    def is_as_good_as(self, other: Geometry) -> bool:
        """Whether the matrices are no smaller, and no more of them are copied."""
        return len(self.m + self.n) >= len(other.m + other.n) and self.copies <= other.copies

    def arrange(self, storage: Storage, rows: Run, columns: Run, full: bool = False) -> Arrangement:
        """The dimensions of an operand. Unless `full`, one without batch axes has rank 2."""
        batch = [run if run[0] in storage.axes else () for run in self.batch]
        roles = [*(batch if full or any(batch) else ()), rows, columns]
        order = list(range(len(roles)))
        if storage.order is not None:
            position = {axis: index for index, axis in enumerate(storage.order)}
            places = [position[run[0]] if run else -1 for run in roles]
            places[-1] = places[-1] if columns else len(position)
            places[-2] = places[-2] if rows else places[-1]
            order.sort(key=places.__getitem__)
            if not (rows and columns) and storage.dimensions == (*roles[:-2], columns, rows):
                order[-2:] = order[-2:][::-1] if rows or columns else order[-2:]
        *leading, row, column = (order.index(role) for role in range(len(roles)))
        permutation = (*leading, min(row, column), max(row, column))
        return Arrangement(tuple(roles[role] for role in order), permutation, row > column)


def find_geometry(a: Storage, b: Storage, d: Storage, summed: Run, k_innermost: bool) -> Geometry:
    """M comes from `a` and N from `b`. An operand that no strides describe is marked as copied."""
    k, a, b = _choose_k(a, b, axes.leaves(summed))
    if k_innermost and k:
        a, b = (side if side.ends_in(k) else side.copied() for side in (a, b))
    m, a = _choose_side(a, b, d, k)
    n, b = _choose_side(b, a, d, k)
    rest = [axis for axis in d.order or () if axis not in m and axis not in n]
    # The runtime merges batch axes where the strides allow, which a reshape here could not know.
    batch = runs_of(rest, lambda x, y: all(side.adjoins(x, y, True) for side in (a, b, d)))
    return Geometry(tuple(batch), m, n, k, a, b, d)


def runs_of(order: Iterable[Axis], adjoin: Callable[[Axis, Axis], bool]) -> list[Run]:
    """`order`, cut between the axes that do not adjoin."""
    runs: list[Run] = []
    for axis in order:
        if runs and adjoin(runs[-1][-1], axis):
            runs[-1] += (axis,)
        else:
            runs.append((axis,))
    return runs


def _extent(run: Iterable[Axis]) -> float:
    size = axes.static_size(run)
    return float("inf") if size is None else size


def _choose_k(a: Storage, b: Storage, summed: Run) -> tuple[Run, Storage, Storage]:
    k = summed
    for side in sorted((a, b), key=lambda side: _extent(side.axes)):
        order = tuple(axis for axis in side.order or () if axis in summed)
        if len(order) == len(summed) and side.holds(order):
            k = order
    a, b = (side if side.holds(k) else Storage(side.axes | set(k)) for side in (a, b))
    return k, a, b


def _choose_side(own: Storage, other: Storage, d: Storage, k: Run) -> tuple[Run, Storage]:
    """One run of the axes that only `own` has becomes its matrix axis; the rest are batch."""
    mine = [axis for axis in d.order or () if axis in own.axes and axis not in other.axes]
    runs = runs_of(mine, lambda x, y: own.adjoins(x, y) and d.adjoins(x, y))
    best = max(
        runs[::-1], key=lambda run: (d.ends_in(run), own.ends_in(run), _extent(run)), default=()
    )
    if own.ends_in(best, k) or not (best or k):
        return best, own
    return _choose_side(own.copied(), other, d, k)
