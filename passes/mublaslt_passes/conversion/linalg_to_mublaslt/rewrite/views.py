"""Regroups an array's axes into other dimensions. No element moves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir

from mublaslt_passes.conversion.linalg_to_mublaslt import axes
from mublaslt_passes.conversion.linalg_to_mublaslt.axes import Layout, Segment, Shape
from mublaslt_passes.conversion.linalg_to_mublaslt.decide.geometry import is_strided
from mublaslt_passes.conversion.linalg_to_mublaslt.rewrite.sizes import run_size, shape_sizes
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size, shape_of

_DYNAMIC = -(2**63)


class _Group(NamedTuple):
    """Dimensions of the source and of the result that hold the same axes."""

    source: list[int]
    result: list[int]


def array_type(shape: Shape, element: ir.Type, on_tensors: bool) -> ir.Type:
    sizes = [_DYNAMIC if size is None else size for size in shape]
    kind = ir.RankedTensorType if on_tensors else ir.MemRefType
    return kind.get(sizes, element)


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def regroup(value: ir.Value, old: Layout, new: Layout, like: ir.Value | None = None) -> ir.Value:
    """`value` with the dimensions `new`, and with the shape of `like` if that is given."""
    source, result = axes.segments(old), axes.segments(new)
    assert source is not None and result is not None
    if source != result or any(segment.count > 1 for segment in source):
        shape = shape_of(like) if like is not None else [axes.static_size(run) for run in new]
        shape = [1 if not run else size for run, size in zip(new, shape, strict=True)]
        groups = _groups(source, result)
        if is_tensor(value) or not is_strided(value):
            value = _collapse(value, old, groups)
            value = _expand(value, groups, shape, new, like)
        else:
            value = _reinterpret(value, groups, new)
    elif like is None:
        # A static 1 broadcasts, where a dynamic size that happens to be 1 does not.
        value = _cast(value, [n if run else 1 for run, n in zip(new, shape_of(value), strict=True)])
    return value if like is None else _cast(value, shape_of(like))


def _groups(source: list[Segment], result: list[Segment]) -> list[_Group]:
    ends = [_ends(source), _ends(result)]
    cuts = sorted((set(ends[0]) & set(ends[1])) - {0})
    groups = [_Group([], []) for _ in cuts]
    for side, segments in enumerate((source, result)) if groups else ():
        dimension = 0
        for segment, end in zip(segments, ends[side], strict=True):
            group = groups[next(number for number, cut in enumerate(cuts) if cut >= end)]
            group[side].extend(range(dimension, dimension + segment.count))
            dimension += segment.count
    return groups


def _ends(segments: list[Segment]) -> list[int]:
    lengths = [len(segment.run) for segment in segments]
    return [sum(lengths[: number + 1]) for number in range(len(lengths))]


def _product(shape: Shape, dimensions: Sequence[int]) -> int | None:
    sizes = [shape[dimension] for dimension in dimensions]
    return None if None in sizes else math.prod(size or 0 for size in sizes)


def _retyped(value: ir.Value, shape: Shape) -> ir.Type:
    return array_type(shape, ir.ShapedType(value.type).element_type, is_tensor(value))


def _dialect(value: ir.Value) -> str:
    return "tensor" if is_tensor(value) else "memref"


def _cast(value: ir.Value, shape: Shape) -> ir.Value:
    if shape_of(value) == list(shape) or is_strided(value):
        return value
    return builder.build(f"{_dialect(value)}.cast", _retyped(value, shape), value)


def _reassociation(groups: Sequence[Sequence[int]]) -> ir.Attribute:
    return ir.Attribute.parse(str([list(group) for group in groups]))


def _collapse(value: ir.Value, layout: Layout, groups: list[_Group]) -> ir.Value:
    if len(groups) == len(layout):
        return value
    shape = [size if run else 1 for run, size in zip(layout, shape_of(value), strict=True)]
    result = _retyped(value, [_product(shape, group.source) for group in groups])
    association = _reassociation([group.source for group in groups])
    name = f"{_dialect(value)}.collapse_shape"
    return builder.build(name, result, _cast(value, shape), reassociation=association)


def _expand(
    value: ir.Value, groups: list[_Group], shape: Shape, layout: Layout, like: ir.Value | None
) -> ir.Value:
    if len(groups) == len(shape):
        return value
    value = _cast(value, [_product(shape, group.result) for group in groups])
    sizes = shape_sizes(like) if like is not None else [run_size(run) for run in layout]
    dynamic = [builder.as_value(s) for s, n in zip(sizes, shape, strict=True) if n is None]
    return builder.build(
        f"{_dialect(value)}.expand_shape",
        _retyped(value, shape),
        value,
        *dynamic,
        reassociation=_reassociation([group.result for group in groups]),
        static_output_shape=ir.DenseI64ArrayAttr.get([_DYNAMIC if n is None else n for n in shape]),
    )


def _reinterpret(value: ir.Value, groups: list[_Group], layout: Layout) -> ir.Value:
    """A strided memref's view. Its dimensions are only ever split, added or dropped."""
    source = ir.MemRefType(value.type)
    index, shape = ir.IndexType.get(), shape_of(value)
    base_type = ir.MemRefType.get([], source.element_type, memory_space=source.memory_space)
    types = [base_type, *[index] * (1 + 2 * source.rank)]
    base, offset, *rest = ir.Operation.create(
        "memref.extract_strided_metadata", types, [value]
    ).results
    sizes = [run_size(run) for run in layout]
    strides: list[Size] = [1] * len(layout)
    for group in groups:
        moving = [dimension for dimension in group.source if shape[dimension] != 1]
        stride: Size = rest[source.rank + moving[-1]]
        for dimension in reversed(group.result):
            strides[dimension] = stride
            stride = builder.product([stride, sizes[dimension]])
    static = [size if isinstance(size, int) else _DYNAMIC for size in sizes]
    dynamic = [size for size in sizes if not isinstance(size, int)]
    unknown = [_DYNAMIC] * len(layout)
    strided = ir.StridedLayoutAttr.get(_DYNAMIC, unknown)
    return builder.build(
        "memref.reinterpret_cast",
        ir.MemRefType.get(static, source.element_type, strided, source.memory_space),
        base,
        offset,
        *dynamic,
        *map(builder.as_value, strides),
        static_offsets=ir.DenseI64ArrayAttr.get([_DYNAMIC]),
        static_sizes=ir.DenseI64ArrayAttr.get(static),
        static_strides=ir.DenseI64ArrayAttr.get(unknown),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 1, len(dynamic), len(layout)]),
    )
