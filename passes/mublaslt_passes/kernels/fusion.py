"""Decides which tensors reach memory, and which kernel computes each.

Tensors are visited from last to first, so all of a tensor's readers are known by then. It is
computed inside them, or becomes a further output of the first, or starts a group of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mublaslt_passes.ir.discardable import EARLY
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import COLUMN, ONE, STEP, TRUE, Node
from mublaslt_passes.kernels.costs import costs_of, size_in_bytes
from mublaslt_passes.kernels.groups import Group, Output
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.riders import share_launches
from mublaslt_passes.kernels.tensors import NEVER, Tensor

_CHEAP_WORK = 6
_MOST_COPIES = 4
_MOST_DIVISIONS = 4
# Repeating this much work costs less than a launch.
_TRIVIAL_WORK = 1 << 15
_WIDE_ROW = 16


class Demand(NamedTuple):
    """A group's read of a tensor."""

    group: Group
    where: tuple[Node, ...]
    guard: Node
    runs: int  # Roughly how often it runs.
    is_whole: bool  # It reaches every element.


def fuse(block: Block) -> list[Group]:
    """The block's groups, in the order in which they must run."""
    return _Fusion(block).run()


class _Fusion:
    def __init__(self, block: Block) -> None:
        self._block = block
        self._costs = costs_of(block.defined, block.sizes)
        self._demands: dict[Tensor, list[Demand]] = defaultdict(list)
        self._groups: list[Group] = []
        # The position at which each tensor's memory is first given to another.
        self._overwritten = {
            t.destination.storage: t.position for t in reversed(block.defined) if t.destination
        }
        # The same for the memory that each tensor is computed from, through any others.
        self._stale_at: dict[Tensor, int] = {}
        for tensor in block.defined if self._overwritten else ():
            times = (self._changes_at(source) for source in tensor.sources)
            self._stale_at[tensor] = min((t for t in times if t > tensor.position), default=NEVER)

    def _changes_at(self, tensor: Tensor) -> int:
        return min(self._overwritten.get(tensor.storage, NEVER), self._stale_at.get(tensor, NEVER))

    def run(self) -> list[Group]:
        for update in self._block.updates:
            self._update_memrefs(update)
        updated = {tensor for update in self._block.updates for tensor, _ in update}
        for tensor in reversed(self._block.defined):
            if tensor.update:
                self._place_update(tensor, tensor.update.writes)
            elif tensor not in updated:
                self._place(tensor, self._demands_of(tensor))
        for tensor in list(self._demands):
            if tensor.strides is None:
                self._demands_of(tensor)
        groups = sorted((g for g in self._groups if not g.merged_into), key=lambda g: g.position)
        return share_launches(groups)

    def _canonical(self, sizes: Sequence[Node], position: int) -> list[Node]:
        return [self._block.sizes.canonical(size, position) for size in sizes]

    def _offset(self, tensor: Tensor, demand: Demand) -> Node:
        shape = self._canonical(tensor.shape, demand.group.position)
        return indices.linearize(demand.where, shape)

    def _demands_of(self, tensor: Tensor) -> list[Demand]:
        """The distinct demands, after merging neighbouring groups that read the same data."""
        demands = self._demands.pop(tensor, [])
        if len(demands) < 2:
            return [demand._replace(group=demand.group.current()) for demand in demands]
        if tensor.sources or not tensor.parts:
            latest: dict[tuple[Node, ...], Group] = {}
            for demand in sorted(demands, key=lambda d: -d.group.current().position):
                group = demand.group.current()
                if 2 * indices.estimate(tensor.size) <= demand.runs:
                    continue
                later = latest.setdefault(demand.where, group).current()
                if later.position > group.position and not later.absorb(group):
                    latest[demand.where] = group
        distinct: dict[object, Demand] = {}
        for demand in sorted(demands, key=lambda d: d.is_whole):
            group = demand.group.current()
            distinct[group, demand.where, demand.guard] = demand._replace(group=group)
        return sorted(distinct.values(), key=lambda demand: demand.group.position)

    def _place(self, tensor: Tensor, demands: list[Demand]) -> None:
        is_needed = tensor.needed_at < NEVER and not tensor.stays
        # Assertions cover every element, whether or not anything reads it.
        is_needed |= tensor.asserts and not any(demand.is_whole for demand in demands)
        fits = all(self._fits(tensor, demand) for demand in demands)
        is_free = not tensor.sources and self._costs[tensor].work <= _CHEAP_WORK
        if fits and (is_free or not is_needed) and self._is_worth_repeating(tensor, demands):
            is_shared = len({demand.group for demand in demands}) > 1
            for demand in demands:
                self._inline(tensor, demand, rounded=is_shared or is_needed)
            demands = []
        if not demands and not is_needed:
            return
        if not demands or not self._store_in_first(tensor, demands):
            group = self._new_group(tensor)
            self._add_output(group, tensor, tensor, self._whole_index(group, tensor))
            group.deadline = min([tensor.needed_at, *(d.group.position for d in demands)])
            group.is_early = bool(tensor.op and EARLY in tensor.op.attributes)

    def _place_update(self, tensor: Tensor, writes: Tensor) -> None:
        """Its loops run over the writes, and not over the tensor."""
        readers = [demand.group.position for demand in self._demands_of(tensor)]
        group = self._new_group(writes)
        group.deadline = min([tensor.needed_at, *readers])
        where, count = self._whole_index(group, writes), indices.estimate(group.size)
        guard, *rest = self._instantiate(writes, Demand(group, where, TRUE, count, True))
        rank = len(tensor.shape)
        group.operands |= tensor.operands
        group.outputs.append(Output(tensor, rest[:rank], rest[rank:], False, guard))

    def _reads_too_late(self, tensor: Tensor, demand: Demand) -> bool:
        """Whether it would read state that has changed by then, which would have to be copied."""
        if tensor.storage is not tensor:
            return False
        known = {a: p for a, p in zip(tensor.axes, demand.where, strict=True) if a.depends}
        for read in (n for n in tensor.nodes if n.op == "read"):
            source: Tensor = read.attr[0]
            changes_at = self._overwritten.get(source.storage, NEVER)
            # Otherwise the source would be stored, and that may be all of the state.
            is_part = 2 * indices.estimate(tensor.size) <= indices.estimate(source.size)
            if is_part and source.parts and source.needed_at == NEVER:
                changes_at = self._changes_at(source)
            if tensor.position < changes_at <= demand.group.position:
                where = scalars.rewrite(read.args[1:], known)
                offset = self._offset(source, demand._replace(where=where))
                if offset not in (
                    self._offset(output.tensor, demand._replace(where=tuple(output.where)))
                    for output in demand.group.outputs
                    if output.replaces is source.storage
                ):
                    return True
        return False

    def _fits(self, tensor: Tensor, demand: Demand) -> bool:
        group = demand.group
        if not group.has_room(tensor.operands, len(tensor.nodes)):
            return False
        if any(position.divisions > _MOST_DIVISIONS for position in demand.where):
            return False
        if self._overwritten and self._reads_too_late(tensor, demand):
            return False
        if tensor.reduces is None:
            return True
        if demand.guard is not TRUE:
            return False
        size, extent = self._canonical([tensor.size, tensor.reduces.args[0]], group.position)
        if not tensor.reduces_rows:
            is_once = size is group.size and self._offset(tensor, demand) is group.offset
            return is_once and not group.by_rows
        within_row = any(position.depends & (COLUMN | STEP) for position in demand.where)
        return (size, extent) == (group.rows, group.columns) and not (within_row or group.has_folds)

    def _is_worth_repeating(self, tensor: Tensor, demands: Sequence[Demand]) -> bool:
        if not demands:
            return True
        if tensor.reduces is not None:
            return len(demands) == 1
        cost, size = self._costs[tensor], indices.estimate(tensor.size)
        groups = [demand.group for demand in demands]
        if len(groups) - len(set(groups)) >= _MOST_COPIES:
            return not tensor.sources and not cost.work
        if tensor.stays:
            return True
        is_cheap = cost.work <= _CHEAP_WORK
        if len(demands) > 1:
            # A loss picks one element from each row, which is no reason to store them all.
            *picks, most = sorted(demand.runs for demand in demands)
            if is_cheap and sum(picks) * _WIDE_ROW <= size and most <= size:
                return True
            is_light = len(set(groups)) == 1 or 4 * cost.bytes <= 5 * size_in_bytes(tensor)
            return is_cheap and is_light and not cost.needs_reduction
        (demand,) = demands
        if demand.runs < 2 * size or demand.runs * cost.work <= _TRIVIAL_WORK:
            return True
        return demand.runs * _WIDE_ROW <= indices.estimate(demand.group.size) or is_cheap

    def _store_in_first(self, tensor: Tensor, demands: Sequence[Demand]) -> bool:
        """Makes the tensor an output of its first reader, if that visits each element once."""
        first, *others = demands
        group = first.group
        deadline = min([tensor.needed_at, *(demand.group.position for demand in others)])
        if deadline <= group.position or first.guard is not TRUE or not self._fits(tensor, first):
            return False
        size = self._block.sizes.canonical(tensor.size, group.position)
        offset = self._offset(tensor, first)
        per_row = (size, offset) == (group.rows, group.row) and not group.has_folds
        if not per_row and (size, offset) != (group.size, group.offset):
            return False
        parts = self._inline(tensor, first, rounded=True)
        per_row = per_row and group.columns is not ONE
        group.outputs.append(Output(tensor, first.where, parts, per_row))
        group.by_rows |= per_row
        group.deadline = min(group.deadline, deadline)
        return True

    def _new_group(self, root: Tensor) -> Group:
        inner = [size for size in root.shape if size is not ONE]
        cost = self._costs.get(root)
        plain = indices.product(inner[:-1]), indices.product(inner[-1:])
        loops = cost.loops if cost and cost.loops else plain
        rows, columns = self._canonical(loops, root.position)
        group = Group(root, rows, columns)
        self._groups.append(group)
        return group

    def _whole_index(self, group: Group, tensor: Tensor) -> tuple[Node, ...]:
        shape = self._canonical(tensor.shape, group.position)
        group.by_rows = tensor.reduces_rows or indices.product(shape) is not group.size
        return indices.delinearize(group.row if group.by_rows else group.offset, shape)

    def _add_output(self, group: Group, tensor: Tensor, to: Tensor, where: Sequence[Node]) -> None:
        per_row = group.by_rows
        count = indices.estimate(group.rows if per_row else group.size)
        parts = self._inline(tensor, Demand(group, tuple(where), TRUE, count, True), rounded=False)
        group.outputs.append(Output(to, where, parts, per_row))

    def _update_memrefs(self, update: Sequence[tuple[Tensor, Tensor]]) -> None:
        """One kernel for the whole op, since each result may read what another overwrites."""
        root = update[0][0]
        group = self._new_group(root)
        positions = dict(zip(root.axes, self._whole_index(group, root), strict=True))
        for tensor, memref in update:
            self._add_output(group, tensor, memref, [positions.get(a, a) for a in tensor.axes])

    def _inline(self, tensor: Tensor, demand: Demand, rounded: bool) -> tuple[Node, ...]:
        """Defines a read as the tensor's expression.

        A value that other kernels see too is `rounded`, so that they all see the same one.
        """
        parts = self._instantiate(tensor, demand)
        if rounded:
            parts = tuple(map(tensor.element.rounded, parts))
        reads = tensor.at(demand.where, demand.guard)
        demand.group.definitions.update(zip(reads, parts, strict=True))
        return parts

    def _instantiate(self, tensor: Tensor, demand: Demand) -> tuple[Node, ...]:
        """The tensor's expression in the group's terms. It passes the demand on to its sources."""
        group, count = demand.group, demand.runs
        known = {a: p for a, p in zip(tensor.axes, demand.where, strict=True) if a.depends}
        if tensor.reduces is not None:
            count *= indices.estimate(tensor.reduces.args[0])
            if tensor.reduces_rows:
                known[tensor.reduces], group.by_rows = group.column, True
            else:
                group.has_folds = True

        def finish(value: Node) -> Node:
            if value.op == "size":
                return self._block.sizes.canonical(value, group.position)
            value = scalars.guarded(value, demand.guard)
            if value.op == "read" and value not in group.definitions:
                source: Tensor = value.attr[0]
                if source.parts and not source.op:
                    return source.parts[int(value.attr[1])]
                is_whole = demand.is_whole and source in tensor.covers
                runs = _count(group, value, count)
                self._demands[source].append(
                    Demand(group, value.args[1:], value.args[0], runs, is_whole)
                )
            return value

        parts = scalars.rewrite(tensor.parts, known, finish)
        group.operands.discard(tensor)
        group.operands |= tensor.operands
        group.node_count += len(tensor.nodes) if not tensor.stays else 0
        return parts


def _count(group: Group, read: Node, of_reader: int) -> int:
    if read.depends & STEP:
        return of_reader
    return indices.estimate(group.size if read.depends & COLUMN else group.rows)
