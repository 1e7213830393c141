"""Writes the gradient of picking one element from each row as a comparison.

Autograd scatters it into zeros, which PyTorch would store and a region would read back.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch.fx import Graph, Node

from mublaslt_mlir.frontends.pytorch.emit.specs import simplified
from mublaslt_mlir.frontends.pytorch.graph.joint import call_before
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    erase_if_unused,
    schema_arguments,
    traced_value,
)

aten = torch.ops.aten


def select_in_place_of_scatters(graph: Graph, backward: set[Node]) -> None:
    """The forward pass has checked the indices. The new nodes join `backward`."""
    for node in sorted(backward):
        zeros = node.args[0] if node.args else None
        if not isinstance(zeros, Node) or aten_name(zeros) != "new_zeros.default":
            continue
        first = node.prev
        selected = _of_gather(node, zeros) or _of_indexing(node, zeros)
        if selected is None:
            continue
        while (first := first.next) is not node:
            backward.add(first)
        selected.meta["val"] = traced_value(node)
        node.replace_all_uses_with(selected)
        erase_if_unused(node)
    backward -= {node for node in backward if node._erased}


def _shape(node: Node) -> list[Any]:
    sizes = traced_value(node).shape
    return [size if isinstance(size, int) else simplified(size.node.expr) for size in sizes]


def _is_read_by(index: Node, op: str, like: Node, *args: Any) -> bool:
    """Whether `op` indexes a tensor of the shape of `like` with `args`."""
    return any(
        aten_name(user) == op
        and user.args[1 : len(args) + 1] == args
        and _shape(user.all_input_nodes[0]) == _shape(like)
        for user in index.users
    )


def _of_gather(node: Node, zeros: Node) -> Node | None:
    if aten_name(node) != "scatter_add.default" or not _shape(zeros):
        return None
    _, dim, index, grad = schema_arguments(node)
    one_each = _shape(zeros)
    one_each[dim] = 1
    if not _shape(index) == _shape(grad) == one_each:
        return None
    is_checked = _is_read_by(index, "gather.default", zeros, dim, index)
    return _selected(node, zeros, dim % len(one_each), index, grad) if is_checked else None


def _of_indexing(node: Node, zeros: Node) -> Node | None:
    """That of `x[torch.arange(len(x)), index]`."""
    if aten_name(node) != "index_put.default":
        return None
    _, indices, grad, _ = schema_arguments(node)
    if len(indices) != 2 or None in indices or len(_shape(zeros)) != 2:
        return None
    rows, index = indices
    if aten_name(rows) != "arange.default" or traced_value(index).dtype != torch.int64:
        return None
    if not _shape(rows) == _shape(index) == _shape(grad) == _shape(zeros)[:1]:
        return None
    is_beside = traced_value(index).device == traced_value(zeros).device
    if not is_beside or not _is_read_by(index, "index.Tensor", zeros, indices):
        return None
    call = functools.partial(call_before, node)
    from_end = call(aten.add.Tensor, index, schema_arguments(zeros)[1][1])
    wrapped = call(aten.where.self, call(aten.lt.Scalar, index, 0), from_end, index)
    index, grad = (call(aten.unsqueeze.default, each, 1) for each in (wrapped, grad))
    return _selected(node, zeros, 1, index, grad)


def _selected(place: Node, zeros: Node, axis: int, index: Node, grad: Node) -> Node:
    call = functools.partial(call_before, place)
    sizes, like = schema_arguments(zeros)[1], traced_value(zeros)
    positions = call(aten.arange.default, sizes[axis], device=like.device)
    for _ in sizes[axis + 1 :]:
        positions = call(aten.unsqueeze.default, positions, -1)
    zero = call(aten.scalar_tensor.default, 0, dtype=like.dtype, device=like.device)
    chosen = call(aten.where.self, call(aten.eq.Tensor, positions, index), grad, zero)
    return call(aten.clone.default, chosen, memory_format=torch.contiguous_format)
