"""Dropout's masks, which PyTorch draws, so that they are eager's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from mublaslt_mlir.frontends.pytorch.graph.nodes import is_getitem, schema_arguments, traced_value


def generator_state(device: torch.device, _name: str = "") -> torch.Tensor:
    """The name keeps PyTorch's graph passes from taking two calls for one."""
    if device.type == "cpu":
        return torch.get_rng_state()
    state: torch.Tensor = torch.get_device_module(device).get_rng_state(device)
    return state


def _set_generator_state(state: torch.Tensor, device: torch.device) -> None:
    if device.type == "cpu":
        torch.set_rng_state(state)
    else:
        torch.get_device_module(device).set_rng_state(state, device)


def redrawn_mask(
    state: torch.Tensor,
    shape: Sequence[int],
    strides: Sequence[int],
    dtype: torch.dtype,
    device: torch.device,
    p: float,
) -> torch.Tensor:
    """The mask that was drawn when the generator had `state`. The generator does not move."""
    present = generator_state(device)
    # A hook that saves tensors elsewhere may give back a view, or a tensor on the device.
    _set_generator_state(state.to("cpu", copy=True), device)
    try:
        return dropout_mask(shape, strides, dtype, device, p)
    finally:
        _set_generator_state(present, device)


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


def can_draw_apart(node: Node) -> bool:
    _, p, train = schema_arguments(node)
    return train is not False and isinstance(p, float) and all(map(is_getitem, node.users))


def draw_mask_apart(graph: Graph, node: Node, state: Node | None = None) -> None:
    """PyTorch draws the mask, from the layout alone, and a region applies it.

    With a `state` of the generator, it draws an earlier mask again.
    """
    if not can_draw_apart(node):
        return
    x, p, _ = schema_arguments(node)
    output, mask = traced_value(node)
    with graph.inserting_before(node):
        shape = _size_nodes(graph, torch.ops.aten.sym_size.int, x, traced_value(x).shape)
        strides = _size_nodes(graph, torch.ops.aten.sym_stride.int, x, traced_value(x).stride())
        operands = shape, strides, output.dtype, output.device, p
        if state is None:
            drawn = graph.call_function(dropout_mask, operands)
        else:
            drawn = graph.call_function(redrawn_mask, (state, *operands))
        scale = 1 / (1 - p) if p < 1 else 0.0
        applied = graph.call_function(
            torch.ops.aten.native_dropout_backward.default, (x, drawn, scale)
        )
    drawn.meta, applied.meta = node.meta | {"val": mask}, node.meta | {"val": output}
    for part in list(node.users):
        part.replace_all_uses_with(drawn if part.args[1] else applied)
        graph.erase_node(part)
    graph.erase_node(node)
    if not applied.users:
        graph.erase_node(applied)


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
