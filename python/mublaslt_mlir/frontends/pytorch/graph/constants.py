"""Computes, while compiling, tensors that depend on no input of the graph."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from mublaslt_mlir.frontends.pytorch.graph.eager_semantics import plain_eager
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    erase_if_unused,
    keeps_order,
    kind_of,
    mutates,
    traced_value,
)
from mublaslt_mlir.frontends.pytorch.rules import Kind

_MOST_FOLDED_ELEMENTS = 2**20


def constant_value(node: Node, most_elements: int) -> torch.Tensor | None:
    """None if it depends on an input, or takes a tensor of more than `most_elements`."""
    needed, pending = {node}, [node]
    while pending:
        if not _is_computable(pending[-1], most_elements):
            return None
        fresh = set(pending.pop().all_input_nodes) - needed
        needed |= fresh
        pending += fresh
    values: dict[Node, Any] = {}
    try:
        with plain_eager():
            for each in sorted(needed):
                assert callable(each.target)
                args, kwargs = map_arg((each.args, each.kwargs), values.__getitem__)
                values[each] = each.target(*args, **kwargs)
    except (RuntimeError, IndexError):
        # The graph raises it when it runs.
        return None
    result: torch.Tensor = values[node]
    return result


def _is_computable(node: Node, most_elements: int) -> bool:
    name, value = aten_name(node), traced_value(node)
    if name is None or "empty" in name or keeps_order(node) or not isinstance(value, torch.Tensor):
        return False
    is_static = all(isinstance(size, int) for size in value.shape)
    return is_static and value.layout == torch.strided and value.numel() <= most_elements


def fold_constants(module: GraphModule) -> None:
    """Stores the constant results of ops that have no rule, as `transformers`' masks hold."""
    if any(map(mutates, module.graph.nodes)):
        return
    for node in list(module.graph.nodes):
        if aten_name(node) is None or kind_of(node) or not node.users or _may_escape(node):
            continue
        value = constant_value(node, _MOST_FOLDED_ELEMENTS)
        if value is None or value.stride() != traced_value(node).stride():
            continue
        module.register_buffer(name := f"_folded_{node.name}", value)
        with module.graph.inserting_before(node):
            stored = module.graph.get_attr(name)
        node.replace_all_uses_with(stored, propagate_meta=True)
        erase_if_unused(node)


def _may_escape(node: Node) -> bool:
    """Whether anything but a region's ops may get its memory, and so could write to it."""
    return any(
        kind_of(user) is None or (kind_of(user) is Kind.FREE and _may_escape(user))
        for user in node.users
    )
