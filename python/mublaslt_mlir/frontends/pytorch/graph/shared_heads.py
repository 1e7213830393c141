"""Gives PyTorch's attention kernels the heads that a model repeated for them, once each."""

from __future__ import annotations

import torch
from torch.fx import Graph, Node

from mublaslt_mlir.frontends.pytorch.emit.specs import Size, simplified
from mublaslt_mlir.frontends.pytorch.graph.nodes import aten_name, erase_if_unused, traced_value

_GROUPING_KERNELS = (
    "_scaled_dot_product_cudnn_attention.default",
    "_scaled_dot_product_flash_attention.default",
)
# What `repeat_interleave` and `transformers` trace to, from last to first.
_REPETITION = (
    ("view.default", "_unsafe_view.default"),
    ("clone.default",),
    ("expand.default",),
    ("unsqueeze.default",),
)


def share_heads(graph: Graph) -> None:
    for node in [each for each in graph.nodes if aten_name(each) in _GROUPING_KERNELS]:
        repeated = node.args[1:3]
        key, value = map(_before_repetition, repeated)
        if key is None or value is None or _shape(key)[1] != _shape(value)[1]:
            continue
        node.args = (node.args[0], key, value, *node.args[3:])
        for each in set(repeated):
            assert isinstance(each, Node)
            erase_if_unused(each)


def _before_repetition(operand: object) -> Node | None:
    steps = [operand]
    for names in _REPETITION:
        if not isinstance(steps[-1], Node) or aten_name(steps[-1]) not in names:
            return None
        steps.append(steps[-1].args[0])
    whole, _, spread, single, source = steps
    if not isinstance(source, Node) or len(_shape(source)) != 4:
        return None
    batch, groups, *rest = _shape(source)
    times = _shape(spread)[2]
    shapes = [batch, groups * times], [batch, groups, times], [batch, groups, 1]
    fits = [_shape(each) for each in (whole, spread, single)] == [[*s, *rest] for s in shapes]
    return source if fits and _is_aligned(traced_value(source)) else None


def _shape(node: object) -> list[Size]:
    assert isinstance(node, Node)
    return [_size(size) for size in traced_value(node).shape]


def _size(size: int | torch.SymInt) -> Size:
    return size if isinstance(size, int) else simplified(size.node.expr)


def _is_aligned(heads: torch.Tensor) -> bool:
    """The kernels load rows in pieces of 16 bytes, which the repeated copy allowed."""
    *outer, inner = map(_size, heads.stride())
    steps = (_size(heads.storage_offset()), *outer)
    return inner == 1 and all(step * heads.element_size() % 16 == 0 for step in steps)
