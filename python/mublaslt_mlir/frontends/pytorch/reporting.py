"""Says what became of a graph."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import flop_registry

from ..explanation import Explanation, UncompiledOp
from .assembly import CompiledRegion
from .locations import describe
from .nodes import aten_name, display_name, is_getitem, kind_of, tensors_of, traced_value
from .partition import Region
from .rules import Kind
from .specs import traced


def describe_graph(
    compiled: Mapping[Region, CompiledRegion], refused: Mapping[Node, str]
) -> Explanation:
    records = [record for each in compiled.values() for record in each.report]
    convolutions = [record for each in compiled.values() for record in each.report.convolutions]
    lowered = {record.location for record in records + convolutions if record.lowered}
    lowered -= {record.location for record in records + convolutions if not record.lowered}
    matmuls = [
        node
        for region in compiled
        for node in region.members
        if kind_of(node) is Kind.MATMUL and not is_getitem(node)
    ]
    left = [
        UncompiledOp(display_name(node), describe(node), refused[node], _flops(node))
        for node in sorted(refused)
        if tensors_of(node)
    ]
    return Explanation(
        records,
        convolutions,
        uncompiled=left,
        regions=len(compiled),
        lowered_flops=sum(_flops(node) for node in matmuls if describe(node) in lowered),
        total_flops=sum(map(_flops, matmuls)) + sum(op.flops for op in left),
    )


def _flops(node: Node) -> int:
    """The multiplications and additions of a matmul-like op, at the traced sizes."""
    name = (aten_name(node) or "").partition(".")[0]
    if name in ("mv", "addmv", "dot", "vdot", "addbmm", "_int_mm"):
        a, b = (_traced_shape(traced_value(each)) for each in node.args[-2:])  # type: ignore[arg-type]
        return 2 * math.prod(a) * (b[-1] if len(b) > 1 else 1)
    formula = flop_registry.get(getattr(node.target, "overloadpacket", None))
    if formula is None:
        return 0
    values = map_arg((node.args, node.kwargs), traced_value), traced_value(node)
    # The formulas read only shapes, and plain ints keep them from adding guards.
    shapes = tree_map_only(torch.Tensor, _traced_shape, tree_map_only(torch.SymInt, traced, values))
    (args, kwargs), result = shapes
    return int(formula(*args, **kwargs, out_val=result))


def _traced_shape(tensor: torch.Tensor) -> torch.Size:
    return torch.Size(map(traced, tensor.shape))
