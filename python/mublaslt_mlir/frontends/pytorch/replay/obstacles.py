"""Says what keeps a graph from being captured, before any capture is tried."""

from __future__ import annotations

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    display_name,
    mutates,
    named_arguments,
    traced_value,
)

_UNSAFE_TAGS = {torch.Tag.data_dependent_output, torch.Tag.cudagraph_unsafe}


def obstacle(graph: Graph, device: torch.device) -> str | None:
    """A capture would not even notice some of these, and its replays would be wrong."""
    for node in graph.nodes:
        if reason := _of_op(node) or _of_draws(node, device) or _of_value(node, device):
            is_op = node.op == "call_function"
            return f"{display_name(node) if is_op else 'an input or a constant'} {reason}"
    return None


def _of_op(node: Node) -> str | None:
    op = node.target
    if isinstance(op, torch._ops.HigherOrderOperator):
        return "runs code of its own on the host"
    if not isinstance(op, torch._ops.OpOverload):
        return None
    if _UNSAFE_TAGS.intersection(op.tags):
        return "needs the host"
    if "c10d" in op.namespace:
        return "talks to other processes"
    return "changes a tensor that is not tracked" if mutates(node) else None


def _of_draws(node: Node, device: torch.device) -> str | None:
    op = node.target
    if not isinstance(op, torch._ops.OpOverload):
        return None
    arguments = named_arguments(node)
    if "dropout_p" in arguments:
        # Attention keeps its seeds on the host or the device, by whether it is being captured.
        return "has dropout" if arguments["dropout_p"] else None
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    return (
        "may draw the same numbers in each replay" if is_random and device.type != "cuda" else None
    )


def _of_value(node: Node, device: torch.device) -> str | None:
    value = traced_value(node)
    if not node.users or not isinstance(value, torch.Tensor):
        return None
    if value.device != device:
        return f"has a tensor on {value.device}"
    if value.layout != torch.strided:
        return "has a sparse tensor"
    return "has a size that depends on data" if free_unbacked_symbols(value) else None
