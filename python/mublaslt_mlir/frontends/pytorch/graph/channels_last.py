"""Keeps images and sequences with their channels last, from one convolution to the next."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.utils._pytree import tree_map_only

from mublaslt_mlir.frontends.pytorch.emit.convolution import windows_overlap
from mublaslt_mlir.frontends.pytorch.emit.layout import CHANNELS_LAST
from mublaslt_mlir.frontends.pytorch.emit.specs import is_dense, memory_order
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    is_getitem,
    kind_of,
    mutates,
    producer,
    schema_arguments,
    tensors_of,
    traced_value,
)
from mublaslt_mlir.frontends.pytorch.rules import Kind

_CONVOLUTION = "convolution.default"
# The first operand of each is an image, and so is its first result.
_ON_IMAGES = (
    _CONVOLUTION,
    "_native_batch_norm_legit_no_training.default",
    "max_pool2d_with_indices.default",
)
_COPIES = ("clone.default", "_to_copy.default")
_MARK, _SEQUENCE_MARK = "mublaslt_channels_last", "mublaslt_sequence"


def has_channels_last(node: Node) -> bool:
    """Whether a region holds its image as N, H, W, C."""
    return _MARK in node.meta


def is_sequence(node: Node) -> bool:
    """Whether a region computes it as N, W, C. It enters and leaves as any tensor does."""
    return _SEQUENCE_MARK in node.meta


def is_image_operand(node: Node, place: int) -> bool:
    return place == 0 or aten_name(node) not in _ON_IMAGES


def keep_channels_last(graph: Graph, target: str | None) -> None:
    """A device's 16-bit convolutions want that order, so there other images are converted to it."""
    if any(map(mutates, graph.nodes)):
        return
    chain = _chain(graph)
    others = [node for node in chain if not _is_channels_last(_image(node))]
    convolutions = [node for node in others if aten_name(node) == _CONVOLUTION]
    if all(_prefers_channels_last(_image(node), target) for node in convolutions):
        _convert(graph, others, sum(map(_runs_in_pytorch, convolutions)))
    for node in chain:
        if _is_channels_last(_image(node)):
            node.meta[_MARK] = True


def mark_sequences(graph: Graph) -> None:
    """1-D convolutions whose result is only read transposed are computed in that order."""
    transposed: set[Node] = set()
    for node in reversed(graph.nodes):
        value = traced_value(node)
        if not isinstance(value, Tensor) or value.ndim != 3:
            continue
        fits = aten_name(node) == _CONVOLUTION or _takes_any_order(node)
        if fits and all(user in transposed or _moves_channels_last(user) for user in node.users):
            transposed.add(node)
    for node in sorted(transposed):
        if aten_name(node) == _CONVOLUTION or any(map(is_sequence, node.all_input_nodes)):
            node.meta[_SEQUENCE_MARK] = True


def _moves_channels_last(node: Node) -> bool:
    """Of a reader of a sequence."""
    if aten_name(node) == "transpose.int":
        return {axis % 3 for axis in schema_arguments(node)[1:]} == {1, 2}
    is_permutation = aten_name(node) == "permute.default"
    return is_permutation and [axis % 3 for axis in schema_arguments(node)[1]] == [0, 2, 1]


def _chain(graph: Graph) -> list[Node]:
    """The convolutions, and what follows from them and works in any order of axes."""
    found: dict[Node, None] = {}
    for node in graph.nodes:
        tensors = tensors_of(node)
        if not tensors or tensors[0].ndim != 4 or not is_dense(tensors[0]):
            continue
        if is_getitem(node):
            follows = producer(node) in found and node.args[1] == 0
        else:
            operands = node.args[:1] if aten_name(node) in _ON_IMAGES else node.all_input_nodes
            follows = _takes_any_order(node) and any(each in found for each in operands)
        if follows or aten_name(node) == _CONVOLUTION:
            found[node] = None
    return list(found)


def _takes_any_order(node: Node) -> bool:
    if aten_name(node) in _ON_IMAGES:
        return all(user.args[1] == 0 for user in node.users if is_getitem(user))
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    is_pointwise &= isinstance(traced_value(node), Tensor) and kind_of(node) is Kind.COMPUTE
    return "memory_format" not in node.kwargs if aten_name(node) in _COPIES else is_pointwise


def _convert(graph: Graph, nodes: list[Node], convolutions: int) -> None:
    """Each of PyTorch's `convolutions` would convert twice, so fewer conversions must do."""
    inside = set(nodes)
    sources = {node.args[0] for node in nodes if aten_name(node) == _CONVOLUTION} - inside
    entries = [x for x in graph.nodes if x in sources and not _is_channels_last(_image(x))]
    exits = [x for x in nodes if not inside.issuperset(x.users) and not _is_tuple(x)]
    if len(entries) + len(exits) > convolutions or not all(map(_is_plain, nodes)):
        return
    for node in entries:
        users = [user for user in node.users if user in inside and user.args[0] is node]
        copy = _copy(node, users, torch.channels_last)
        copy.meta["val"] = _with_channels_last(_image(node))
        copy.meta[_MARK] = True
    for node in exits:
        _copy(node, [user for user in node.users if user not in inside], torch.contiguous_format)
    for node in nodes:
        node.meta["val"] = tree_map_only(Tensor, _with_channels_last, traced_value(node))


def _copy(node: Node, users: list[Node], order: torch.memory_format) -> Node:
    with node.graph.inserting_before(min(users)):
        copy = node.graph.call_function(torch.ops.aten.clone.default, (node,))
    copy.kwargs = {"memory_format": order}
    copy.meta = dict(node.meta)
    node.replace_all_uses_with(copy, lambda user: user in users)
    return copy


def _image(node: Node) -> Tensor:
    return tensors_of(node)[0]


def _is_tuple(node: Node) -> bool:
    return not isinstance(traced_value(node), Tensor)


def _is_channels_last(image: Tensor) -> bool:
    return image.ndim == 4 and memory_order(image) == CHANNELS_LAST


def _is_plain(node: Node) -> bool:
    """Whether a contiguous copy has the strides that it was traced with."""
    return memory_order(_image(node)) == [0, 1, 2, 3]


def _with_channels_last(tensor: Tensor) -> Tensor:
    order = torch.channels_last if tensor.ndim == 4 else torch.preserve_format
    with tensor.fake_mode:  # type: ignore[attr-defined]
        return torch.empty_like(tensor, memory_format=order)


def _prefers_channels_last(image: Tensor, target: str | None) -> bool:
    is_host = target == "host" or (target is None and image.device.type == "cpu")
    return image.dtype in (torch.float16, torch.bfloat16) and not is_host


def _runs_in_pytorch(convolution: Node) -> bool:
    _, weight, _, stride, _, _, transposed, _, groups = schema_arguments(convolution)
    return transposed or groups != 1 or windows_overlap(traced_value(weight).shape[2:], stride)
