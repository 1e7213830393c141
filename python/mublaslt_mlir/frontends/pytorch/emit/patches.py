"""Writes to some elements of a tensor, as `tensor.insert_slice` or `tensor.scatter`.

PyTorch traces a write through a view as an update of the view, which is then put back. Folding the
two gives one write to the tensor itself, whose cost is that of the elements written.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Value
from mublaslt_mlir.frontends.pytorch.emit.generic import from_builtin, to_builtin
from mublaslt_mlir.frontends.pytorch.emit.layout import (
    as_index,
    expand,
    narrow,
    permute,
    positions,
    reshape,
)
from mublaslt_mlir.frontends.pytorch.emit.specs import Shape, Size, simplified
from mublaslt_passes.ir.discardable import SKIPS_OUTSIDE


class Span(NamedTuple):
    """The index `start + step * i`, where i runs along `axis` of the source, or is 0 if None."""

    axis: int | None
    start: Size = 0
    step: int = 1


class Patch(NamedTuple):
    """Each element of `source` goes to the element of `base` that `places` give, one an axis.

    A place that is a value holds indices. It has the source's rank, and broadcasts to its shape.
    """

    base: Value
    source: Value
    places: tuple[Span | Value, ...]


@dataclasses.dataclass(frozen=True)
class _Patched(Value):
    patch: Patch


@dataclasses.dataclass(frozen=True)
class _Permuted(Value):
    original: Value
    order: list[int]


@dataclasses.dataclass(frozen=True)
class _Expanded(Value):
    original: Value


def write(patch: Patch, in_range: bool = False) -> Value:
    """The base after the write. Unless they are known to be `in_range`, indices are checked."""
    base = patch.base
    patch = patch._replace(source=patch.source.to(base.dtype))
    spans = [place for place in patch.places if isinstance(place, Span)]
    is_slice = len(spans) == len(patch.places)
    name = base.builder.emit(_insert_slice(patch, spans) if is_slice else _scatter(patch, in_range))
    name = from_builtin(base.builder.emit, name, base)
    return _Patched(base.shape, base.dtype, name, base.builder, patch)


def write_slice(base: Value, part: Value, axis: int, start: Size, step: int) -> Value:
    length = part.shape[axis]
    patch = _patch_of(narrow(base, axis, start, length, step), part)
    places = list(patch.places)
    if isinstance(inner := places[axis], Span):
        places[axis] = Span(inner.axis, simplified(start + step * inner.start), step * inner.step)
    else:
        # An index past the slice is an error, although the base may have that element.
        inside = inner.compare("ge", 0).apply("bitwise_and.Tensor", inner.compare("lt", length))
        places[axis] = (inner * step + start).where(inside, -1)
    return write(Patch(base, patch.source, tuple(places)))


def write_selection(base: Value, part: Value, axis: int, index: Size) -> Value:
    _, source, places = _patch_of(reshape(narrow(base, axis, index, 1), part.shape), part)
    return write(Patch(base, source, (*places[:axis], Span(None, index), *places[axis:])))


def permuted(value: Value, order: Sequence[int]) -> Value:
    """As `permute`. Permuting an updated permutation back gives an update of the original."""
    axes = [axis % len(order) for axis in order]
    if axes == sorted(axes):
        return value
    if isinstance(value, _Patched):
        base, source, places = value.patch
        if isinstance(base, _Permuted) and [base.order[axis] for axis in axes] == sorted(axes):
            return write(Patch(base.original, source, tuple(places[axis] for axis in axes)))
    result = permute(value, axes)
    return _Permuted(result.shape, result.dtype, result.name, result.builder, value, axes)


def expanded(value: Value, shape: Shape) -> Value:
    """As `expand`, in a form that `unexpanded` sees through."""
    result = expand(value, shape)
    return _Expanded(result.shape, result.dtype, result.name, result.builder, value)


def unexpanded(value: Value) -> Value:
    """A value of the same rank that broadcasts to it. Indices are checked once each."""
    if not isinstance(value, _Expanded):
        return value
    added = len(value.shape) - len(value.original.shape)
    return reshape(value.original, (1,) * added + value.original.shape)


def _patch_of(view: Value, contents: Value) -> Patch:
    """The smallest known write that gives `view` these contents."""
    if isinstance(contents, _Patched) and contents.patch.base.name == view.name:
        return contents.patch
    return Patch(view, contents, tuple(map(Span, range(len(view.shape)))))


def _builtin(value: Value) -> str:
    return to_builtin(value.builder.emit, value)


def _insert_slice(patch: Patch, spans: Sequence[Span]) -> str:
    base, source, _ = patch
    sizes = tuple(1 if span.axis is None else source.shape[span.axis] for span in spans)
    piece = reshape(permute(source, [span.axis for span in spans if span.axis is not None]), sizes)
    offsets, lengths, steps = (
        ", ".join(as_index(base.builder, size) for size in each)
        for each in ([span.start for span in spans], sizes, [span.step for span in spans])
    )
    return (
        f"tensor.insert_slice {_builtin(piece)} into {_builtin(base)}"
        f"[{offsets}] [{lengths}] [{steps}] : {piece.builtin_type} into {base.builtin_type}"
    )


def _scatter(patch: Patch, in_range: bool) -> str:
    """The axes that are written whole need no indices, so a kernel moves them in vectors."""
    base, source, places = patch
    whole = {
        number: place.axis
        for number, place in enumerate(places)
        if isinstance(place, Span) and place.axis is not None
        if source.shape[place.axis] == base.shape[number]
        if all(each.shape[place.axis] == 1 for each in places if isinstance(each, Value))
    }
    scattered = [number for number in range(len(places)) if number not in whole]
    leading = [axis for axis in range(len(source.shape)) if axis not in whole.values()]
    shape = (*(source.shape[axis] for axis in leading), 1)
    indices = [_indices(places[number], source) for number in scattered]
    columns = [
        expand(reshape(each, (*(each.shape[axis] for axis in leading), 1)), shape)
        for each in indices
    ]
    table = columns[0]
    if len(columns) > 1:
        shape = (*shape[:-1], len(columns))
        table = base.builder.op("cat", [columns, len(leading)], shape, table.dtype)
    rows = permute(source, [*leading, *whole.values()])
    attributes = f" {{{SKIPS_OUTSIDE}}}" if in_range else ""
    return (
        f"tensor.scatter {_builtin(rows)} into {_builtin(base)}[{_builtin(table)}]"
        f" scatter_dims({scattered}) unique{attributes}"
        f" : ({rows.builtin_type}, {base.builtin_type}, {table.builtin_type})"
        f" -> {base.builtin_type}"
    )


def _indices(place: Span | Value, source: Value) -> Value:
    if isinstance(place, Value):
        return place
    start = source.builder.tensor(place.start, torch.int64)
    if place.axis is None:
        return reshape(start, (1,) * len(source.shape))
    return positions(source.builder, source.shape, place.axis) * place.step + start
