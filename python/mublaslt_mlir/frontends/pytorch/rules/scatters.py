"""Writes by index. Where an index repeats, any of its values may be kept, as in eager."""

from __future__ import annotations

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Operand, Value
from mublaslt_mlir.frontends.pytorch.emit.layout import expand, narrow, reshape, resized
from mublaslt_mlir.frontends.pytorch.emit.patches import Patch, Span, unexpanded, write
from mublaslt_mlir.frontends.pytorch.emit.specs import UnsupportedError, broadcast_shape

from .table import Call, axis_of, rule

SCATTERS = ("index_put.default", "index_copy.default", "scatter.src", "scatter.value")


@rule("index_put")
def _index_put(
    call: Call, x: Value, indices: list[Value | None], values: Value, accumulate: bool
) -> Value:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if accumulate:
        raise UnsupportedError("it accumulates")
    if any(index.dtype not in (torch.int32, torch.int64) for index in given.values()):
        raise UnsupportedError("it indexes by a mask")
    # The indices' axes take the place of the indexed ones if those are adjacent, and else lead.
    first = min(given) if max(given) - min(given) + 1 == len(given) else 0
    middle = broadcast_shape(*(index.shape for index in given.values()))
    others = [axis for axis in range(len(x.shape)) if axis not in given]
    places: dict[int, Span | Value] = {
        axis: Span(number if number < first else number + len(middle))
        for number, axis in enumerate(others)
    }
    for axis, index in given.items():
        index = index.to(torch.int64)
        if not call.in_range:
            index = (index + x.shape[axis]).where(index.compare("lt", 0), index)
        before = (1,) * (first + len(middle) - len(index.shape))
        places[axis] = reshape(index, before + index.shape + (1,) * (len(others) - first))
    rest = tuple(x.shape[axis] for axis in others)
    source = expand(values, rest[:first] + middle + rest[first:])
    ordered = tuple(places[axis] for axis in range(len(x.shape)))
    return write(Patch(x, source, ordered), call.in_range)


def _write_along(call: Call, x: Value, axis: int, index: Value, source: Value) -> Value:
    places = (index.to(torch.int64) if n == axis else Span(n) for n in range(len(x.shape)))
    return write(Patch(x, source, tuple(places)), call.in_range)


@rule("index_copy")
def _index_copy(call: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    if not x.shape or not source.shape:
        raise UnsupportedError("it indexes a tensor of rank 0")
    axis, count = axis_of(x, dim), index.shape[0] if index.shape else 1
    if source.shape != resized(x.shape, axis, count):
        raise UnsupportedError("its source is not known to fit")
    index = reshape(index, resized((1,) * len(x.shape), axis, count))
    return _write_along(call, x, axis, index, source)


@rule("scatter.src", "scatter.value")
def _scatter(call: Call, x: Value, dim: int, index: Value, source: Operand) -> Value:
    if not x.shape or len(index.shape) != len(x.shape):
        raise UnsupportedError("it indexes a tensor of rank 0")
    values = call.builder.tensor(source, x.dtype)
    for axis in range(len(values.shape)):
        values = narrow(values, axis, 0, index.shape[axis])
    return _write_along(call, x, axis_of(x, dim), unexpanded(index), expand(values, index.shape))
