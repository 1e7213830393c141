"""Orders a kernel's work into sweeps along a row, and makes each work on several lanes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import (
    COLUMN,
    LANE,
    TRUE,
    Node,
    invariants,
    node,
    variants,
)
from mublaslt_passes.kernels.costs import work
from mublaslt_passes.kernels.kernel import Kernel, Store


@dataclasses.dataclass
class Sweep:
    """One loop over the columns. It can use the reductions of earlier ones."""

    terms: dict[Node, Node] = dataclasses.field(default_factory=dict)  # By `reduce` node.
    stores: list[Store] = dataclasses.field(default_factory=list)
    # Values for later sweeps, by the `saved` node that reads each back.
    saves: dict[Node, Node] = dataclasses.field(default_factory=dict)

    @property
    def roots(self) -> list[Node]:
        stored = [n for store in self.stores for n in store[:3]]
        return [*self.terms.values(), *self.saves.values(), *stored]

    def mapped(self, change: Callable[[Node], Node]) -> Sweep:
        return Sweep(
            {key: change(term) for key, term in self.terms.items()},
            [s._replace(offset=change(s.offset), value=change(s.value)) for s in self.stores],
            {key: change(value) for key, value in self.saves.items()},
        )


def plan_sweeps(kernel: Kernel, may_save: Callable[[Node], bool]) -> list[Sweep]:
    """`may_save` is asked once about each value that a later sweep would compute again."""
    stages: dict[Node, int] = {}
    for value in kernel.nodes:
        stages[value] = max((stages[arg] for arg in value.args), default=0) + (value.op == "reduce")
    sweeps = [Sweep() for _ in range(max(stages.values()) + 1)]
    for value in kernel.nodes:
        if value.op == "reduce":
            sweeps[stages[value] - 1].terms[value] = value.args[0]
    for store in kernel.stores:
        if not store.per_row:
            sweeps[max(stages[store.value], stages[store.offset])].stores.append(store)

    computed_in: dict[Node, int] = {}
    saved: dict[Node, Node | None] = {}
    for number, sweep in enumerate(sweeps):
        pending, seen = sweep.roots, set(invariants(sweep.roots, COLUMN))
        while pending:
            value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            if value in computed_in and value not in saved and _is_worth_saving(value):
                saved[value] = None
                if may_save(value):
                    saved[value] = slot = node("saved", value.type, (kernel.column,), value)
                    sweeps[computed_in[value]].saves[slot] = value
            if saved.get(value) is None:
                computed_in.setdefault(value, number)
                pending += value.args
    return [
        _reading_saved(sweep, number, sweeps) for number, sweep in enumerate(sweeps) if sweep.roots
    ]


def _reading_saved(sweep: Sweep, number: int, sweeps: Sequence[Sweep]) -> Sweep:
    known = {n: n for n in invariants(sweep.roots, COLUMN)}
    known.update({value: slot for early in sweeps[:number] for slot, value in early.saves.items()})
    return sweep.mapped(lambda root: scalars.rewrite([root], known)[0])


def _is_worth_saving(value: Node) -> bool:
    if value.type == "i1" or indices.is_bounded(value):
        return False
    moving = {arg for arg in value.args if arg.depends & COLUMN}
    return value.op == "load" or work(value) > 1 or len(moving) > 1


def is_slow(value: Node) -> bool:
    return any(work(n) > 1 for n in variants([value], COLUMN))


def on_lanes(
    sweep: Sweep,
    kernel: Kernel,
    first: Node,
    width: int,
    can_pack: Callable[[Node, Node], bool],
    live: Node = TRUE,
) -> Sweep:
    """The sweep at columns `first` to `first + width`, of which only the `live` ones exist.

    A value has lanes if it depends on LANE. A load of neighbouring elements becomes
    `packed(buffer, first offset, guard, lane)`, if `can_pack` agrees to its offset and guard.
    """
    lane = lane_of(width)
    known = {n: n for n in invariants(sweep.roots, COLUMN) if not n.depends & ~kernel.row.depends}
    if kernel.column.depends:
        known[kernel.column] = indices.plus(first, lane)

    def finish(value: Node) -> Node:
        if value.op == "carried":
            return node("carried", value.type, (lane,), value.attr)
        if not value.depends & LANE:
            return value
        value = scalars.guarded(value, live)
        if value.op == "load":
            buffer, offset, guard = value.args
            start = indices.minus(offset, lane)
            if not start.depends & LANE and can_pack(start, guard):
                return node("packed", value.type, (buffer, start, guard, lane))
        return value

    return sweep.mapped(lambda root: scalars.rewrite([root], known, finish)[0])


def lane_of(width: int) -> Node:
    return indices.variable(LANE, indices.index(width))
