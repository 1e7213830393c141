"""Cuts a graph into few, large regions, with PyTorch's ops between them.

Each node gets a stage: even ones run in PyTorch, odd ones are compiled. Views and constants
have none. A region repeats those that it reads, so a weight's transpose never becomes a copy,
and an output that is a view stays a real view, made by PyTorch.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping

import torch
from torch.fx import Graph, Node

from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    is_getitem,
    keeps_order,
    kind_of,
    producer,
    tensors_of,
)
from mublaslt_mlir.frontends.pytorch.rules import Kind


@dataclasses.dataclass(frozen=True)
class Region:
    """Nodes on one device that become one compiled function."""

    members: tuple[Node, ...]
    results: tuple[Node, ...]
    device: torch.device
    overwrites: tuple[tuple[Node, Node], ...] = ()
    """Its share of the plan's."""
    permuted: frozenset[Node] = frozenset()
    """The operands that it takes with their axes in memory order."""
    private: frozenset[Node] = frozenset()
    """The results that only regions read. They are contiguous, whatever their traced strides."""


@dataclasses.dataclass(frozen=True)
class Plan:
    steps: list[Node | Region]
    """In the order in which they run. Placeholders and free nodes are not among them."""
    free: frozenset[Node]
    overwrites: Mapping[Node, Node] = dataclasses.field(default_factory=dict)
    """For each node that is computed in place, the node whose memory it takes."""

    @property
    def regions(self) -> list[Region]:
        return [step for step in self.steps if isinstance(step, Region)]


def partition(graph: Graph, refused: Collection[Node]) -> Plan:
    nodes = [node for node in graph.nodes if node.op != "placeholder"]
    accepted = [node for node in nodes if kind_of(node) and producer(node) not in refused]
    free = frozenset(node for node in accepted if kind_of(node) is Kind.FREE)
    compiled = set(accepted) - free
    sources = _sources(nodes, free)
    stages = _stages(sources, compiled)

    groups: dict[tuple[int, torch.device | None], list[Node]] = {}
    for node in sources:
        device = tensors_of(producer(node))[0].device if node in compiled else None
        groups.setdefault((stages[node], device), []).append(node)
    escaping = {s for node in sources for s in sources[node] if stages[s] != stages[node]}
    steps: list[Node | Region] = []
    for (_, device), members in sorted(groups.items(), key=lambda group: group[0][0]):
        results = tuple(node for node in members if node in escaping)
        steps += members if device is None else [Region(tuple(members), results, device)]
    return Plan(steps, free)


def _sources(nodes: list[Node], free: frozenset[Node]) -> dict[Node, set[Node]]:
    """For each staged node, the staged nodes that must run before it."""
    behind: dict[Node, set[Node]] = {}
    last_ordered: set[Node] = set()
    for node in nodes:
        behind[node] = set()
        for operand in node.all_input_nodes:
            if operand.op != "placeholder":
                behind[node] |= behind[operand] if operand in free else {operand}
        if keeps_order(node) or node.op == "output":
            behind[node] |= last_ordered
            last_ordered = {node}
    return {node: before for node, before in behind.items() if node not in free}


def _stages(sources: dict[Node, set[Node]], compiled: set[Node]) -> dict[Node, int]:
    stages: dict[Node, int] = {}

    def place(node: Node, floor: int) -> None:
        stage = max([floor, *(stages[source] for source in sources[node])])
        stages[node] = stage + (stage % 2 != (node in compiled))

    # The prologue is what comes before any matmul: masks, positions, casts of weights.
    prologue: dict[Node, None] = {}
    for node in sources:
        early = node.op != "output" and all(source in prologue for source in sources[node])
        if early and not (node in compiled and kind_of(node) is Kind.MATMUL):
            prologue[node] = None
            place(node, 0)
    # Matmuls wait for all of it that PyTorch runs, which would otherwise split their region.
    start = max((stages[node] for node in prologue if node not in compiled), default=0)
    for node in sources:
        if node not in prologue:
            place(node, max(stages.values(), default=0) if node.op == "output" else start)
    _sink([node for node in prologue if node in compiled], sources, stages)
    return stages


def _sink(nodes: list[Node], sources: dict[Node, set[Node]], stages: dict[Node, int]) -> None:
    """Moves compiled nodes to the last region before their first reader."""
    readers: dict[Node, list[Node]] = {}
    for node, before in sources.items():
        for source in before:
            readers.setdefault(source, []).append(node)
    for node in reversed(nodes):
        first = min((stages[reader] for reader in readers.get(node, ())), default=stages[node])
        stages[node] = first - (first % 2 == 0)
    # The parts of a result cannot be in another region than the op.
    for node in nodes:
        if is_getitem(node):
            stages[node] = stages[producer(node)]
