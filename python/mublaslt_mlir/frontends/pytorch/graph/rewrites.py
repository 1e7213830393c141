"""Changes to an ATen graph that let more of it fall into one region."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._python_dispatch import _disable_current_modes

from mublaslt_mlir.frontends.pytorch.emit.specs import simplified
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    is_getitem,
    kind_of,
    schema_arguments,
    traced_value,
)
from mublaslt_mlir.frontends.pytorch.graph.sizes import InputSizes
from mublaslt_mlir.frontends.pytorch.rules import Kind


def prepare(module: GraphModule) -> None:
    graph = module.graph
    for node in list(graph.nodes):
        if aten_name(node) == "native_dropout.default":
            _draw_mask_apart(graph, node)
        elif aten_name(node) == "lift_fresh_copy.default":
            _inline_scalar(module, node)
        elif kind_of(node) is Kind.COMPUTE and torch.Tag.pointwise in _tags(node):
            _move_scalars_to_device(graph, node)
    _read_sizes_from_inputs(graph)


def dropout_mask(
    shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, device: torch.device, p: float
) -> torch.Tensor:
    """The mask that dropout would draw. The strides decide which element gets which draw."""
    like = torch.empty_strided(shape, strides, dtype=dtype, device=device)
    if p == 1:
        return torch.zeros_like(like, dtype=torch.bool)
    if device.type == "cpu":
        return torch.empty_like(like, dtype=torch.bool).bernoulli_(1 - p)
    return torch.native_dropout(like, p, True)[1]


def _draw_mask_apart(graph: Graph, node: Node) -> None:
    """PyTorch draws the mask, from the layout alone, and a region applies it."""
    x, p, train = schema_arguments(node)
    if train is False or not isinstance(p, float) or not all(map(is_getitem, node.users)):
        return
    output, mask = traced_value(node)
    with graph.inserting_before(node):
        shape = _size_nodes(graph, torch.ops.aten.sym_size.int, x, traced_value(x).shape)
        strides = _size_nodes(graph, torch.ops.aten.sym_stride.int, x, traced_value(x).stride())
        drawn = graph.call_function(dropout_mask, (shape, strides, output.dtype, output.device, p))
        scale = 1 / (1 - p) if p < 1 else 0.0
        applied = graph.call_function(
            torch.ops.aten.native_dropout_backward.default, (x, drawn, scale)
        )
    drawn.meta, applied.meta = node.meta | {"val": mask}, node.meta | {"val": output}
    for part in list(node.users):
        part.replace_all_uses_with(drawn if part.args[1] else applied)
        graph.erase_node(part)
    graph.erase_node(node)


def _size_nodes(
    graph: Graph, query: Callable[..., Any], tensor: Node, traced: Sequence[int | torch.SymInt]
) -> list[Node | int]:
    """What `query` gives for each axis of `tensor`: a number if it is static, else a node."""
    found: list[Node | int] = []
    for axis, size in enumerate(traced):
        if isinstance(size, int):
            found.append(size)
            continue
        found.append(node := graph.call_function(query, (tensor, axis)))
        node.meta["val"] = size
    return found


def _inline_scalar(module: GraphModule, node: Node) -> None:
    """`torch.tensor(0.5)` in the user's code becomes a constant that a region can fold."""
    source = node.args[0]
    if not isinstance(source, Node) or source.op != "get_attr":
        return
    constant = getattr(module, str(source.target), None)
    if type(constant) is not torch.Tensor or constant.ndim or constant.is_complex():
        return
    with _disable_current_modes():
        node.args = (constant.item(),)
    node.target = torch.ops.aten.scalar_tensor.default
    node.kwargs = {"dtype": constant.dtype, "device": traced_value(node).device}


def _tags(node: Node) -> Sequence[torch.Tag]:
    return getattr(node.target, "tags", ())


def scalar_on_device(scalar: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Unlike a copy from the CPU's memory, a fill does not wait for the stream."""
    return torch.full((), scalar.item(), dtype=scalar.dtype, device=device)


def _move_scalars_to_device(graph: Graph, node: Node) -> None:
    """A Python float that may change reaches the graph as a CPU tensor, whatever it multiplies."""
    device = traced_value(node).device
    for operand in node.all_input_nodes:
        scalar = traced_value(operand)
        elsewhere = isinstance(scalar, torch.Tensor) and scalar.device != device
        if elsewhere and aten_name(operand) != "scalar_tensor.default":
            with graph.inserting_before(node):
                moved = graph.call_function(scalar_on_device, (operand, device))
            with scalar.fake_mode:
                moved.meta = node.meta | {"val": torch.empty((), dtype=scalar.dtype, device=device)}
            node.replace_input_with(operand, moved)


def _read_sizes_from_inputs(graph: Graph) -> None:
    sizes = InputSizes(graph)
    for node in list(graph.nodes):
        traced = traced_value(node)
        if aten_name(node) not in ("sym_size.int", "sym_stride.int", "sym_numel.default"):
            continue
        size = simplified(traced.node.expr if isinstance(traced, torch.SymInt) else traced)
        if not sizes.knows(size):
            continue
        with graph.inserting_before(node):
            replacement = sizes.node(size)
        if isinstance(replacement, Node):
            replacement.meta.setdefault("val", traced)
        for user in list(node.users):
            user.replace_input_with(node, replacement)
        graph.erase_node(node)
