"""Has the backward pass compute the steps of an activation again, from its kept operand.

Of a GELU that is written by hand, autograd keeps the operand and three more tensors of its size.
"""

from __future__ import annotations

import torch
from torch.fx import Graph, Node

from mublaslt_mlir.frontends.pytorch.graph import joint
from mublaslt_mlir.frontends.pytorch.graph.joint import is_checkpointed
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    erase_if_unused,
    kind_of,
    readers_of,
    tensors_of,
)
from mublaslt_mlir.frontends.pytorch.rules import Kind
from mublaslt_passes.ir.traversal import reachable

# More would cost a kernel more than the load that they save.
MOST_REPEATED_OPS = 8
_COMPARISONS = {f"{name}.Tensor" for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def recompute_activations(graph: Graph, backward: set[Node]) -> None:
    """The new nodes of the backward pass join `backward`."""
    mutated = joint.storages(joint.mutated_inputs(graph)).keys()
    compared = _compared(backward)
    # For a function of one kept tensor: that tensor, and the steps from it.
    ways: dict[Node, tuple[Node, frozenset[Node]]] = {}
    repeated: set[Node] = set()
    for node in [each for each in graph.nodes if each not in backward]:
        readers = [x for x in readers_of(node, _is_detach) if x in backward and tensors_of(x)]
        way = _way_to(node, ways)
        if way and node not in compared and all(map(_is_elementwise, readers)):
            ways[node] = way
            repeated |= way[1] if readers else set()
        elif readers and not is_checkpointed(node) and mutated.isdisjoint(joint.storages([node])):
            ways[node] = node, frozenset()
    backward.update(joint.copy_into_backward(graph, repeated, backward).values())
    for node in sorted(repeated, reverse=True):
        if not node._erased:
            erase_if_unused(node)


def _compared(backward: set[Node]) -> set[Node]:
    """The gradient of a maximum finds it by comparing, so a copy must not differ in any bit."""
    comparisons = [node for node in backward if aten_name(node) in _COMPARISONS]
    return reachable(
        comparisons, lambda x: x.all_input_nodes if x in backward or _is_detach(x) else []
    )


def _way_to(
    node: Node, ways: dict[Node, tuple[Node, frozenset[Node]]]
) -> tuple[Node, frozenset[Node]] | None:
    operands = node.all_input_nodes
    if not (_is_elementwise(node) or _is_detach(node)) or is_checkpointed(node):
        return None
    # A mask is smaller than its operand, and must be the one that the forward pass used.
    if not all(x.is_floating_point() for x in tensors_of(node)):
        return None
    if not all(each in ways for each in operands) or len({ways[x][0] for x in operands}) != 1:
        return None
    steps = frozenset([node]).union(*(ways[each][1] for each in operands))
    is_cheap = sum(not _is_detach(step) for step in steps) <= MOST_REPEATED_OPS
    return (ways[operands[0]][0], steps) if is_cheap else None


def _is_detach(node: Node) -> bool:
    return aten_name(node) in ("detach.default", "alias.default")


def _is_elementwise(node: Node) -> bool:
    return kind_of(node) is Kind.COMPUTE and torch.Tag.pointwise in getattr(node.target, "tags", ())
