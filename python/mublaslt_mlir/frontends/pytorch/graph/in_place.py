"""Decides which steps of a plan compute a state's next value in the state's own memory.

That is safe if no later step reads the value that lies there. Any other new value is copied
into its state when the graph has run.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    is_getitem,
    readers_of,
    tensors_of,
    traced_value,
    views_of,
)
from mublaslt_mlir.frontends.pytorch.graph.partition import Plan, Region
from mublaslt_mlir.frontends.pytorch.graph.state import first_operand, updates_state

# Besides pointwise ops, PyTorch may run these in place.
_INDEXED_WRITES = {
    *("index_add", "index_copy", "index_fill", "index_put", "index_reduce"),
    *("copy", "masked_scatter", "put", "scatter", "scatter_add", "scatter_reduce"),
}


def with_updates_in_place(plan: Plan, states: Mapping[Node, Node]) -> Plan:
    """`states` has the new value of each placeholder that changes."""
    planner = _Planner(plan)
    for state, new in states.items():
        planner.place(state, new)
    held = planner.overwritten
    steps = [
        dataclasses.replace(step, overwrites=tuple((x, held[x]) for x in step.results if x in held))
        if isinstance(step, Region)
        else step
        for step in plan.steps
    ]
    return Plan(steps, plan.free, held)


def in_place_variant(node: Node) -> OpOverload | None:
    """The op that does the same to its first operand, where it lies."""
    name, _, overload = (aten_name(node) or "").partition(".")
    if name not in _INDEXED_WRITES and torch.Tag.pointwise not in getattr(node.target, "tags", ()):
        return None
    variant = getattr(getattr(torch.ops.aten, f"{name}_", None), overload, None)
    return variant if isinstance(variant, OpOverload) else None


class _Planner:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._places = {
            node: place
            for place, step in enumerate(plan.steps)
            for node in (step.members if isinstance(step, Region) else [step])
        }
        self.overwritten: dict[Node, Node] = {}

    def place(self, state: Node, new: Node) -> None:
        held = state
        for node in _series(state, new):
            if node in self._places and node not in self.overwritten and self._fits(node, held):
                returned = any(x.op == "output" for x in self._readers(node))
                if (node is new or not returned) and self._may_be_read_from(node, state):
                    self.overwritten[node], held = held, node

    def _fits(self, node: Node, held: Node) -> bool:
        """Whether the step that computes `node` may overwrite `held`."""
        place, new, old = self._places[node], traced_value(node), traced_value(held)
        if (new.dtype, new.device, new.ndim) != (old.dtype, old.device, old.ndim):
            return False
        if old.is_neg() or not all(map(_are_equal, new.shape, old.shape)):
            return False
        readers = self._readers(held)
        # A view that PyTorch makes would reach a region as another argument, or outlive its data.
        if any(self._places[x] > place or _shares_memory(x, old) for x in readers):
            return False
        if isinstance(step := self._plan.steps[place], Region):
            return node in step.results
        others: list[Node] = []
        torch.fx.map_arg((node.args[1:], node.kwargs), others.append)
        views = views_of(held, self._plan.free.__contains__)
        is_first = first_operand(node) is held and views.isdisjoint(others)
        return is_first and in_place_variant(node) is not None

    def _may_be_read_from(self, node: Node, state: Node) -> bool:
        """Later steps were traced with the layout of `node`, and will get that of `state`."""
        later = [x for x in self._readers(node) if self._places[x] != self._places[node]]
        if any("as_strided" in (aten_name(x) or "") for x in later):
            return False
        if all(x.op == "output" and x in node.users for x in later):
            return True
        new, old = traced_value(node), traced_value(state)
        axes = zip(new.shape, new.stride(), old.stride(), strict=True)
        return all(_are_equal(size, 1) or _are_equal(a, b) for size, a, b in axes)

    def _readers(self, node: Node) -> set[Node]:
        return readers_of(node, self._plan.free.__contains__)


def _series(state: Node, new: Node) -> list[Node]:
    """The updates that lead from `state` to `new`, in order, and then `new`."""
    found, node = [new], first_operand(new)
    while node is not None and node is not state and not is_getitem(node):
        name = (aten_name(node) or "").partition(".")[0]
        found += [node] * (updates_state(node) or name in _INDEXED_WRITES)
        node = first_operand(node)
    return found[::-1] if node is state else [new]


def _are_equal(a: int | torch.SymInt, b: int | torch.SymInt) -> bool:
    return statically_known_true(a == b)


def _shares_memory(node: Node, tensor: torch.Tensor) -> bool:
    strided = (each for each in tensors_of(node) if each.layout == torch.strided)
    return any(each.untyped_storage() is tensor.untyped_storage() for each in strided)
