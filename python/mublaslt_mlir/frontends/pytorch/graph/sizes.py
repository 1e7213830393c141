"""Computes dynamic sizes from a graph's inputs, so that no region returns a tensor for one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch.fx import Graph, Node
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from mublaslt_mlir.frontends.pytorch.emit.specs import Size, UnsupportedError, simplified
from mublaslt_mlir.frontends.pytorch.graph.nodes import traced_value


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
        symbols = sorted(size.free_symbols, key=str)
        values = {symbol: self.node(symbol) for symbol in symbols}
        return sympy_interp(_Recorder(self._graph), values, size)


class _Recorder:
    """Adds each step of a size's formula to a graph. FX's proxies cannot follow `ceil(n / 3)`."""

    constant = staticmethod(PythonReferenceAnalysis.constant)

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __getattr__(self, name: str) -> Callable[..., Node]:
        operation = getattr(PythonReferenceAnalysis, name)

        # FX would print a function of PyTorch's as a path, and a static method has none.
        def size_arithmetic(*operands: Any) -> Any:
            result = operation(*operands)
            if isinstance(result, sympy.Number):
                return int(result) if result.is_Integer else float(result)
            return result

        return lambda *operands: self._graph.call_function(size_arithmetic, operands)
