"""Text that moves between memrefs, addresses and the runtime's `mublasltrt_array`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.types import element_bytes
from mublaslt_passes.target import abi
from mublaslt_passes.target.abi import ARRAY, PTR
from mublaslt_passes.target.runtime_calls.support import Body

Number = int | str  # A constant, or the name of an i64.

_DATA, _TYPE, _RANK, _SIZES, _STRIDES = range(5)


@dataclass(frozen=True)
class View:
    """A strided array in generated code. `data` names the address of its first element."""

    data: str
    element: ir.Type
    sizes: Sequence[Number]
    strides: Sequence[Number]

    def permuted(self, axes: Sequence[int]) -> View:
        sizes = [self.sizes[axis] for axis in axes]
        return View(self.data, self.element, sizes, [self.strides[axis] for axis in axes])


def descriptor_type(rank: int) -> str:
    """The struct that a memref of `rank` becomes in the LLVM dialect."""
    extents = f", array<{rank} x i64>" * 2 if rank else ""
    return f"!llvm.struct<(ptr, ptr, i64{extents})>"


def multiply(body: Body, left: Number, right: Number) -> Number:
    if isinstance(left, int) and isinstance(right, int):
        return left * right
    return body.value(f"arith.muli {body.i64(left)}, {body.i64(right)} : i64")


def element_count(body: Body, sizes: Sequence[Number]) -> Number:
    one: Number = 1
    return functools.reduce(functools.partial(multiply, body), sizes, one)


def packed_view(body: Body, data: str, element: ir.Type, sizes: Sequence[Number]) -> View:
    strides: list[Number] = [1] * len(sizes)
    for axis in reversed(range(len(sizes) - 1)):
        strides[axis] = multiply(body, strides[axis + 1], sizes[axis + 1])
    return View(data, element, sizes, strides)


def fill_sizes(body: Body, shaped: ir.ShapedType, dynamic: Sequence[str]) -> list[Number]:
    """The sizes of `shaped`, given the names of its dynamic ones as indices."""
    names = iter(dynamic)
    return [
        body.from_index(next(names)) if shaped.is_dynamic_dim(axis) else size
        for axis, size in enumerate(shaped.shape)
    ]


def advance(body: Body, data: str, element: ir.Type, elements: Number) -> str:
    if elements == 0:
        return data
    offset = body.i64(multiply(body, elements, element_bytes(element)))
    return body.value(f"llvm.getelementptr {data}[{offset}] : ({PTR}, i64) -> {PTR}, i8")


def view_of(body: Body, name: str, of_type: ir.Type) -> View:
    view = view_of_memref if isinstance(of_type, ir.MemRefType) else view_of_scalar
    return view(body, name, of_type)


def view_of_memref(body: Body, name: str, of_type: ir.Type) -> View:
    if not isinstance(of_type, ir.MemRefType):
        raise CompileError(f"{of_type} has no rank, which the runtime needs")
    rank, element = of_type.rank, of_type.element_type
    base = ir.MemRefType.get([], element, memory_space=of_type.memory_space)
    types = ", ".join([str(base), *["index"] * (1 + 2 * rank)])
    parts = body.value(
        f"memref.extract_strided_metadata {name} : {of_type} -> {types}", 2 + 2 * rank
    )
    aligned = body.value(f"memref.extract_aligned_pointer_as_index {name} : {of_type} -> index")
    start = body.value(f"llvm.inttoptr {body.from_index(aligned)} : i64 to {PTR}")
    static_strides, static_offset = of_type.get_strides_and_offset()
    unknown = ir.ShapedType.get_dynamic_size()
    offset, *extents = (
        body.from_index(f"{parts}#{index}") if static == unknown else static
        for index, static in enumerate([static_offset, *of_type.shape, *static_strides], 1)
    )
    return View(advance(body, start, element, offset), element, extents[:rank], extents[rank:])


def view_of_scalar(body: Body, name: str, of_type: ir.Type) -> View:
    """Spills a scalar to the stack."""
    stored = llvm_type(of_type)
    slot = body.slots(stored)
    body.do(f"llvm.store {convert(body, name, str(of_type), stored)}, {slot} : {stored}, {PTR}")
    return View(slot, of_type, [], [])


def load_scalar(body: Body, address: str, of_type: ir.Type) -> str:
    stored = llvm_type(of_type)
    return convert(
        body, body.value(f"llvm.load {address} : {PTR} -> {stored}"), stored, str(of_type)
    )


def llvm_type(scalar: ir.Type) -> str:
    """The type that holds `scalar` in memory, in the LLVM dialect."""
    if isinstance(scalar, ir.ComplexType):
        part = llvm_type(scalar.element_type)
        return f"!llvm.struct<({part}, {part})>"
    if isinstance(scalar, ir.IndexType):
        return "i64"
    if isinstance(scalar, ir.IntegerType | ir.FloatType) and scalar.width <= 8:
        return "i8" if scalar.width in (1, 8) else f"i{scalar.width}"
    return f"i{scalar.width}" if isinstance(scalar, ir.IntegerType) else str(scalar)


def convert(body: Body, name: str, source: str, target: str) -> str:
    """Moves a scalar between its own type and its `llvm_type`."""
    if source == target:
        return name
    if source == "i1":
        return body.value(f"arith.extui {name} : i1 to {target}")
    if target == "i1":
        return body.value(f"arith.cmpi ne, {name}, {body.constant(0, source)} : {source}")
    return body.value(f"builtin.unrealized_conversion_cast {name} : {source} to {target}")


def memref_of_view(body: Body, view: View, of_type: ir.MemRefType) -> str:
    """A memref of `of_type`, whose layout must describe `view`."""
    _, offset = of_type.get_strides_and_offset()
    if offset == ir.ShapedType.get_dynamic_stride_or_offset():
        offset = 0
    base = advance(body, view.data, view.element, -offset)
    fields: list[tuple[str, Number]] = [("0", base), ("1", base), ("2", offset)]
    fields += [(f"3, {axis}", size) for axis, size in enumerate(view.sizes)]
    fields += [(f"4, {axis}", stride) for axis, stride in enumerate(view.strides)]
    struct_type = descriptor_type(of_type.rank)
    struct = body.value(f"llvm.mlir.poison : {struct_type}")
    for position, field in fields:
        struct = body.value(
            f"llvm.insertvalue {body.i64(field)}, {struct}[{position}] : {struct_type}"
        )
    return body.value(f"builtin.unrealized_conversion_cast {struct} : {struct_type} to {of_type}")


def packed_memref(body: Body, data: str, of_type: ir.MemRefType, sizes: Sequence[Number]) -> str:
    return memref_of_view(body, packed_view(body, data, of_type.element_type, sizes), of_type)


def _field(body: Body, array: str, *path: int, index: int = 0) -> str:
    indices = ", ".join(map(str, (index, *path)))
    return body.value(f"llvm.getelementptr {array}[{indices}] : ({PTR}) -> {PTR}, {ARRAY}")


def store_arrays(body: Body, views: Sequence[View]) -> str:
    """Lays `views` out on the stack as consecutive arrays, and returns the first one's address."""
    first = body.slots(ARRAY, len(views))
    for index, view in enumerate(views):
        code = abi.type_code(view.element)
        if code is None:
            raise CompileError(f"the runtime has no arrays of {view.element}")
        if len(view.sizes) > abi.MAX_RANK:
            raise CompileError(f"an array has {len(view.sizes)} axes; the limit is {abi.MAX_RANK}")
        body.do(f"llvm.store {view.data}, {_field(body, first, _DATA, index=index)} : {PTR}, {PTR}")
        for field, number in ((_TYPE, code), (_RANK, len(view.sizes))):
            slot = _field(body, first, field, index=index)
            body.do(f"llvm.store {body.constant(number, 'i32')}, {slot} : i32, {PTR}")
        for field, extents in ((_SIZES, view.sizes), (_STRIDES, view.strides)):
            for axis, extent in enumerate(extents):
                slot = _field(body, first, field, axis, index=index)
                body.do(f"llvm.store {body.i64(extent)}, {slot} : i64, {PTR}")
    return first


