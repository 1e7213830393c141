"""Says what became of a graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from torch.fx import Node

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.frontends.pytorch.graph.assembly import CompiledRegion
from mublaslt_mlir.frontends.pytorch.graph.flops import flops_of_node
from mublaslt_mlir.frontends.pytorch.graph.locations import describe
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    display_name,
    is_getitem,
    kind_of,
    tensors_of,
)
from mublaslt_mlir.frontends.pytorch.graph.partition import Region
from mublaslt_passes.report.requirements import Requirement

from ..explanation import Explanation, UncompiledOp
from .rules import Kind


def describe_graph(
    compiled: Mapping[Region, CompiledRegion], refused: Mapping[Node, str]
) -> Explanation:
    records = [record for each in compiled.values() for record in each.report]
    convolutions = [record for each in compiled.values() for record in each.report.convolutions]
    lowered = {record.location for record in records + convolutions if record.lowered}
    lowered -= {record.location for record in records + convolutions if not record.lowered}
    matmuls = {
        node: flops_of_node(node).count
        for region in compiled
        for node in region.members
        if kind_of(node) is Kind.MATMUL and not is_getitem(node)
    }
    left = [
        UncompiledOp(display_name(node), describe(node), refused[node], flops.count, flops.exact)
        for node in sorted(refused)
        if (flops := flops_of_node(node)).count or tensors_of(node)
    ]
    return Explanation(
        records,
        convolutions,
        uncompiled=left,
        regions=len(compiled),
        lowered_flops=sum(count for node, count in matmuls.items() if describe(node) in lowered),
        total_flops=sum(matmuls.values()) + sum(op.flops for op in left),
    )


def check_requirements(requirements: Iterable[Requirement], explanation: Explanation) -> None:
    """A graph with no product, as a graph break may leave, has no fusion to lose."""
    left = [op for op in explanation.uncompiled if op.flops]
    for requirement in requirements if explanation.total_flops else ():
        if requirement.is_of_every_product and left:
            raise CompileError(
                f"{left[0].location}: require=lowered, "
                f"but PyTorch runs {left[0].operation}: {left[0].reason}"
            )
        requirement.check(explanation)
