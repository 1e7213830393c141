"""Regroups an array's axes into other dimensions. No element moves."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size, shape_of, shaped

from .. import axes
from ..axes import Layout, Segment, Shape
from ..decide.geometry import is_strided
from .sizes import run_size, shape_sizes


class _Group(NamedTuple):
    """Dimensions of the source and of the result that hold the same axes."""

    source: list[int]
    result: list[int]


def regroup(value: ir.Value, old: Layout, new: Layout, like: ir.Value | None = None) -> ir.Value:
    """`value` with the dimensions `new`, and with the shape of `like` if that is given."""
    source, result = axes.segments(old), axes.segments(new)
    assert source is not None and result is not None
    if source != result or any(segment.count > 1 for segment in source):
        shape = shape_of(like) if like is not None else [axes.static_size(run) for run in new]
        shape = [1 if not run else size for run, size in zip(new, shape, strict=True)]
        groups = _groups(source, result)
        if not is_strided(value):
            value = _collapse(value, old, groups)
            value = _expand(value, groups, shape, new, like)
        else:
            value = _reinterpret(value, groups, new)
    elif like is None:
        # A static 1 broadcasts, where a dynamic size that happens to be 1 does not.
        value = _cast(value, [n if run else 1 for run, n in zip(new, shape_of(value), strict=True)])
    return value if like is None else _cast(value, shape_of(like))


def _groups(source: list[Segment], result: list[Segment]) -> list[_Group]:
    ends = [list(itertools.accumulate(len(x.run) for x in side)) for side in (source, result)]
    cuts = sorted((set(ends[0]) & set(ends[1])) - {0})
    groups = [_Group([], []) for _ in cuts]
    for side, segments in enumerate((source, result)) if groups else ():
        dimension = 0
        for segment, end in zip(segments, ends[side], strict=True):
            group = groups[next(number for number, cut in enumerate(cuts) if cut >= end)]
            group[side].extend(range(dimension, dimension + segment.count))
            dimension += segment.count
    return groups


def _cast(value: ir.Value, shape: Shape) -> ir.Value:
    if shape_of(value) == list(shape) or is_strided(value):
        return value
    return shaped.cast(value, shaped.retyped(value, shape))


def _collapse(value: ir.Value, layout: Layout, groups: list[_Group]) -> ir.Value:
    if len(groups) == len(layout):
        return value
    shape = [size if run else 1 for run, size in zip(layout, shape_of(value), strict=True)]
    return shaped.collapse_shape(_cast(value, shape), [group.source for group in groups])


def _expand(
    value: ir.Value, groups: list[_Group], shape: Shape, layout: Layout, like: ir.Value | None
) -> ir.Value:
    if len(groups) == len(shape):
        return value
    parts = [group.result for group in groups]
    value = _cast(value, shaped.joined_shape(shape, parts))
    sizes = shape_sizes(like) if like is not None else [run_size(run) for run in layout]
    return shaped.expand_shape(value, parts, shaped.retyped(value, shape), sizes)


def _reinterpret(value: ir.Value, groups: list[_Group], layout: Layout) -> ir.Value:
    """A strided memref's view. Its dimensions are only ever split, added or dropped."""
    (base, offset, old_strides), shape = shaped.strided_metadata(value), shape_of(value)
    sizes = [run_size(run) for run in layout]
    strides: list[Size] = [1] * len(layout)
    for group in groups:
        moving = [dimension for dimension in group.source if shape[dimension] != 1]
        stride: Size = old_strides[moving[-1]]
        for dimension in reversed(group.result):
            strides[dimension] = stride
            stride = builder.product([stride, sizes[dimension]])
    return shaped.reinterpret(base, offset, sizes, strides)
