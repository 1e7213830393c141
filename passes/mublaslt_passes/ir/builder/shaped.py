"""Builds tensors and memrefs: new ones, views of them, and generics over them.

An op is of the `tensor` or the `memref` dialect, whichever its operand calls for.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Hashable, Sequence

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import DYNAMIC, Size, build, create, dialect_of, dynamic_part


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def _static(sizes: Sequence[Size | None]) -> list[int]:
    return [size if isinstance(size, int) else DYNAMIC for size in sizes]


def array_type(sizes: Sequence[Size | None], element: ir.Type, on_tensors: bool = True) -> ir.Type:
    return (ir.RankedTensorType if on_tensors else ir.MemRefType).get(_static(sizes), element)


def retyped(value: ir.Value, sizes: Sequence[Size | None]) -> ir.Type:
    """The packed type of `value`'s kind and element, with other sizes."""
    return array_type(sizes, value.type.element_type, is_tensor(value))


def empty_of(of_type: ir.Type, sizes: Sequence[Size] = ()) -> ir.Value:
    """`sizes` has one for each axis, and tells those that the type leaves open."""
    dynamic = dynamic_part(of_type, sizes)
    if isinstance(of_type, ir.MemRefType):
        return build("memref.alloc", of_type, *dynamic, operandSegmentSizes=[len(dynamic), 0])
    return build("tensor.empty", of_type, *dynamic)


def empty(sizes: Sequence[Size], element: ir.Type, on_tensors: bool = True) -> ir.Value:
    return empty_of(array_type(sizes, element, on_tensors), sizes)


def buffer_like(value: ir.Value) -> ir.Value:
    return empty(builder.sizes_of(value), value.type.element_type, on_tensors=False)


def cast(value: ir.Value, of_type: ir.Type) -> ir.Value:
    return build(f"{dialect_of(value)}.cast", of_type, value)


def _groups(groups: Sequence[Sequence[int]]) -> ir.Attribute:
    return ir.Attribute.parse(str([list(group) for group in groups]))


def joined_shape(shape: Sequence[int | None], groups: Sequence[Sequence[int]]) -> list[int | None]:
    return [builder.static_product(shape[axis] for axis in group) for group in groups]


def collapse_shape(source: ir.Value, groups: Sequence[Sequence[int]]) -> ir.Value:
    result = retyped(source, joined_shape(builder.shape_of(source), groups))
    name = f"{dialect_of(source)}.collapse_shape"
    return build(name, result, source, reassociation=_groups(groups))


def expand_shape(
    source: ir.Value, groups: Sequence[Sequence[int]], result: ir.Type, sizes: Sequence[Size] = ()
) -> ir.Value:
    """`sizes` is as for `empty_of`."""
    name, dynamic = f"{dialect_of(source)}.expand_shape", dynamic_part(result, sizes)
    shape = list(result.shape)
    return build(
        name, result, source, *dynamic, reassociation=_groups(groups), static_output_shape=shape
    )


def reshape(source: ir.Value, result: ir.Type, sizes: Sequence[Size]) -> ir.Value:
    """As a collapse and an expand, so that the sizes never go through memory."""
    if source.type.rank:
        flat = collapse_shape(source, [range(source.type.rank)])
    else:
        flat = expand_shape(source, [], retyped(source, [1]))
    flat = cast(flat, retyped(flat, [math.prod(result.shape) if result.has_static_shape else None]))
    if not result.rank:
        return collapse_shape(flat, [])
    return expand_shape(flat, [range(result.rank)], result, sizes)


def _view(
    name: str, result: ir.Type, arrays: Sequence[ir.Value], *ranges: Sequence[Size]
) -> ir.Value:
    """An op that takes offsets, sizes and strides."""
    dynamic = [[size for size in each if not isinstance(size, int)] for each in ranges]
    static = zip(("static_offsets", "static_sizes", "static_strides"), ranges, strict=True)
    attributes = {key: _static(each) for key, each in static}
    attributes["operandSegmentSizes"] = [*[1] * len(arrays), *map(len, dynamic)]
    return build(name, result, *arrays, *itertools.chain(*dynamic), **attributes)


