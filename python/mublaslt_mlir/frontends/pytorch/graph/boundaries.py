"""Chooses the order of the axes in which each tensor enters or leaves a region.

A region works on packed tensors. Any order gives the right answer, since a call packs an argument
that has other strides, but the order in which a tensor lies needs no copy.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator

from torch import Tensor
from torch.fx import Node

from mublaslt_mlir.frontends.pytorch.emit.specs import is_dense, memory_order
from mublaslt_mlir.frontends.pytorch.graph.channels_last import has_channels_last
from mublaslt_mlir.frontends.pytorch.graph.nodes import kind_of, readers_of, traced_value
from mublaslt_mlir.frontends.pytorch.graph.partition import Plan, Region
from mublaslt_mlir.frontends.pytorch.rules import Kind
from mublaslt_passes.ir.traversal import reachable


def with_orders(plan: Plan, frozen: Collection[Node]) -> Plan:
    """Only what PyTorch or the caller reads needs eager's strides. The rest is contiguous."""
    compiled = {node for region in plan.regions for node in region.members}
    in_place = {*plan.overwrites, *plan.overwrites.values()}
    private = frozenset(
        node
        for region in plan.regions
        for node in region.results
        if node not in in_place and not has_channels_last(node)
        if compiled.issuperset(readers_of(node, plan.free.__contains__))
    )
    as_they_are = {*private, *in_place, *frozen}

    def ordered(region: Region) -> Region:
        operands = (each for each in _operands(region, plan.free) if each not in as_they_are)
        return dataclasses.replace(
            region,
            private=private.intersection(region.results),
            permuted=frozenset(filter(_gains_from_its_order, operands)),
        )

    steps = [ordered(step) if isinstance(step, Region) else step for step in plan.steps]
    return dataclasses.replace(plan, steps=steps)


def _operands(region: Region, free: Collection[Node]) -> Iterator[Node]:
    members = set(region.members)

    def sources(node: Node) -> list[Node]:
        return node.all_input_nodes if node in members or node in free else []

    found = reachable(region.members, sources)
    return (node for node in found if node not in members and node not in free)


def _gains_from_its_order(operand: Node) -> bool:
    """The library takes any strides, so a product's own operand needs no permutation."""
    value = traced_value(operand)
    if not isinstance(value, Tensor) or has_channels_last(operand) or not is_dense(value):
        return False
    readers = (user for user in operand.users if user.op != "output")
    order = memory_order(value)
    return order != sorted(order) and any(kind_of(user) is not Kind.MATMUL for user in readers)
