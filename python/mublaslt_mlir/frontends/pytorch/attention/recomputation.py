"""Has the backward pass compute attention's scores again, so that the forward one keeps none.

It works on the joint graph, and so on hand-written attention too. The ops are copied into the
backward pass here: PyTorch's own marks for that change how it treats the whole graph.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from mublaslt_mlir.frontends.pytorch.attention.routes import is_short
from mublaslt_mlir.frontends.pytorch.emit.specs import traced
from mublaslt_mlir.frontends.pytorch.graph.dropout import (
    can_draw_apart,
    draw_mask_apart,
    generator_state,
)
from mublaslt_mlir.frontends.pytorch.graph.eager_semantics import plain_eager
from mublaslt_mlir.frontends.pytorch.graph.joint import (
    copy_into_backward,
    is_checkpointed,
    mutated_inputs,
    storages,
)
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    erase_if_unused,
    kind_of,
    producer,
    tensors_of,
    traced_value,
)
from mublaslt_mlir.frontends.pytorch.rules import Kind
from mublaslt_passes.ir.traversal import reachable

_EXPONENTIALS = "_softmax.default", "_safe_softmax.default", "exp.default"
_PRODUCTS = "bmm.default", "baddbmm.default", "mm.default"


def recompute_scores(graph: Graph, backward: Collection[Node]) -> None:
    mutated = storages(mutated_inputs(graph))
    scores: set[Node] = set()
    for node in graph.nodes:
        if aten_name(node) in _EXPONENTIALS and node not in backward:
            found = _scores_around(node, backward)
            operands = (operand for each in found for operand in each.all_input_nodes)
            scores |= found if mutated.keys().isdisjoint(storages(operands)) else set()
    if scores and not _are_small(scores, backward):
        _recompute(graph, scores, backward)


def _shape(node: Node) -> list[int]:
    return [traced(size) for size in tree_leaves(traced_value(node))[0].shape]


def _is_dropout(node: Node) -> bool:
    return aten_name(node) == "native_dropout.default" and can_draw_apart(node)


def _scores_around(exponential: Node, backward: Collection[Node]) -> set[Node]:
    """The scores and their masks, if it lies between two products. Else nothing."""
    shape = _shape(exponential)
    count = math.prod(shape)

    def is_scores(node: Node, sizes: Collection[int] = (count,)) -> bool:
        is_plain = kind_of(node) and isinstance(traced_value(node), torch.Tensor)
        if node in backward or is_checkpointed(node):
            return False
        if not (is_plain and producer(node) is node) and not _is_dropout(producer(node)):
            return False
        return _shape(node)[-2:] == shape[-2:] or math.prod(_shape(node)) in sizes

    def sources(node: Node) -> Iterable[Node]:
        return () if kind_of(node) is Kind.MATMUL else filter(is_scores, node.all_input_nodes)

    def readers(node: Node) -> Iterable[Node]:
        # The rows' statistics too: a fused kernel does not store them.
        sizes = count, math.prod(shape[:-1])
        return (n for n in node.users if is_scores(n, sizes) and kind_of(n) is not Kind.MATMUL)

    if len(shape) < 2 or not is_scores(exponential):
        return set()
    before, after = (reachable([exponential], step) for step in (sources, readers))
    users = (user for node in after for user in node.users if user not in backward)
    if not all(any(aten_name(n) in _PRODUCTS for n in nodes) for nodes in (before, users)):
        return set()
    return reachable(before, readers)


def _are_small(scores: Collection[Node], backward: Collection[Node]) -> bool:
    """Whether keeping them at most doubles what is kept, at every size that the graph serves."""
    for product in (node for node in scores if aten_name(node) in _PRODUCTS):
        queries, keys = traced_value(product).shape[-2:]
        factor = product.args[-1]
        assert isinstance(factor, Node)
        depth = _shape(factor)[-2]
        is_static = isinstance(queries, int) and isinstance(keys, int)
        if not is_static or not is_short(queries, keys, depth, depth):
            return False
    kept = {each for node in backward for each in node.all_input_nodes if each not in backward}
    of_scores = storages(node for node in kept if node in scores)
    return 2 * sum(of_scores.values()) <= sum(storages(kept).values())


def _recompute(graph: Graph, scores: Collection[Node], backward: Collection[Node]) -> None:
    """Each copy stands just before its first reader, so one layer's scores live at a time."""
    for node, copy in copy_into_backward(graph, scores, backward).items():
        if _is_dropout(node):
            draw_mask_apart(graph, copy, _state_before(node))
    for node in sorted(scores, reverse=True):
        if not node._erased:
            erase_if_unused(node)


def _state_before(dropout: Node) -> Node:
    like = tensors_of(dropout)[0]
    device, mode = like.device, like.fake_mode  # type: ignore[attr-defined]
    with dropout.graph.inserting_before(dropout):
        state = dropout.graph.call_function(generator_state, (device, dropout.name))
    with plain_eager():
        size = generator_state(device).shape
        with mode:
            state.meta = dropout.meta | {"val": torch.empty(size, dtype=torch.uint8, device="cpu")}
    return state
