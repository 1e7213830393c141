"""Changes to an ATen graph that let more of it fall into one region."""

from __future__ import annotations

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._python_dispatch import _disable_current_modes

from mublaslt_mlir.frontends.pytorch.emit.specs import simplified
from mublaslt_mlir.frontends.pytorch.graph.constants import fold_constants
from mublaslt_mlir.frontends.pytorch.graph.dropout import draw_mask_apart
from mublaslt_mlir.frontends.pytorch.graph.heads import share_heads, skip_copies_of_heads
from mublaslt_mlir.frontends.pytorch.graph.nodes import aten_name, kind_of, traced_value
from mublaslt_mlir.frontends.pytorch.graph.sizes import InputSizes
from mublaslt_mlir.frontends.pytorch.rules import Kind


def prepare(module: GraphModule) -> None:
    graph = module.graph
    fold_constants(module)
    share_heads(graph)
    skip_copies_of_heads(graph)
    for node in list(graph.nodes):
        tags = getattr(node.target, "tags", ())
        if aten_name(node) == "native_dropout.default":
            draw_mask_apart(graph, node)
        elif aten_name(node) == "lift_fresh_copy.default":
            _inline_scalar(module, node)
        elif kind_of(node) is Kind.COMPUTE and torch.Tag.pointwise in tags:
            _move_scalars_to_device(graph, node)
    _read_sizes_from_inputs(graph)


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
