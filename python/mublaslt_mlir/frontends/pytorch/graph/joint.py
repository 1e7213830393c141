"""AOTAutograd's joint graph, before it is cut into a forward and a backward pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from mublaslt_mlir.frontends.pytorch.emit.specs import traced
from mublaslt_mlir.frontends.pytorch.graph.nodes import tensors_of, traced_value
from mublaslt_passes.ir.traversal import reachable


def backward_nodes(graph: Graph, forward_outputs: int) -> set[Node]:
    """The gradients that come in, and all that was traced from their first use on."""
    tangents = [n for n in graph.find_nodes(op="placeholder") if "tangents" in str(n.target)]
    output = graph.output_node()
    first = min((user for node in tangents for user in node.users), default=output)
    results = [n for n in tree_leaves(output.args)[:forward_outputs] if isinstance(n, Node)]
    forward = reachable(results, lambda node: node.all_input_nodes)
    return {*tangents, *(node for node in graph.nodes if first <= node < output)} - forward


def mutated_inputs(graph: Graph) -> list[Node]:
    """These have other values by the time of the backward pass."""
    roles = tree_leaves(graph.output_node().meta.get("desc", []))
    mutated = [getattr(role, "mutated_input", None) for role in roles]
    inputs = graph.find_nodes(op="placeholder")
    return [node for node in inputs if "desc" in node.meta and node.meta["desc"] in mutated]


def storages(nodes: Iterable[Node]) -> dict[StorageWeakRef, int]:
    """With their bytes. Views share one."""
    tensors = (x for node in nodes for x in tensors_of(node) if x.layout == torch.strided)
    found = (x.untyped_storage() for x in tensors)
    return {StorageWeakRef(each): traced(each.nbytes()) for each in found}  # type: ignore[no-untyped-call]


def is_checkpointed(node: Node) -> bool:
    """A checkpoint of the user's has decided for its own ops what is kept."""
    return "recompute" in node.meta


def copy_into_backward(
    graph: Graph, repeated: Collection[Node], backward: Collection[Node]
) -> dict[Node, Node]:
    """Has the backward pass read copies of `repeated`. Each stands just before its first reader."""
    copies: dict[Node, Node] = {}

    def copy_of(node: Node) -> Node:
        if node in repeated and node not in copies:
            copies[node] = graph.node_copy(node, copy_of)
            copies[node].meta["partitioner_tag"] = "is_backward"
        return copies.get(node, node)

    for reader in sorted(backward):
        for operand in reader.all_input_nodes:
            with graph.inserting_before(reader):
                copy = copy_of(operand)
            if copy is not operand:
                reader.replace_input_with(operand, copy)
    return copies


def call_before(place: Node, op: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
    """A new node with its traced value. It has the source line and the pass of `place`."""
    with place.graph.inserting_before(place):
        node = place.graph.call_function(op, args, kwargs)
    with tensors_of(place)[0].fake_mode, enable_python_dispatcher():  # type: ignore[attr-defined]
        node.meta = place.meta | {"val": op(*map_arg(args, traced_value), **kwargs)}
    node.meta.pop("tensor_meta", None)
    return node
