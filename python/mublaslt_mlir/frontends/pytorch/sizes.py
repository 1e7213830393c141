"""Computes dynamic sizes from a graph's inputs, so that no region returns a tensor for one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch.fx import Graph, Node, Proxy
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from .nodes import traced_value
from .specs import Size, UnsupportedError, simplified


class InputSizes:
    """The sizes that a graph's placeholders give, directly or as an axis."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._sources: dict[Size, tuple[Node, int | None]] = {}
        self._nodes: dict[Size, Any] = {}
        for node in graph.find_nodes(op="placeholder"):
            traced = traced_value(node)
            if isinstance(traced, torch.SymInt):
                self._sources[simplified(traced.node.expr)] = node, None
            for axis, size in enumerate(traced.shape if isinstance(traced, torch.Tensor) else ()):
                if isinstance(size, torch.SymInt):
                    self._sources.setdefault(simplified(size.node.expr), (node, axis))

    def knows(self, size: Size) -> bool:
        if isinstance(size, int) or size in self._sources:
            return True
        return all(symbol in self._sources for symbol in size.free_symbols)

    def check(self, sizes: Iterable[Size]) -> None:
        if not all(map(self.knows, sizes)):
            raise UnsupportedError("a size does not follow from the graph's inputs")

    def node(self, size: Size) -> Any:
        """A node with the value of `size`, added at the graph's insertion point if need be."""
        if isinstance(size, int):
            return size
        if size not in self._nodes:
            self._nodes[size] = self._read(size) if size in self._sources else self._compute(size)
        return self._nodes[size]

    def _read(self, size: Size) -> Node:
        source, axis = self._sources[size]
        return source if axis is None else self._graph.call_method("size", (source, axis))

    def _compute(self, size: sympy.Expr) -> Any:
        tracer = GraphAppendingTracer(self._graph)
        symbols = sorted(size.free_symbols, key=str)
        values = {symbol: Proxy(self.node(symbol), tracer) for symbol in symbols}
        return sympy_interp(PythonReferenceAnalysis, values, size).node
