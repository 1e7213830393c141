"""Finds the inputs and buffers that a graph changes, and the ops that change them.

AOTAutograd's graph computes the new value of each, and ends with a `copy_` into it.
"""

from __future__ import annotations

import torch
from torch.fx import Graph, Node

from mublaslt_mlir.frontends.pytorch.emit.specs import is_dense
from mublaslt_mlir.frontends.pytorch.graph.nodes import aten_name, kind_of, mutates, traced_value
from mublaslt_mlir.frontends.pytorch.rules import Kind
from mublaslt_mlir.frontends.pytorch.rules.scatters import SCATTERS

_UPDATES = (*SCATTERS, "slice_scatter.default", "select_scatter.default")
_MARK = "mublaslt_updates_state"


def take_states(graph: Graph) -> list[Node]:
    """Returns the placeholders that change. Their new values become the graph's last outputs.

    That leaves a graph without effects, whose ops may be reordered.
    """
    copies = [node for node in graph.nodes if mutates(node)]
    if not all(aten_name(x) == "copy_.default" and _is_input(first_operand(x)) for x in copies):
        return []
    (output,) = graph.find_nodes(op="output")
    states: dict[Node, Node] = {}
    for copy in copies:
        state, new = copy.args[:2]
        assert isinstance(state, Node) and isinstance(new, Node)
        copy.replace_all_uses_with(new)
        graph.erase_node(copy)
        states[state] = new
    mark_updates(graph, set(states))
    returned = output.args[0]
    assert isinstance(returned, list | tuple)
    output.args = ((*returned, *states.values()),)
    for new in states.values():
        _give_own_op(new)
    return list(states)


def new_values(graph: Graph, states: list[Node]) -> dict[Node, Node]:
    """The value that each state must have when the graph has run."""
    (output,) = graph.find_nodes(op="output")
    returned = output.args[0]
    assert isinstance(returned, list | tuple)
    last = [node for node in returned[len(returned) - len(states) :] if isinstance(node, Node)]
    return dict(zip(states, last, strict=True))


def updates_state(node: Node) -> bool:
    """Whether it writes some elements of a state, or of a view of one."""
    return _MARK in node.meta


def first_operand(node: Node) -> Node | None:
    return node.args[0] if node.args and isinstance(node.args[0], Node) else None


def _is_input(node: Node | None) -> bool:
    return node is not None and node.op == "placeholder"


def mark_updates(graph: Graph, states: set[Node]) -> None:
    for node in graph.nodes:
        if first_operand(node) in states and aten_name(node) in _UPDATES:
            node.meta[_MARK] = True
        if first_operand(node) in states and (updates_state(node) or kind_of(node) is Kind.FREE):
            states.add(node)


def _give_own_op(new: Node) -> None:
    """An update of a view ends in a view, which no region would have among its results."""
    update: Node | None = new
    while update is not None and kind_of(update) is Kind.FREE:
        update = first_operand(update)
    value = traced_value(new)
    if update is None or update is new or not updates_state(update) or not is_dense(value):
        return
    with new.graph.inserting_after(new):
        clone = new.graph.call_function(torch.ops.aten.clone.default, (new,))
    clone.meta = new.meta | {_MARK: True}
    new.replace_all_uses_with(clone, lambda user: user is not clone)