def load_array(body: Body, array: str, element: ir.Type, rank: int) -> View:
    def load(of_type: str, *path: int) -> str:
        return body.value(f"llvm.load {_field(body, array, *path)} : {PTR} -> {of_type}")

    sizes = [load("i64", _SIZES, axis) for axis in range(rank)]
    strides = [load("i64", _STRIDES, axis) for axis in range(rank)]
    return View(load(PTR, _DATA), element, sizes, strides)


def copy(body: Body, source: View, target: View) -> None:
    body.runtime("copy", body.call, store_arrays(body, [source]), store_arrays(body, [target]))


def checked_bytes(body: Body, element: ir.Type, sizes: Sequence[Number]) -> str:
    """The bytes of a packed array. Fails the call if a size is negative or they overflow."""
    return checked_product(body, [element_bytes(element), *sizes])


def checked_product(body: Body, sizes: Sequence[Number]) -> str:
    total = body.constant(1)
    bad = body.constant(0)
    for size in map(body.i64, sizes):
        halves = body.value(f"arith.mului_extended {total}, {size} : i64", 2)
        total = f"{halves}#0"
        sign = body.value(f"arith.ori {total}, {size} : i64")
        sign = body.value(f"arith.shrui {sign}, {body.constant(63)} : i64")
        bad = body.value(f"arith.ori {bad}, {sign} : i64")
        bad = body.value(f"arith.ori {bad}, {halves}#1 : i64")
    good = body.value(f"arith.cmpi eq, {bad}, {body.constant(0)} : i64")
    body.fail_unless(good, "an array's sizes are negative, or too large for 64 bits")
    return total
