"""Builds ops, constants, and arithmetic on sizes, which is folded where they are known.

Every function builds at the current insertion point and location. `shaped` adds tensors and
memrefs, `scalars` arithmetic by operators, and `snippet` and `control` linalg over named axes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.traversal import describe_location, walk

Size: TypeAlias = "int | ir.Value"

DYNAMIC = -(2**63)  # How a type or a static list marks what is not known.

# Each one's position is its number.
INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_ORDERED = ("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord")
FLOAT_PREDICATES = (*_ORDERED, "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true")


def create(
    name: str, results: Sequence[ir.Type], /, *operands: Size, regions: int = 0, **attributes: Any
) -> ir.Operation:
    """An attribute may also be True for a unit, an integer, a string or a list of integers.

    `to` is no attribute, but the blocks that a branch leads to.
    """
    ir.Context.current.get_dialect_descriptor(name.partition(".")[0])  # Loads it.
    successors = attributes.pop("to", None)
    converted = {key: _attribute(key, value) for key, value in attributes.items()}
    values = [as_value(operand) for operand in operands]
    return ir.Operation.create(name, results, values, converted, successors, regions)


def _attribute(key: str, value: Any) -> ir.Attribute:
    if isinstance(value, list):
        kind = ir.DenseI32ArrayAttr if key == "operandSegmentSizes" else ir.DenseI64ArrayAttr
        return kind.get(value)
    if value is True:
        return ir.UnitAttr.get()
    if isinstance(value, int):
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)
    return ir.StringAttr.get(value) if isinstance(value, str) else value


def build(name: str, result: ir.Type, /, *operands: Size, **attributes: Any) -> ir.Value:
    return create(name, [result], *operands, **attributes).result


def do(name: str, /, *operands: Size, **attributes: Any) -> ir.Operation:
    """An op without results."""
    return create(name, [], *operands, **attributes)


def rebuild(
    op: ir.Operation, name: str, results: Sequence[ir.Type], *operands: ir.Value
) -> ir.Operation:
    """An op with the attributes of `op`."""
    attributes = {key: op.attributes[key] for key in op.attributes}
    return ir.Operation.create(name, results, operands, attributes).operation


def replace(op: ir.Operation | ir.OpView, *values: ir.Value) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def call(
    callee: str, results: Sequence[ir.Type], *operands: ir.Value, **attributes: Any
) -> list[ir.Value]:
    symbol = ir.FlatSymbolRefAttr.get(callee)
    return list(create("func.call", results, *operands, callee=symbol, **attributes).results)


def function(name: str, inputs: Sequence[ir.Type], results: Sequence[ir.Type]) -> ir.Operation:
    """A `func.func` whose entry block is yet to be filled."""
    of_type = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))
    op = create("func.func", [], regions=1, sym_name=name, function_type=of_type)
    op.regions[0].blocks.append(*inputs)
    return op


def constant(number: complex, of_type: ir.Type | None = None) -> ir.Value:
    """An index, unless a type is given. A tensor or a vector holds `number` throughout."""
    of_type = of_type or ir.IndexType.get()
    name = "complex.constant" if isinstance(of_type, ir.ComplexType) else "arith.constant"
    return build(name, of_type, value=_number(number, of_type))


def _number(number: complex, of_type: ir.Type) -> ir.Attribute:
    if isinstance(of_type, ir.IndexType | ir.IntegerType):
        if not -(2**63) <= int(number.real) < 2**63:
            where = describe_location(ir.Location.current)
            raise CompileError(f"{where}: a size or an offset, {number}, does not fit in 64 bits")
        return ir.IntegerAttr.get(of_type, int(number.real))
    if isinstance(of_type, ir.FloatType):
        return ir.FloatAttr.get(of_type, float(number.real))
    part = of_type.element_type
    if isinstance(of_type, ir.ComplexType):
        return ir.ArrayAttr.get([_number(number.real, part), _number(number.imag, part)])
    return ir.DenseElementsAttr.get_splat(of_type, _number(number, part))


def as_value(size: Size) -> ir.Value:
    return constant(size) if isinstance(size, int) else size


def shape_of(value: ir.Value, permutation: tuple[int, ...] | None = None) -> list[int | None]:
    """The static sizes, after a permutation. A scalar has none."""
    if not isinstance(value.type, ir.ShapedType):
        return []
    sizes = [size if size >= 0 else None for size in value.type.shape]
    return [sizes[axis] for axis in permutation] if permutation else sizes


def static_product(sizes: Iterable[int | None]) -> int | None:
    """None if any size is dynamic."""
    sizes = list(sizes)
    return None if None in sizes else math.prod(size for size in sizes if size is not None)


def dialect_of(shaped: ir.Value) -> str:
    return "memref" if isinstance(shaped.type, ir.MemRefType | ir.UnrankedMemRefType) else "tensor"


def size_of(shaped: ir.Value, axis: int) -> Size:
    shaped_type = ir.ShapedType(shaped.type)
    if shaped_type.has_rank and not shaped_type.is_dynamic_dim(axis):
        return shaped_type.get_dim_size(axis)
    return build(f"{dialect_of(shaped)}.dim", ir.IndexType.get(), shaped, axis)


def sizes_of(shaped: ir.Value) -> list[Size]:
    return [size_of(shaped, axis) for axis in range(ir.ShapedType(shaped.type).rank)]


def dynamic_part(of_type: ir.Type, sizes: Sequence[Size]) -> list[ir.Value]:
    """Of one size for each axis, those that the type leaves open."""
    return [as_value(sizes[axis]) for axis, size in enumerate(of_type.shape) if size < 0]


def mixed_sizes(static: Iterable[int], dynamic: Iterable[ir.Value]) -> list[Size]:
    """Joins a shape or an op's static list with the values that stand for its dynamic entries."""
    values = iter(dynamic)
    return [next(values) if size == DYNAMIC else size for size in static]


