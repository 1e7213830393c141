"""Builds the graph that runs: PyTorch's ops, and a call for each region."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from mublaslt_mlir.frontends.pytorch.emit.layout import CHANNELS_LAST
from mublaslt_mlir.frontends.pytorch.emit.specs import (
    inverse,
    memory_order,
    packed_strides,
    stride_order,
    traced,
)
from mublaslt_mlir.frontends.pytorch.graph.channels_last import has_channels_last
from mublaslt_mlir.frontends.pytorch.graph.in_place import in_place_variant
from mublaslt_mlir.frontends.pytorch.graph.nodes import traced_value
from mublaslt_mlir.frontends.pytorch.graph.partition import Plan, Region
from mublaslt_mlir.frontends.pytorch.graph.sizes import InputSizes
from mublaslt_mlir.frontends.pytorch.graph.state import first_operand
from mublaslt_mlir.frontends.pytorch.graph.translate import Program
from mublaslt_mlir.frontends.pytorch.graph.writes import uncounted, write_back
from mublaslt_passes.report import Report


@dataclasses.dataclass(frozen=True)
class CompiledRegion:
    program: Program
    function: Callable[..., Any]
    report: Report


def assemble(
    module: GraphModule,
    plan: Plan,
    compiled: Mapping[Region, CompiledRegion],
    states: Mapping[Node, Node],
) -> GraphModule:
    """`states` has the new value of each input that changes. They are the last outputs."""
    assembly = _Assembly(module.graph)
    for step in plan.steps:
        if isinstance(step, Region):
            assembly.call(step, compiled[step])
        elif step.op == "output" and states:
            assembly.finish(step, states)
        elif step in plan.overwrites:
            assembly.update(step)
        else:
            assembly.value(step)
    return GraphModule(module, assembly.graph)


class _Assembly:
    def __init__(self, source: Graph) -> None:
        self.graph = Graph()
        self._values: dict[Node, Node] = {}
        for node in source.find_nodes(op="placeholder"):
            self.value(node)
        self._sizes = InputSizes(self.graph)

    def value(self, node: Node) -> Node:
        """The node in the new graph. A view or a constant is copied when it is first needed."""
        if node not in self._values:
            self._values[node] = self.graph.node_copy(node, self.value)
        return self._values[node]

    def call(self, region: Region, compiled: CompiledRegion) -> None:
        arguments = tuple(
            self._argument(each, region) if isinstance(each, Node) else self._sizes.node(each)
            for each in compiled.program.arguments
        )
        call = self.graph.call_function(compiled.function, arguments)
        held = dict(region.overwrites)
        self._values |= {node: self.value(state) for node, state in held.items()}
        returned = [node for node in region.results if node not in held]
        for index, node in enumerate(returned):
            result = call
            if len(returned) > 1:
                result = self.graph.call_function(operator.getitem, (call, index))
            if node not in region.private:
                result = self._laid_out(result, traced_value(node))
            self._values[node] = result

    def _argument(self, node: Node, region: Region) -> Node:
        if has_channels_last(node):
            return self.graph.call_method("permute", (self.value(node), CHANNELS_LAST))
        if node in region.permuted:
            order = memory_order(traced_value(node))
            return self.graph.call_method("permute", (self.value(node), order))
        return self.value(node)

    def update(self, node: Node) -> None:
        """Has PyTorch run an op in place."""
        variant, state = in_place_variant(node), first_operand(node)
        assert variant is not None and state is not None
        self.graph.call_function(uncounted(variant), *map_arg((node.args, node.kwargs), self.value))
        self._values[node] = self.value(state)

    def finish(self, output: Node, states: Mapping[Node, Node]) -> None:
        returned = map_arg(output.args[0], self.value)
        assert isinstance(returned, list | tuple)
        for state, new in states.items():
            if self.value(new) is not self.value(state):
                self.graph.call_function(write_back, (self.value(state), self.value(new)))
        self.graph.output(tuple(returned[: -len(states)]))

    def _laid_out(self, result: Node, like: Tensor) -> Node:
        """Later views, and the user, rely on the strides that eager would have given.

        They are set in place, since autograd forbids writing to a view that a graph returns.
        """
        shape, strides = (list(map(traced, sizes)) for sizes in (like.shape, like.stride()))
        axes = inverse(memory_order(like))
        if axes == sorted(axes) and strides == packed_strides(shape, axes):
            return result
        if all(isinstance(size, int) for size in (*like.shape, *like.stride())):
            return self.graph.call_method("as_strided_", (result, shape, strides))
        return self.graph.call_function(set_layout, (result, axes, stride_order(shape, strides)))


def set_layout(result: Tensor, axes: Sequence[int], order: Sequence[int]) -> Tensor:
    """Permutes a packed tensor by `axes`, and gives it the strides of `order`."""
    shape = [result.shape[axis] for axis in axes]
    return result.as_strided_(shape, packed_strides(shape, order))
