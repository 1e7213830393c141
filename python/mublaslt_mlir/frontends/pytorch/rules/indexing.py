"""Gathers, and the gradient of one. Each checks the indices that may be out of range."""

from __future__ import annotations

import functools
from typing import Any

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Value
from mublaslt_mlir.frontends.pytorch.emit.gather import unchecked_gather, unchecked_rows
from mublaslt_mlir.frontends.pytorch.emit.layout import expand, permute, reshape
from mublaslt_mlir.frontends.pytorch.emit.scatter import rows_added_at
from mublaslt_mlir.frontends.pytorch.emit.specs import (
    Size,
    UnsupportedError,
    broadcast_shape,
    product,
)

from .table import Call, axis_of, rule, widen


def _rows(call: Call, table: Value, indices: Value) -> Value:
    """`table[indices]` for a matrix. An index out of range fails the call."""
    # torch-mlir takes no index of rank 0.
    flat = reshape(indices.to(torch.int64), indices.shape or (1,))
    if call.in_range:
        return unchecked_rows(table, flat)
    shape = (*flat.shape, table.shape[1])
    return table.builder.op("embedding", [table, flat, -1, False, False], shape, table.dtype)


def _take(call: Call, x: Value, axes: list[int], flat_index: Value) -> Value:
    """Indexes `axes` as if they were one. The index's axes come first in the result."""
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    rest = tuple(x.shape[axis] for axis in others)
    matrix = (product(x.shape[axis] for axis in axes), product(rest))
    table = reshape(permute(x, axes + others), matrix)
    return reshape(_rows(call, table, flat_index), flat_index.shape + rest)


def _moved_behind(taken: Value, index_rank: int, leading: int) -> Value:
    """Moves the index's axes behind the `leading` axes that follow them."""
    order = list(range(len(taken.shape)))
    end = index_rank + leading
    return permute(taken, order[index_rank:end] + order[:index_rank] + order[end:])


@rule("embedding")
def _embedding(call: Call, table: Value, indices: Value, *_: Any) -> Value:
    return _take(call, table, [0], indices)


@rule("embedding_dense_backward")
def _embedding_backward(
    call: Call, grad: Value, indices: Value, height: Size, padding: Size, by_frequency: bool
) -> Value:
    if by_frequency:
        raise UnsupportedError("it scales by frequency")
    count = product(indices.shape)
    places = reshape(indices.to(torch.int64), (count,))
    if padding != -1:
        places = places.where(places.compare("ne", padding), -1)
    return rows_added_at(widen(reshape(grad, (count, call.shape[1]))), places, call.shape[0])


@rule("index_select")
def _index_select(call: Call, x: Value, dim: int, index: Value) -> Value:
    if not x.shape:
        raise UnsupportedError("it indexes a tensor of rank 0")
    axis = axis_of(x, dim)
    return _moved_behind(_take(call, x, [axis], reshape(index, index.shape or (1,))), 1, axis)


@rule("gather")
def _gather(call: Call, x: Value, dim: int, index: Value, *_: Any) -> Value:
    if not x.shape or not index.shape:
        raise UnsupportedError("it indexes a tensor of rank 0")
    if call.in_range:
        return unchecked_gather(x, axis_of(x, dim), index)
    operands = [x, axis_of(x, dim), index.to(torch.int64), False]
    return call.builder.op("gather", operands, call.shape, x.dtype)


@rule("index.Tensor")
def _index(call: Call, x: Value, indices: list[Value | None]) -> Value:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype not in (torch.int32, torch.int64) for index in given.values()):
        raise UnsupportedError("it indexes by a mask")
    flat, in_range = call.builder.tensor(0, torch.int64), []
    for axis, index in given.items():
        size, index = x.shape[axis], index.to(torch.int64)
        if not call.in_range:
            index = (index + size).where(index.compare("lt", 0), index)
            in_range += [index.compare("ge", 0), index.compare("lt", size)]
        flat = flat * size + index
    if in_range:
        valid = functools.reduce(lambda a, b: a.apply("bitwise_and.Tensor", b), in_range)
        flat = flat.where(valid, -1)
    shape = broadcast_shape(*(index.shape for index in given.values()))
    axes = list(given)
    taken = _take(call, x, axes, expand(flat, shape))
    adjacent = axes[-1] - axes[0] + 1 == len(axes)
    return _moved_behind(taken, len(shape), axes[0]) if adjacent else taken
