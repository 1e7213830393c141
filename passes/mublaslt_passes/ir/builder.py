"""Building arithmetic on sizes, folded where they are known, and the ops that take sizes.

Every function builds at the current insertion point and location.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from mlir import ir

from mublaslt_passes.ir.traversal import walk

Size: TypeAlias = "int | ir.Value"

_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def build(name: str, result: ir.Type, *operands: ir.Value, **attributes: ir.Attribute) -> ir.Value:
    return ir.Operation.create(name, [result], operands, attributes).result


def constant(number: int, of_type: ir.Type | None = None) -> ir.Value:
    of_type = of_type or ir.IndexType.get()
    return build("arith.constant", of_type, value=ir.IntegerAttr.get(of_type, number))


def as_value(size: Size) -> ir.Value:
    return constant(size) if isinstance(size, int) else size


def shape_of(value: ir.Value, permutation: tuple[int, ...] | None = None) -> list[int | None]:
    """The static sizes, after a permutation. A scalar has none."""
    if not isinstance(value.type, ir.ShapedType):
        return []
    sizes = [size if size >= 0 else None for size in value.type.shape]
    return [sizes[axis] for axis in permutation] if permutation else sizes


def size_of(shaped: ir.Value, axis: int) -> Size:
    shaped_type = ir.ShapedType(shaped.type)
    if shaped_type.has_rank and not shaped_type.is_dynamic_dim(axis):
        return shaped_type.get_dim_size(axis)
    is_memref = isinstance(shaped.type, ir.MemRefType | ir.UnrankedMemRefType)
    name = "memref.dim" if is_memref else "tensor.dim"
    return build(name, ir.IndexType.get(), shaped, constant(axis))


def sizes_of(shaped: ir.Value) -> list[Size]:
    return [size_of(shaped, axis) for axis in range(ir.ShapedType(shaped.type).rank)]


def dynamic_sizes_of(shaped: ir.Value) -> list[ir.Value]:
    return [size for size in sizes_of(shaped) if not isinstance(size, int)]


def mixed_sizes(static: ir.Attribute, dynamic: Iterable[ir.Value]) -> list[Size]:
    """Joins an op's static list with the values that stand for its dynamic entries."""
    values = iter(dynamic)
    unknown = ir.ShapedType.get_dynamic_size()
    return [next(values) if size == unknown else size for size in ir.DenseI64ArrayAttr(static)]


def add(left: Size, right: Size) -> Size:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    return build("arith.addi", ir.IndexType.get(), as_value(left), as_value(right))


def product(factors: Sequence[Size]) -> Size:
    known = 1
    unknown: ir.Value | None = None
    for factor in factors:
        if isinstance(factor, int):
            known *= factor
        else:
            unknown = (
                factor if unknown is None else build("arith.muli", factor.type, unknown, factor)
            )
    if unknown is None:
        return known
    return unknown if known == 1 else build("arith.muli", unknown.type, unknown, constant(known))


def compare(predicate: str, left: Size, right: Size) -> ir.Value:
    code = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), _PREDICATES.index(predicate))
    boolean = ir.IntegerType.get_signless(1)
    return build("arith.cmpi", boolean, as_value(left), as_value(right), predicate=code)


def either(left: ir.Value, right: ir.Value) -> ir.Value:
    return build("arith.ori", left.type, left, right)


def both(left: ir.Value, right: ir.Value) -> ir.Value:
    return build("arith.andi", left.type, left, right)


def require(condition: ir.Value, message: str) -> None:
    ir.Operation.create("cf.assert", [], [condition], {"msg": ir.StringAttr.get(message)})


def require_equal(left: Size, right: Size, message: str) -> None:
    if isinstance(left, int) != isinstance(right, int) or left != right:
        require(compare("eq", left, right), message)


def constant_value(value: ir.Value) -> int | None:
    """The integer that `value` is, if it is a constant."""
    owner = value.owner
    if isinstance(owner, ir.Block) or owner.operation.name != "arith.constant":
        return None
    attribute = owner.operation.attributes["value"]
    return int(attribute.value) if isinstance(attribute, ir.IntegerAttr | ir.BoolAttr) else None


def reassociation(op: ir.Operation) -> list[list[int]]:
    """The groups of axes of a collapse or an expand."""
    groups = ir.ArrayAttr(op.attributes["reassociation"])
    return [[ir.IntegerAttr(axis).value for axis in ir.ArrayAttr(group)] for group in groups]


def allocate(of_type: ir.MemRefType, dynamic_sizes: Sequence[ir.Value]) -> ir.Value:
    segments = ir.DenseI32ArrayAttr.get([len(dynamic_sizes), 0])
    return build("memref.alloc", of_type, *dynamic_sizes, operandSegmentSizes=segments)


def collapsed_dynamic_sizes(collapse: ir.Operation) -> list[ir.Value]:
    """The dynamic sizes of a collapse's result, from its source."""
    return [
        as_value(product([size_of(collapse.operands[0], axis) for axis in group]))
        for index, group in enumerate(reassociation(collapse))
        if collapse.result.type.is_dynamic_dim(index)
    ]


def expand_shape(
    source: ir.Value, result: ir.Type, groups: ir.Attribute, dynamic_sizes: Sequence[ir.Value] = ()
) -> ir.Value:
    shape = ir.DenseI64ArrayAttr.get(result.shape)
    return build(
        "tensor.expand_shape",
        result,
        source,
        *dynamic_sizes,
        reassociation=groups,
        static_output_shape=shape,
    )


def extract_slice(
    source: ir.Value, offsets: Sequence[int], sizes: Sequence[Size], shape: Sequence[int]
) -> ir.Value:
    """A slice with strides of 1. Its `shape` may leave out axes of size 1."""
    dynamic = [size for size in sizes if not isinstance(size, int)]
    unknown = ir.ShapedType.get_dynamic_size()
    return build(
        "tensor.extract_slice",
        ir.RankedTensorType.get(list(shape), source.type.element_type),
        source,
        *dynamic,
        static_offsets=ir.DenseI64ArrayAttr.get(list(offsets)),
        static_sizes=ir.DenseI64ArrayAttr.get(
            [s if isinstance(s, int) else unknown for s in sizes]
        ),
        static_strides=ir.DenseI64ArrayAttr.get([1] * len(sizes)),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, len(dynamic), 0]),
    )


def reshape_sizes(op: ir.Operation) -> list[ir.Value]:
    """The sizes that a reshape to a ranked type asks for."""
    shape, index = op.operands[1], ir.IndexType.get()
    element = ir.ShapedType(shape.type).element_type
    rank = ir.ShapedType(op.result.type).rank
    read = "tensor.extract" if op.name == "tensor.reshape" else "memref.load"
    sizes = [build(read, element, shape, constant(axis)) for axis in range(rank)]
    return [size if element == index else build("arith.index_cast", index, size) for size in sizes]


def drop_needless_asserts(module: ir.Operation) -> None:
    """Erases each assert of `true`, and each that repeats an earlier one of its block."""
    seen: set[tuple[ir.Block, ir.Value]] = set()
    for op in walk(module, {"cf.assert"}):
        key = (op.block, op.operands[0])
        if key in seen or constant_value(op.operands[0]):
            op.erase()
        seen.add(key)
