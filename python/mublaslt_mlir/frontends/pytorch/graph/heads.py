"""Gives PyTorch's attention kernels their heads without the copies that a model made of them."""

from __future__ import annotations

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from mublaslt_mlir.frontends.pytorch.emit.specs import Size, is_dense, packed_strides, simplified
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    erase_if_unused,
    is_getitem,
    kind_of,
    mutates,
    named_arguments,
    readers_of,
    traced_value,
)
from mublaslt_mlir.frontends.pytorch.graph.state import first_operand
from mublaslt_mlir.frontends.pytorch.rules import Kind

_GROUPING_KERNELS = (
    "_scaled_dot_product_cudnn_attention.default",
    "_scaled_dot_product_flash_attention.default",
)
_STRIDED_KERNELS = (
    *_GROUPING_KERNELS,
    "_scaled_dot_product_efficient_attention.default",
    "_scaled_dot_product_flash_attention_for_cpu.default",
)
# What `repeat_interleave` and `transformers` trace to, from last to first.
_REPETITION = (
    ("view.default", "_unsafe_view.default"),
    ("clone.default",),
    ("expand.default",),
    ("unsqueeze.default",),
)


def share_heads(graph: Graph) -> None:
    """Passes repeated heads once each."""
    for node in [each for each in graph.nodes if aten_name(each) in _GROUPING_KERNELS]:
        repeated = node.args[1:3]
        key, value = map(_before_repetition, repeated)
        if key is None or value is None or _shape(key)[1] != _shape(value)[1]:
            continue
        node.args = (node.args[0], key, value, *node.args[3:])
        for each in set(repeated):
            assert isinstance(each, Node)
            erase_if_unused(each)


def skip_copies_of_heads(graph: Graph) -> None:
    """The kernels take strides, so a model's `contiguous()` gains them nothing."""
    if any(map(mutates, graph.nodes)):
        return
    for node in [each for each in graph.nodes if aten_name(each) in _STRIDED_KERNELS]:
        result = _only_result(node)
        if result is None or _has_dropout(node):
            continue
        for place, copy in enumerate(node.args[:3]):
            if isinstance(copy, Node) and _is_needless(copy):
                heads = copy.all_input_nodes[0]
                if place or _follow_query(node, heads, result):
                    node.update_arg(place, heads)
                    erase_if_unused(copy)


def _only_result(attention: Node) -> Node | None:
    """The other results serve a backward pass, which was traced with the copies' strides."""
    used = [user for user in attention.users if user.users or not is_getitem(user)]
    return used[0] if len(used) == 1 and is_getitem(used[0]) and used[0].args[1] == 0 else None


def _has_dropout(attention: Node) -> bool:
    """A checkpoint draws the masks again, from the copies, and they must be the same."""
    return bool(named_arguments(attention)["dropout_p"] != 0)


def _is_view(node: Node) -> bool:
    return kind_of(node) is Kind.FREE


def _is_needless(copy: Node) -> bool:
    """Whether it copies a view that a kernel could read. An input may lie at any address."""
    if aten_name(copy) != "clone.default" or len(copy.users) > 1:
        return False
    base = first_operand(copy)
    assert base is not None
    heads = traced_value(base)
    while base is not None and _is_view(base):
        base = first_operand(base)
    if base is None or kind_of(base) is None or not is_dense(traced_value(base)):
        return False
    return heads.ndim == 4 and _is_aligned(heads) and 0 not in map(_size, heads.stride())


def _follow_query(attention: Node, query: Node, result: Node) -> bool:
    """Traces the result with another query, whose layout it may take. False if it may not.

    The readers get a copy with the strides that they were traced with. Only in a region is it free.
    """
    old = traced_value(result)
    args, kwargs = map_arg(((query, *attention.args[1:]), attention.kwargs), traced_value)
    assert callable(attention.target)
    with old.fake_mode, enable_python_dispatcher():
        values = attention.target(*args, **kwargs)
    strides = list(map(_size, old.stride()))
    if strides != list(map(simplified, packed_strides(_shape(result), range(old.ndim)))):
        return strides == list(map(_size, values[0].stride()))
    if not all(map(kind_of, readers_of(result, _is_view))):
        return False
    with attention.graph.inserting_after(result):
        copy = attention.graph.call_function(
            torch.ops.aten.clone.default, (result,), {"memory_format": torch.contiguous_format}
        )
    copy.meta = dict(result.meta)
    result.replace_all_uses_with(copy, lambda user: user is not copy)
    attention.meta["val"], result.meta["val"] = values, values[0]
    return True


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
