"""Has a loss keep its logits and two numbers a row for the backward pass.

Autograd keeps the log-probabilities, which the forward pass would write for that alone. They are
as many as the logits, and often twice as wide.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Mapping

import torch
from torch.fx import Graph, Node
from torch.multiprocessing.reductions import StorageWeakRef

from mublaslt_mlir.frontends.pytorch.emit.specs import traced, wide
from mublaslt_mlir.frontends.pytorch.graph import joint
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    erase_if_unused,
    kind_of,
    schema_arguments,
    traced_value,
)
from mublaslt_mlir.frontends.pytorch.rules import Kind
from mublaslt_passes.ir.traversal import reachable

aten = torch.ops.aten

_NORMALISING = "_log_softmax.default", "logsumexp.default"
# The logits may be a part of a tensor, which would be kept whole.
_MOST_GROWTH = 2


def recompute_log_probabilities(graph: Graph, backward: set[Node]) -> None:
    """The new nodes of the backward pass join `backward`."""
    mutated = joint.storages(joint.mutated_inputs(graph)).keys()
    writable = _writable_before_backward(graph, backward)
    for node in [each for each in graph.nodes if aten_name(each) in _NORMALISING]:
        if node in backward or joint.is_checkpointed(node):
            continue
        way = _way_back(node.all_input_nodes[0])
        if not way or not mutated.isdisjoint(joint.storages(way[-1:])):
            continue
        repeated = set(way[:-1])
        if node.target is aten._log_softmax.default:
            if not _is_only_reduced(node, backward):
                continue
            *steps, result = _spell_out(node)
            copies = reachable([result], lambda each: filter(_is_copy, each.users))
            repeated |= {*steps, *copies} - backward
        recomputed = joint.copy_into_backward(graph, repeated, backward)
        backward.update(recomputed.values())
        if not writable.isdisjoint(joint.storages(way[-1:])):
            _keep_a_copy(way[-1], recomputed)
        for each in sorted(repeated, reverse=True):
            if not each._erased:
                erase_if_unused(each)


def _writable_before_backward(graph: Graph, backward: Collection[Node]) -> set[StorageWeakRef]:
    """The storages that the caller has, and that eager's backward pass would not read."""
    ends = [*graph.find_nodes(op="placeholder"), *graph.output_node().all_input_nodes]
    kept = (each for node in backward for each in node.all_input_nodes if each not in backward)
    return joint.storages(n for n in ends if n not in backward).keys() - joint.storages(kept).keys()


def _keep_a_copy(logits: Node, recomputed: Mapping[Node, Node]) -> None:
    """The copy stands before an op of the loss, since another reader may give only a size."""
    if readers := [user for user in logits.users if user in recomputed]:
        copy = joint.call_before(min(readers), aten.clone.default, logits)
        for reader in readers:
            recomputed[reader].replace_input_with(logits, copy)


def _count(node: Node) -> int:
    value = traced_value(node)
    return traced(value.numel()) if isinstance(value, torch.Tensor) else 0


def _is_copy(node: Node) -> bool:
    """Whether it is a view, a copy or a cast of one tensor, which a kernel reads through."""
    source = node.args[0] if node.args else None
    if not isinstance(source, Node) or not _count(node) or not _count(source):
        return False
    if joint.is_checkpointed(node) or traced_value(node).device != traced_value(source).device:
        return False
    return kind_of(node) is Kind.FREE or aten_name(node) in ("clone.default", "_to_copy.default")


def _is_only_reduced(log_softmax: Node, backward: Collection[Node]) -> bool:
    """Whether the forward pass could do without its result in memory."""

    def readers(node: Node) -> Iterator[Node]:
        is_whole = kind_of(node) is Kind.FREE or _count(node) >= _count(log_softmax)
        return (user for user in node.users if is_whole and user not in backward)

    found = reachable([log_softmax], readers)
    has_rows = traced_value(log_softmax).ndim > 1 and _count(log_softmax) > 0
    return has_rows and all(kind_of(node) in (Kind.FREE, Kind.COMPUTE) for node in found)


def _way_back(logits: Node) -> list[Node]:
    """From them through views and casts to the tensor to keep. Empty if all are too large."""
    way = [logits]
    while _is_copy(way[-1]):
        way.append(way[-1].all_input_nodes[0])
    most = _MOST_GROWTH * _count(logits) * traced_value(logits).element_size()
    while way and sum(joint.storages(way[-1:]).values()) > most:
        way.pop()
    return way


def _spell_out(log_softmax: Node) -> list[Node]:
    """Replaces it by its formula. Returns the ops from its operand to its result, in order.

    The maximum and the logarithm stay apart, since their sum would round away a small loss.
    """
    call = functools.partial(joint.call_before, log_softmax)
    logits, dim, _ = schema_arguments(log_softmax)
    dtype = traced_value(log_softmax).dtype
    # Logits that are transposed, to have their classes second, still lie in rows.
    axis = -1 if traced(traced_value(logits).stride(dim)) == 1 else dim
    rows = call(aten.transpose.int, logits, dim, axis)
    widened = call(aten._to_copy.default, rows, dtype=wide(dtype))
    shifted = call(aten.sub.Tensor, widened, call(aten.amax.default, widened, [axis], True))
    total = call(aten.sum.dim_IntList, call(aten.exp.default, shifted), [axis], True)
    exact = call(aten.sub.Tensor, shifted, call(aten.log.default, total))
    back = call(aten.transpose.int, exact, dim, axis)
    result = call(aten._to_copy.default, back, dtype=dtype, memory_format=torch.contiguous_format)
    log_softmax.replace_all_uses_with(result)
    log_softmax.graph.erase_node(log_softmax)
    return [rows, widened, shifted, exact, back, result]