def extract_slice(
    source: ir.Value, offsets: Sequence[Size], sizes: Sequence[Size], shape: Sequence[int] = ()
) -> ir.Value:
    """A slice with strides of 1. A `shape` may leave out axes of size 1."""
    result = retyped(source, shape or sizes)
    return _view("tensor.extract_slice", result, [source], offsets, sizes, [1] * len(sizes))


def insert_slice(
    piece: ir.Value, whole: ir.Value, offsets: Sequence[Size], sizes: Sequence[Size]
) -> ir.Value:
    return _view(
        "tensor.insert_slice", whole.type, [piece, whole], offsets, sizes, [1] * len(sizes)
    )


def pad_with_zeros(source: ir.Value, shape: Sequence[int]) -> ir.Value:
    """A tensor of static shape, with zeros after the end of each axis."""
    zero = builder.constant(0, source.type.element_type)
    op = create(
        "tensor.pad",
        [retyped(source, shape)],
        source,
        regions=1,
        static_low=[0] * len(shape),
        static_high=[new - old for new, old in zip(shape, source.type.shape, strict=True)],
        operandSegmentSizes=[1, 0, 0],
    )
    with ir.InsertionPoint(op.regions[0].blocks.append(*[ir.IndexType.get()] * len(shape))):
        builder.do("tensor.yield", zero)
    return op.result


def _strided(like: ir.Value, sizes: Sequence[Size], strides: Sequence[Size | None]) -> ir.Type:
    layout = ir.StridedLayoutAttr.get(DYNAMIC, _static(strides))
    return ir.MemRefType.get(_static(sizes), like.type.element_type, layout, like.type.memory_space)


def subview(
    source: ir.Value, offsets: Sequence[Size], sizes: Sequence[Size], strides: Sequence[int | None]
) -> ir.Value:
    """A slice of a memref whose `strides` are those given."""
    result = _strided(source, sizes, strides)
    return _view("memref.subview", result, [source], offsets, sizes, [1] * len(sizes))


def strided_metadata(memref: ir.Value) -> tuple[ir.Value, ir.Value, list[ir.Value]]:
    """The base, the offset and the strides."""
    of_type = memref.type
    base = ir.MemRefType.get([], of_type.element_type, memory_space=of_type.memory_space)
    types = [base, *[ir.IndexType.get()] * (1 + 2 * of_type.rank)]
    results = list(create("memref.extract_strided_metadata", types, memref).results)
    return results[0], results[1], results[2 + of_type.rank :]


def reinterpret(
    base: ir.Value, offset: ir.Value, sizes: Sequence[Size], strides: Sequence[Size]
) -> ir.Value:
    """A view whose type leaves every stride open."""
    values = [builder.as_value(stride) for stride in strides]
    result = _strided(base, sizes, values)
    return _view("memref.reinterpret_cast", result, [base], [offset], sizes, values)


def index_map(
    loops: Sequence[Hashable], axes: Sequence[Hashable], broadcast: Collection[Hashable] = ()
) -> ir.AffineMap:
    results = [
        ir.AffineConstantExpr.get(0) if x in broadcast else ir.AffineDimExpr.get(loops.index(x))
        for x in axes
    ]
    return ir.AffineMap.get(len(loops), 0, results)


def generic(
    inputs: Sequence[ir.Value],
    outputs: Sequence[ir.Value],
    maps: Sequence[ir.AffineMap],
    reduced: Collection[int] = (),
    body: ir.Block | None = None,
) -> ir.Operation:
    """A `linalg.generic`. It takes `body` over, or else has a block that is yet to be filled."""
    kinds = ("reduction" if loop in reduced else "parallel" for loop in range(maps[0].n_dims))
    iterators = ", ".join(f"#linalg.iterator_type<{kind}>" for kind in kinds)
    op = create(
        "linalg.generic",
        [value.type for value in outputs if is_tensor(value)],
        *inputs,
        *outputs,
        regions=1,
        indexing_maps=ir.ArrayAttr.get([ir.AffineMapAttr.get(index) for index in maps]),
        iterator_types=ir.Attribute.parse(f"[{iterators}]"),
        operandSegmentSizes=[len(inputs), len(outputs)],
    )
    if body is None:
        op.regions[0].blocks.append(*(value.type.element_type for value in op.operands))
    else:
        body.append_to(op.regions[0])
    return op
