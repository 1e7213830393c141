"""Questions about the nodes of an ATen graph."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from mublaslt_mlir.frontends.pytorch.rules import RULES, Kind, Rule
from mublaslt_passes.ir.traversal import reachable


def is_getitem(node: Node) -> bool:
    return node.op == "call_function" and node.target is operator.getitem


def producer(node: Node) -> Node:
    """The op that computes a node: for one of several results, the op that has them all."""
    source = node.args[0] if is_getitem(node) else node
    return source if isinstance(source, Node) else node


def aten_name(node: Node) -> str | None:
    """`name.overload`, if the node is an ATen op."""
    target = node.target
    if isinstance(target, torch._ops.OpOverload) and target.namespace == "aten":
        return str(target.__name__)
    return None


def is_fused_attention(node: Node) -> bool:
    return (aten_name(node) or "").startswith("_scaled_dot_product_")


def display_name(node: Node) -> str:
    return op_name(node.target)


def op_name(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return str(target).removesuffix(".default")
    return str(getattr(target, "__name__", target))


def rule_of(node: Node) -> Rule | None:
    return RULES.get(aten_name(producer(node)) or "")


def kind_of(node: Node) -> Kind | None:
    rule = rule_of(node)
    return rule.kind if rule else None


def traced_value(node: Node) -> Any:
    return node.meta.get("val")


def tensors_of(node: Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(traced_value(node)) if isinstance(leaf, torch.Tensor)]


def schema_arguments(node: Node) -> list[Any]:
    """Every argument of an op's schema in order, with defaults filled in."""
    assert isinstance(node.target, torch._ops.OpOverload)
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def named_arguments(node: Node) -> dict[str, Any]:
    assert isinstance(node.target, torch._ops.OpOverload)
    names = (each.name for each in node.target._schema.arguments)
    return dict(zip(names, schema_arguments(node), strict=True))


def views_of(node: Node, is_view: Callable[[Node], bool]) -> set[Node]:
    """The node itself is among them."""
    return reachable([node], lambda each: filter(is_view, each.users))


def readers_of(node: Node, is_view: Callable[[Node], bool]) -> set[Node]:
    """The users of a node and of its views, other than those views."""
    views = views_of(node, is_view)
    return {user for view in views for user in view.users} - views


def mutates(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target._schema.is_mutable)


def erase_if_unused(node: Node) -> None:
    """Erases an op that nothing reads, and in turn what only it read."""
    pending = {node: None}
    while pending:
        node, _ = pending.popitem()
        if node.op == "call_function" and not node.users and not keeps_order(node):
            pending |= dict.fromkeys(node.all_input_nodes)
            node.graph.erase_node(node)


def keeps_order(node: Node) -> bool:
    """Whether it may draw random numbers, talk to other ranks, or have some other effect."""
    if node.op != "call_function" or is_getitem(node):
        return False
    if aten_name(node) is None:
        return not isinstance(traced_value(node), torch.SymInt | torch.SymFloat | torch.SymBool)
    assert isinstance(node.target, torch._ops.OpOverload)
    return torch.Tag.nondeterministic_seeded in node.target.tags or node.is_impure()
