"""Finds the ops whose indices are in range whatever the inputs are, and so need no check.

A call on a device waits for its last check, and cannot queue the next call's work until then.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    is_getitem,
    mutates,
    named_arguments,
    producer,
    schema_arguments,
    traced_value,
)

_MARK = "mublaslt_indices_in_range"

# Each element of the result is one of the first operand.
_REARRANGE = {
    *("view.default", "_unsafe_view.default", "reshape.default", "expand.default"),
    *("permute.default", "transpose.int", "t.default", "unsqueeze.default"),
    *("squeeze.default", "squeeze.dim", "squeeze.dims", "slice.Tensor", "select.int"),
    *("split.Tensor", "split_with_sizes.default", "unbind.int"),
    *("alias.default", "detach.default", "clone.default", "_to_copy.default"),
    *("flip.default", "roll.default", "repeat.default"),
    *("gather.default", "index.Tensor", "index_select.default", "embedding.default"),
}
# These give values, and their places along `dim`.
_RANK = {"sort.default", "sort.stable", "topk.default", "max.dim", "min.dim"}
_PLACES = {"argmax.default", "argmin.default", "argsort.default", "argsort.stable"}
_WRITES = {"index_put.default", "index_copy.default", "scatter.src"}
_ALONG_DIM = {
    *("gather.default", "index_select.default"),
    *("index_copy.default", "scatter.src", "scatter.value"),
}


class _Bounds(NamedTuple):
    """The least and the greatest value, each an int or a `SymInt`."""

    low: Any
    high: Any

    def lies_in(self, low: Any, high: Any) -> bool:
        return statically_known_true(self.low >= low) and statically_known_true(self.high <= high)


_OF_TYPE = {
    dtype: _Bounds(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    for dtype in (torch.int32, torch.int64)
}


class _UnknownError(Exception):
    """Nothing is known of an operand, or of what the op does with it."""


def mark_indices_in_range(graph: Graph) -> None:
    if any(map(mutates, graph.nodes)):
        return
    analysis = _Analysis()
    for node in graph.nodes:
        analysis.visit(node)
        indexed = _indexed_axes(node)
        if indexed and all(analysis.is_below(index, size) for index, size in indexed):
            node.meta[_MARK] = True


def has_indices_in_range(node: Node) -> bool:
    """Whether each index is at least 0, and less than the size of its axis."""
    return _MARK in node.meta


def _size(node: Node, dim: int | None) -> Any:
    tensor = traced_value(node)
    return tensor.numel() if dim is None or not tensor.ndim else tensor.shape[dim]


def _indexed_axes(node: Node) -> list[tuple[Node, Any]]:
    """Each tensor of indices that the op takes, with the size of its axis."""
    name = aten_name(node)
    if name not in (*_ALONG_DIM, "embedding.default", "index.Tensor", "index_put.default"):
        return []
    x, second, third, *_ = *schema_arguments(node), None
    if name in _ALONG_DIM:
        return [(third, _size(x, second))]
    indices = [second] if name == "embedding.default" else second
    return [(index, _size(x, axis)) for axis, index in enumerate(indices) if index is not None]


def _union(parts: Iterable[_Bounds]) -> _Bounds:
    low, high = next(rest := iter(parts))
    for each in rest:
        low, high = torch.sym_min(low, each.low), torch.sym_max(high, each.high)  # type: ignore[no-untyped-call]
    return _Bounds(low, high)


def _limited(x: _Bounds, limit: _Bounds, choose: Any) -> _Bounds:
    return _Bounds(*map(choose, x, limit))


def _is_permutation(index: Node) -> bool:
    """Whether it is a vector that holds each of its own positions once."""
    name = aten_name(producer(index)) or ""
    sorts = name.startswith("argsort.") or (name.startswith("sort.") and index.args[1:] == (1,))
    return traced_value(index).ndim == 1 and (sorts or name == "randperm.default")


def _writes_all(node: Node) -> bool:
    if traced_value(node).ndim != 1:
        return False
    ((index, size),) = _indexed_axes(node)
    return _is_permutation(index) and statically_known_true(_size(index, 0) == size)


class _Analysis:
    """Bounds the elements of each tensor of a type that can index."""

    def __init__(self) -> None:
        self._bounds: dict[Node, _Bounds] = {}

    def is_below(self, index: Node, size: Any) -> bool:
        return index in self._bounds and self._bounds[index].lies_in(0, size - 1)

    def visit(self, node: Node) -> None:
        value = traced_value(node)
        if not isinstance(value, torch.Tensor) or value.dtype not in _OF_TYPE:
            return
        try:
            self._bounds[node] = self._of_op(node, value.dtype)
        except _UnknownError:
            self._bounds[node] = _OF_TYPE[value.dtype]

    def _of(self, operand: Any, dtype: torch.dtype) -> _Bounds:
        """Of a tensor or a number, after its conversion to `dtype`."""
        if isinstance(operand, Node) and operand in self._bounds:
            bounds = self._bounds[operand]
        else:
            number = traced_value(operand) if isinstance(operand, Node) else operand
            if type(number) not in (int, torch.SymInt):
                raise _UnknownError
            bounds = _Bounds(number, number)
        return bounds if dtype == torch.int64 else _without_overflow(bounds, dtype)

    def _of_op(self, node: Node, dtype: torch.dtype) -> _Bounds:
        op = producer(node)
        name = aten_name(op)
        if name is None:
            raise _UnknownError
        arguments = schema_arguments(op)
        if name in _PLACES or (name in _RANK and is_getitem(node) and node.args[1] == 1):
            return _Bounds(0, _size(arguments[0], named_arguments(op)["dim"]) - 1)
        if name in _REARRANGE or name in _RANK:
            return self._of(arguments[0], dtype)
        if name in _WRITES:
            return self._of_write(op, dtype)
        if name == "cat.default":
            return _union(self._of(each, dtype) for each in arguments[0])
        if name == "where.self":
            return _union(self._of(each, dtype) for each in arguments[1:])
        if name == "scalar_tensor.default":
            return self._of(arguments[0], dtype)
        if name == "randperm.default" or name.startswith("arange."):
            named = named_arguments(op)
            start, end = named.get("start", 0), named.get("end", named.get("n"))
            _positive(self._of(named.get("step", 1), dtype))
            return _Bounds(self._of(start, dtype).low, self._of(end, dtype).high - 1)
        return self._of_arithmetic(op, name.partition(".")[0], dtype)

    def _of_write(self, node: Node, dtype: torch.dtype) -> _Bounds:
        named = named_arguments(node)
        if named.get("accumulate"):
            raise _UnknownError
        source = next(named[each] for each in ("values", "source", "src") if each in named)
        parts = [source] if _writes_all(node) else [source, named["self"]]
        return _union(self._of(each, dtype) for each in parts)

    def _of_arithmetic(self, node: Node, name: str, dtype: torch.dtype) -> _Bounds:
        named = named_arguments(node)
        x = self._of(named.get("self"), dtype)
        if name in ("clamp", "clamp_min", "clamp_max"):
            for limit, choose in (("min", torch.sym_max), ("max", torch.sym_min)):
                if named.get(limit) is not None:
                    x = _limited(x, self._of(named[limit], dtype), choose)
            return x
        y = self._of(named.get("other"), dtype)
        if name in ("minimum", "maximum"):
            return _limited(x, y, torch.sym_min if name == "minimum" else torch.sym_max)
        if name == "remainder":
            return _Bounds(0, _positive(y) - 1)
        if name == "floor_divide" or (name == "div" and named.get("rounding_mode") == "floor"):
            return _Bounds(x.low // _positive(y), x.high // _positive(y))
        if name == "mul":
            return _without_overflow(_Bounds(x.low * _positive(y), x.high * _positive(y)), dtype)
        if name == "add" and named["alpha"] == 1:
            return _without_overflow(_Bounds(x.low + y.low, x.high + y.high), dtype)
        if name == "sub" and named["alpha"] == 1:
            return _without_overflow(_Bounds(x.low - y.high, x.high - y.low), dtype)
        raise _UnknownError


def _positive(bounds: _Bounds) -> Any:
    """The one value that it has, which must be above 0."""
    if not bounds.lies_in(1, bounds.low):
        raise _UnknownError
    return bounds.low


def _without_overflow(bounds: _Bounds, dtype: torch.dtype) -> _Bounds:
    if not bounds.lies_in(*_OF_TYPE[dtype]):
        raise _UnknownError
    return bounds
