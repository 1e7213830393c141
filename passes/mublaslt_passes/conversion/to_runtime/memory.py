"""Turns memref ops that touch memory into runtime calls, which know where that memory is."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.traversal import describe_location, walk
from mublaslt_passes.target import abi
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.support import Body, Builder, Support
from mublaslt_passes.transforms.guards.scalars import ACCESSES


def lower_memory(function: ir.Operation, support: Support, on_device: bool) -> None:
    for op in walk(function, _LOWERINGS):
        if on_device or not _works_as_it_is_on_the_host(op):
            with ir.InsertionPoint(op), op.location:
                _LOWERINGS[op.name](op, support, on_device)


def allocate(body: Body, of_type: ir.MemRefType, sizes: Sequence[arrays.Number]) -> arrays.View:
    """Scratch memory laid out as `of_type` says. Strides that it leaves open nest inwards."""
    element, unknown = of_type.element_type, ir.ShapedType.get_dynamic_stride_or_offset()
    if of_type == arrays.packed_type(of_type):
        data = body.runtime("scratch", body.call, arrays.checked_bytes(body, element, sizes))
        return arrays.packed_view(body, data, element, sizes)
    strides: list[arrays.Number] = list(of_type.get_strides_and_offset()[0])
    if any(isinstance(stride, int) and unknown != stride < 0 for stride in strides):
        raise CompileError(f"cannot allocate {of_type}, which has a negative stride")
    span: arrays.Number = 1
    for axis in sorted(range(of_type.rank), key=lambda axis: (strides[axis] == unknown, -axis)):
        strides[axis] = span if strides[axis] == unknown else strides[axis]
        reach = arrays.checked_product(body, [strides[axis], sizes[axis]])
        # Two numbers below 2^63 cannot wrap past the sign, which is checked.
        span = arrays.checked_product(
            body, [body.value(f"arith.addi {body.i64(span)}, {reach} : i64")]
        )
    data = body.runtime("scratch", body.call, arrays.checked_bytes(body, element, [span]))
    return arrays.View(data, element, sizes, strides)


def _works_as_it_is_on_the_host(op: ir.Operation) -> bool:
    if op.name in ACCESSES:
        # The pinned MLIR aborts on a load or a store of i1.
        return str(op.operands[ACCESSES[op.name]].type.element_type) != "i1"
    return op.name in ("memref.get_global", "memref.alloca")


def _replace(op: ir.Operation, support: Support, write: Builder, fallible: bool = True) -> None:
    stem, types = op.name.partition(".")[2], [result.type for result in op.results]
    values = support.call(stem, list(op.operands), types, write, fallible=fallible)
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def _alloc(op: ir.Operation, support: Support, _on_device: bool) -> None:
    of_type = op.result.type
    if len(op.operands) != of_type.shape.count(ir.ShapedType.get_dynamic_size()):
        raise CompileError(f"{describe_location(op.location)}: {op.name} takes no layout symbols")

    def write(body: Body, names: list[str]) -> list[str]:
        view = allocate(body, of_type, arrays.fill_sizes(body, of_type, names))
        return [arrays.memref_of_view(body, view, of_type)]

    _replace(op, support, write)


def _dealloc(op: ir.Operation, support: Support, _on_device: bool) -> None:
    def write(body: Body, names: list[str]) -> None:
        view = arrays.view_of_memref(body, names[0], op.operands[0].type)
        body.runtime("scratch_release", body.call, view.data)

    _replace(op, support, write, fallible=False)


def _copy(op: ir.Operation, support: Support, _on_device: bool) -> None:
    def write(body: Body, names: list[str]) -> None:
        pairs = zip(names, op.operands, strict=True)
        arrays.copy(body, *(arrays.view_of_memref(body, name, value.type) for name, value in pairs))

    _replace(op, support, write)


def _get_global(op: ir.Operation, support: Support, _on_device: bool) -> None:
    of_type = op.result.type

    def write(body: Body, names: list[str]) -> list[str]:
        on_host = arrays.view_of_memref(body, names[0], of_type)
        size = abi.static_bytes(of_type)
        data = body.runtime("constant", body.call, on_host.data, size)
        view = arrays.packed_view(body, data, of_type.element_type, of_type.shape)
        return [arrays.memref_of_view(body, view, of_type)]

    [uploaded] = support.call("constant", [op.clone().result], [of_type], write)
    op.result.replace_all_uses_with(uploaded)
    op.erase()


def _access(op: ir.Operation, support: Support, on_device: bool) -> None:
    position = ACCESSES[op.name]
    of_type = op.operands[position].type
    element = of_type.element_type

    def write(body: Body, names: list[str]) -> list[str]:
        view = arrays.view_of_memref(body, names[position], of_type)
        address = view.data
        for index, stride in zip(names[position + 1 :], view.strides, strict=True):
            step = arrays.multiply(body, body.from_index(index), stride)
            address = arrays.advance(body, address, element, step)
        if op.name == "memref.store":
            store(body, arrays.view_of_scalar(body, names[0], element), address, on_device)
            return []
        if on_device:
            on_host = body.slots(arrays.llvm_type(element))
            body.runtime("read", body.call, address, on_host, abi.element_bytes(element))
            address = on_host
        return [arrays.load_scalar(body, address, element)]

    _replace(op, support, write, fallible=on_device)


def store(body: Body, scalar: arrays.View, address: str, on_device: bool) -> None:
    """Writes a scalar that is on the stack to the target's memory."""
    if on_device:
        body.runtime("write", body.call, scalar.data, address, abi.element_bytes(scalar.element))
        return
    stored = arrays.llvm_type(scalar.element)
    value = body.value(f"llvm.load {scalar.data} : {abi.PTR} -> {stored}")
    body.do(f"llvm.store {value}, {address} : {stored}, {abi.PTR}")


_LOWERINGS: dict[str, Callable[[ir.Operation, Support, bool], None]] = {
    "memref.alloc": _alloc,
    "memref.alloca": _alloc,
    "memref.dealloc": _dealloc,
    "memref.copy": _copy,
    "memref.get_global": _get_global,
    "memref.load": _access,
    "memref.store": _access,
}
