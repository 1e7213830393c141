"""Chooses the ops that a whole model needs, and names those that cannot be compiled."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch.fx import Graph, Node

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.frontends.pytorch.graph.locations import describe
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    display_name,
    is_getitem,
    rule_of,
    tensors_of,
    traced_value,
)

# They restate what the traced types and ranges say.
_RESTATEMENTS = {
    "_assert_tensor_metadata.default",
    "sym_constrain_range.default",
    "sym_constrain_range_for_size.default",
}
_MOST_NAMED = 10


def ops_to_write(graph: Graph) -> list[Node]:
    """Sizes are not among them, since they follow from their traced formulas."""
    needed = {node for node in graph.nodes if node.op == "output" or _has_effect(node)}
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(filter(_is_computed, node.all_input_nodes))
    ops = [node for node in graph.nodes if node in needed and node.op == "call_function"]
    unknown = [
        node
        for node in ops
        if not (is_getitem(node) or rule_of(node) or aten_name(node) == "_assert_scalar.default")
    ]
    if unknown:
        raise refuse(dict.fromkeys(unknown, "it is not among the ops that are imported"))
    return ops


def _has_effect(node: Node) -> bool:
    if node.op != "call_function" or aten_name(node) in _RESTATEMENTS:
        return False
    return "assert" in display_name(node) or aten_name(node) == "_local_scalar_dense.default"


def _is_computed(node: Node) -> bool:
    """`cat` ignores an empty tensor, and every other rule refuses one."""
    if isinstance(traced := traced_value(node), torch.Tensor):
        return not any(isinstance(size, int) and size == 0 for size in traced.shape)
    return bool(tensors_of(node))


def refuse(reasons: Mapping[Node, str]) -> CompileError:
    """An error with a line for the first op of each kind."""
    first = {(display_name(node), why): node for node, why in reversed(list(reasons.items()))}
    named = sorted(first.items(), key=lambda item: item[1])[:_MOST_NAMED]
    lines = (f"{describe(node)}: cannot compile {name}: {why}" for (name, why), node in named)
    return CompileError("\n".join(lines))
