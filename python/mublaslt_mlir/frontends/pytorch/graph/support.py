"""Decides which ops stay in PyTorch, and says why."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from mublaslt_mlir.frontends.checks import warn_of_fallback
from mublaslt_mlir.frontends.pytorch.emit.specs import FP8, UnsupportedError, memory_order
from mublaslt_mlir.frontends.pytorch.graph.eager_semantics import StandIn, eager_refusal
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    display_name,
    is_getitem,
    kind_of,
    mutates,
    tensors_of,
    traced_value,
)
from mublaslt_mlir.frontends.pytorch.graph.sizes import InputSizes
from mublaslt_mlir.frontends.pytorch.graph.state import updates_state
from mublaslt_mlir.frontends.pytorch.graph.translate import translate_alone
from mublaslt_mlir.frontends.pytorch.rules import Kind
from mublaslt_mlir.frontends.pytorch.rules.scatters import SCATTERS

TARGETS = {"cpu": "host", "cuda": "cuda", "musa": "musa"}
"""The target for each type of device."""


def refusals(graph: Graph) -> dict[Node, str]:
    """The reason for each op that no region may hold."""
    ops = [node for node in graph.nodes if node.op == "call_function" and not is_getitem(node)]
    writer = next(filter(mutates, ops), None)
    if writer is not None:
        return dict.fromkeys(ops, f"the graph writes in place, with {display_name(writer)}")
    sizes, reasons = InputSizes(graph), _index_arithmetic(graph)
    for node in ops:
        try:
            _check_scatter(node)
            _check_eager_accepts(node)
            program = translate_alone(node)
            sizes.check(each for each in program.arguments if not isinstance(each, Node))
            _check_device(node)
            _check_layout(node)
            _check_fp8_result(node)
        except UnsupportedError as error:
            reasons[node] = str(error)
        except Exception as error:
            reasons[node] = warn_of_fallback(error, f"{display_name(node)} in PyTorch")
    return reasons


def refusals_of_devices(graph: Graph, target: str | None) -> dict[Node, str]:
    """The ops whose rules write plain loops, where the target is not the host."""
    scatters = (n for n in graph.nodes if aten_name(n) == "embedding_dense_backward.default")
    return {
        node: "it adds up scattered rows, which a region does only on the host"
        for node in scatters
        if (target or TARGETS.get(traced_value(node).device.type)) != "host"
    }


def _check_device(node: Node) -> None:
    # A constant has no memory in a region, so a CPU scalar may serve any device.
    operands = [n for n in node.all_input_nodes if aten_name(n) != "scalar_tensor.default"]
    devices = {tensor.device for each in (node, *operands) for tensor in tensors_of(each)}
    if len(devices) > 1:
        raise UnsupportedError("its tensors are on different devices")
    if node.kwargs.get("pin_memory"):
        raise UnsupportedError("it pins memory")
    for device in devices:
        if device.type not in TARGETS:
            raise UnsupportedError(f"there is no target for the device {device.type}")


def _check_scatter(node: Node) -> None:
    """The check of its indices makes a call wait, which only saving a copy makes up for."""
    if aten_name(node) in SCATTERS and not updates_state(node):
        raise UnsupportedError("it updates no input or buffer of a graph without gradients")
    if aten_name(node) in SCATTERS and torch.are_deterministic_algorithms_enabled():
        raise UnsupportedError("the result for a repeated index must be deterministic")


def _check_layout(node: Node) -> None:
    if "native_group_norm" in (aten_name(node) or ""):
        orders = [memory_order(tensor) for tensor in tensors_of(node)]
        if any(order != sorted(order) for order in orders):
            raise UnsupportedError("PyTorch's group norm is faster with channels last")


def _check_fp8_result(node: Node) -> None:
    """The rule follows PyTorch's CPU kernel, which divides by `scale_result`."""
    if kind_of(node) is Kind.MATMUL and any(
        x.dtype in FP8 and x.device.type != "cpu" for x in tensors_of(node)
    ):
        raise UnsupportedError("each device scales and clamps an FP8 product in its own way")


def _check_eager_accepts(node: Node) -> None:
    """Left in PyTorch, an op that eager refuses raises eager's own error when it runs."""
    is_view = kind_of(node) is Kind.FREE and any(map(tensors_of, node.all_input_nodes))
    if kind_of(node) is None or is_view:
        return
    assert isinstance(node.target, torch._ops.OpOverload)
    args, kwargs = map_arg((node.args, node.kwargs), _operand)
    if (refusal := eager_refusal(node.target, args, kwargs)) is not None:
        raise UnsupportedError(f"PyTorch checks its operands, and may say: {refusal}")


def _operand(node: Node) -> Any:
    value = traced_value(node)
    if aten_name(node) == "scalar_tensor.default" and isinstance(node.args[0], int | float):
        return StandIn((), (), value.dtype, value.device, node.args[0])
    return value


def _index_arithmetic(graph: Graph) -> dict[Node, str]:
    """Floating-point ops that lead from integers to integers, as T5's position buckets do.

    Truncation turns a difference in the last bit of a logarithm into another index, so these
    need PyTorch's own rounding. Quantised numbers are no indices.
    """
    from_integers: set[Node] = set()
    quantised = _quantised(graph)
    for node in graph.nodes:
        data = [each for each in node.all_input_nodes if _is_float(each) or each in quantised]
        if kind_of(node) in (Kind.FREE, Kind.COMPUTE) and from_integers.issuperset(data):
            from_integers.add(node)
    exact: dict[Node, str] = {}
    for node in reversed(graph.nodes):
        truncates = aten_name(node) == "_to_copy.default" and _is_integer(node)
        if node in from_integers and (truncates or node in exact):
            floats = [each for each in node.all_input_nodes if _is_float(each)]
            exact |= dict.fromkeys(floats, "it computes integers in floating point")
    return exact


def _quantised(graph: Graph) -> set[Node]:
    """Bytes, and the integers that are computed from them."""
    found: set[Node] = set()
    for node in filter(_is_integer, graph.nodes):
        is_bytes = any(tensor.dtype.itemsize == 1 for tensor in tensors_of(node))
        if is_bytes or not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found


def _is_integer(node: Node) -> bool:
    return not _is_float(node) and all(tensor.dtype != torch.bool for tensor in tensors_of(node))


def _is_float(node: Node) -> bool:
    return any(tensor.dtype.is_floating_point for tensor in tensors_of(node))