def size_lists(op: ir.Operation, *names: str, first: int = 1) -> list[list[Size]]:
    """Such as a slice's offsets and sizes, whose dynamic entries begin at operand `first`."""
    dynamic = iter(list(op.operands)[first:])
    return [mixed_sizes(op.attributes[f"static_{name}"], dynamic) for name in names]


def expanded_sizes(expand: ir.Operation) -> list[Size]:
    return size_lists(expand, "output_shape")[0]


def arith(name: str, left: Size, right: Size) -> ir.Value:
    left = as_value(left)
    return build(f"arith.{name}", left.type, left, right)


def add(left: Size, right: Size) -> Size:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    return arith("addi", left, right)


def product(factors: Sequence[Size]) -> Size:
    known = math.prod(size for size in factors if isinstance(size, int))
    terms: list[Size] = [size for size in factors if not isinstance(size, int)]
    terms += [known] * (known != 1 or not terms)
    return functools.reduce(functools.partial(arith, "muli"), terms)


def compare(predicate: str, left: Size, right: Size) -> ir.Value:
    left, boolean = as_value(left), ir.IntegerType.get_signless(1)
    if isinstance(left.type, ir.ComplexType):
        return build({"oeq": "complex.eq", "une": "complex.neq"}[predicate], boolean, left, right)
    is_float = isinstance(left.type, ir.FloatType)
    code = (FLOAT_PREDICATES if is_float else INTEGER_PREDICATES).index(predicate)
    return build("arith.cmpf" if is_float else "arith.cmpi", boolean, left, right, predicate=code)


def either(left: ir.Value, right: ir.Value) -> ir.Value:
    return arith("ori", left, right)


def both(left: ir.Value, right: ir.Value) -> ir.Value:
    return arith("andi", left, right)


def require(condition: ir.Value, message: str) -> None:
    do("cf.assert", condition, msg=message)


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
    groups = [[axis.value for axis in group] for group in op.attributes["reassociation"]]
    # MLIR's verifier sees only the low 32 bits of each.
    if any(axis >> 32 for group in groups for axis in group):
        raise CompileError(f"{describe_location(op.location)}: {groups} names no axes of the array")
    return groups


def collapsed_dynamic_sizes(collapse: ir.Operation) -> list[ir.Value]:
    """The dynamic sizes of a collapse's result, from its source."""
    return [
        as_value(product([size_of(collapse.operands[0], axis) for axis in group]))
        for index, group in enumerate(reassociation(collapse))
        if collapse.result.type.is_dynamic_dim(index)
    ]


def as_index(integer: ir.Value) -> ir.Value:
    index = ir.IndexType.get()
    return integer if integer.type == index else build("arith.index_cast", index, integer)


def loop_index(loop: int) -> ir.Value:
    return build("linalg.index", ir.IndexType.get(), dim=loop)


def element_at(shaped: ir.Value, *indices: Size) -> ir.Value:
    name = "tensor.extract" if dialect_of(shaped) == "tensor" else "memref.load"
    return build(name, shaped.type.element_type, shaped, *indices)


def reshape_sizes(op: ir.Operation) -> list[ir.Value]:
    """The sizes that a reshape to a ranked type asks for."""
    sizes = [element_at(op.operands[1], axis) for axis in range(op.result.type.rank)]
    return [as_index(size) for size in sizes]


def drop_needless_asserts(module: ir.Operation) -> None:
    """Erases each assert of `true`, and each that repeats an earlier one of its block."""
    seen: set[tuple[ir.Block, ir.Value]] = set()
    for op in walk(module, {"cf.assert"}):
        key = (op.block, op.operands[0])
        if key in seen or constant_value(op.operands[0]):
            op.erase()
        seen.add(key)
